"""Files of `airbot_fbs.FloatArray` topics, as mcap-data-loader reads them."""

from __future__ import annotations

import heapq
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from mcap.writer import Writer

from roboreel._core.arrays import Array, Ints
from roboreel._formats.messages.encodings.flatbuffer_types import BaseType
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.topic import Topic

_TYPE = "airbot_fbs.FloatArray"
_FLOAT = 11


class Series(NamedTuple):
    log_times: Ints
    publish_times: Ints
    values: Array


def is_float_array(topic: Topic) -> bool:
    return topic.type.endswith("FloatArray") and topic.count > 0


def write_float_arrays(path: Path, topics: Mapping[str, Series], source: Recording) -> None:
    """With the source's `log_stamps` and task, and the sums that mcap-data-loader expects."""
    with path.open("wb") as file:
        writer: Any = Writer(file)
        writer.start()
        schema = writer.register_schema(_TYPE, "flatbuffer", _schema())
        streams = [
            _messages(writer.register_channel(name, "flatbuffer", schema), each)
            for name, each in topics.items()
        ]
        for log_time, channel, publish_time, data in heapq.merge(*streams):
            writer.add_message(channel, log_time, data, publish_time)
        stamps = (
            source.log_stamps
            if "log_stamps" in source.attachments
            else next(iter(topics.values())).log_times
        )
        sums = {
            name: _sums(each.values.astype(np.float32).astype(np.float64))
            for name, each in topics.items()
        }
        for name, content in (("log_stamps", stamps.tolist()), ("topic_statistics", sums)):
            writer.add_attachment(0, 0, name, "application/json", json.dumps(content).encode())
        if "task_info" in source.metadata:
            writer.add_metadata("task_info", source.metadata["task_info"])
        writer.finish()


def _messages(channel: int, series: Series) -> Iterator[tuple[int, int, int, bytes]]:
    for log_time, publish_time, values in zip(*series, strict=True):
        builder = flatbuffers.Builder(64)
        builder.Finish(_table(builder, {0: builder.CreateNumpyVector(values.astype("<f4"))}))
        yield int(log_time), channel, int(publish_time), bytes(builder.Output())


def _sums(values: Array) -> dict[str, list[float]]:
    found = {
        "sum": values.sum(axis=0),
        "sum_sq": (values**2).sum(axis=0),
        "min": values.min(axis=0),
        "max": values.max(axis=0),
    }
    return {name: each.tolist() for name, each in found.items()}


def _schema() -> bytes:
    """The .bfbs of `table FloatArray { values: [float]; }`."""
    builder = flatbuffers.Builder()
    builder.StartObject(2)
    builder.PrependInt8Slot(0, BaseType.VECTOR, 0)
    builder.PrependInt8Slot(1, _FLOAT, 0)
    kind, name = builder.EndObject(), builder.CreateString("values")
    builder.StartObject(4)
    builder.PrependUOffsetTRelativeSlot(0, name, 0)
    builder.PrependUOffsetTRelativeSlot(1, kind, 0)
    builder.PrependUint16Slot(3, 4, 0)
    fields = _vector(builder, [builder.EndObject()])
    table = _table(builder, {0: builder.CreateString(_TYPE), 1: fields})
    builder.Finish(
        _table(builder, {0: _vector(builder, [table]), 1: _vector(builder, []), 4: table}), b"BFBS"
    )
    return bytes(builder.Output())


def _table(builder: Any, references: Mapping[int, int]) -> Any:
    builder.StartObject(max(references) + 1)
    for slot, reference in references.items():
        builder.PrependUOffsetTRelativeSlot(slot, reference, 0)
    return builder.EndObject()


def _vector(builder: Any, references: list[int]) -> Any:
    builder.StartVector(4, len(references), 4)
    for reference in reversed(references):
        builder.PrependUOffsetTRelative(reference)
    return builder.EndVector()
