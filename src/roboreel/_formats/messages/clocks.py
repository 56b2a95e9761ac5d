"""When a topic's messages happened, by each of their clocks, in integer nanoseconds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.columns import read_runs
from roboreel._formats.messages.topic import Topic
from roboreel._storage.records import Record, remembered

Clock = Literal["log", "publish", "header"]
CLOCKS = ("log", "publish", "header")
SECOND = 1_000_000_000

_FORMAT = 2
_SECONDS = ("sec", "secs", "seconds")
_NANOSECONDS = ("nanosec", "nsec", "nsecs", "nanos")


class RestampedTopic(Topic, ABC):
    """A topic whose times are not those that were recorded."""

    @abstractmethod
    def stamps(self, clock: Clock) -> Ints: ...

    @abstractmethod
    def without_seams(self, times: Ints) -> Ints:
        """Rising log times, less the gaps that no lost message made."""


def stamps_of(topic: Topic, clock: Clock) -> Ints:
    if isinstance(topic, RestampedTopic):
        return topic.stamps(clock)
    if clock != "header" or not topic.count:
        return topic.publish_times if clock == "publish" else topic.log_times
    record = remembered(
        f"header stamps of {topic.identity}",
        f"{_FORMAT} {topic.version}",
        lambda: _header_stamps(topic),
    )
    return record.arrays["stamps"]


def header_path(message: object) -> tuple[str, ...] | None:
    """Where a message keeps its own time: as ROS does, or as Foxglove's schemas do."""
    for path in (("header", "stamp"), ("timestamp",), ("stamp",)):
        value = message
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, dict) and value.keys() & _SECONDS:
            return path
    return None


def time_parts(stamp: dict[str, Any]) -> list[Any]:
    """A stamp's seconds and nanoseconds, however its schema names them."""
    return [next((stamp[n] for n in names if n in stamp), 0) for names in (_SECONDS, _NANOSECONDS)]


def _header_stamps(topic: Topic) -> Record:
    if (path := header_path(topic.decode(topic.first()))) is None:
        raise DataError(
            f"{topic.name} has no header stamp. Use clock: log or publish for it.", "clock"
        )
    stamps = np.zeros(topic.count, np.int64)
    for run in read_runs(topic, path):
        for name, values in zip(run.shape.names(), run.values.T, strict=True):
            part = name.rpartition(".")[2]
            unit = SECOND if part in _SECONDS else part in _NANOSECONDS
            stamps[run.messages] += (
                np.nan_to_num(values).clip(-(2**32), 2**32).astype(np.int64) * unit
            )
    return Record(None, {"stamps": stamps})


def require_set(stream: str, clock: str, stamps: Ints) -> None:
    """Refuse stamps of which some were never filled in. They rise."""
    zeros = int(stamps.searchsorted(0, side="right"))
    if not zeros or len(stamps) == 1:
        return
    rest = stamps[zeros:]
    usual = float(np.median(np.diff(rest))) if len(rest) > 1 else 3600.0 * SECOND
    if not len(rest) or rest[0] > max(10 * SECOND, 100 * usual):
        others = " or ".join(other for other in CLOCKS if other != clock)
        rest_at = f", while the others start at {rest[0] / SECOND:,.3f} s" if len(rest) else ""
        raise DataError(
            f"{zeros} of the {len(stamps)} stamps of {stream} are zero on the {clock}"
            f" clock{rest_at}. Use clock: {others}.",
            "clock",
        )
