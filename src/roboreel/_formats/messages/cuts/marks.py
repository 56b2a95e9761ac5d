"""Episodes that are marked on a topic: by texts, by a boolean or number, or by buttons."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError, UsageError
from roboreel._formats.messages.cuts.settings import Cuts, Mark
from roboreel._formats.messages.cuts.span import Span
from roboreel._formats.messages.fields import FieldPath
from roboreel._formats.messages.scalars import read_scalars
from roboreel._formats.messages.topic import Topic

_BUTTON = re.compile(r"(?:buttons\[)?([0-9]{1,4})\]?")
_SHOWN = 8


class Event(NamedTuple):
    time: int
    starts: bool
    stop: Mark | None
    """Its name, if it is a stop mark. One mark may be both, and then they take turns."""


def has_buttons(message: Any) -> bool:
    return isinstance(message, dict) and isinstance(message.get("buttons"), np.ndarray | list)


def read_events(topic: Topic, path: FieldPath, stamps: Ints, cuts: Cuts) -> list[Event]:
    if not path and has_buttons(topic.decode(topic.first())):
        return sorted(_presses(topic, stamps, cuts), key=lambda event: event.time)
    order = np.argsort(stamps, kind="stable")
    scalars = read_scalars(topic, path)
    values, codes = scalars.values, scalars.codes[order]
    if not cuts.start and not set(values) <= {0, 1}:
        raise UsageError(
            f"{topic.name} is no boolean, so say which of its values start and stop an episode. It"
            f" has {_some(values)}."
        )
    is_repeat = np.diff(codes, prepend=-1) == 0
    is_text = any(isinstance(value, str) for value in values)
    is_state = (
        cuts.repeated if cuts.repeated is not None else not is_text and is_repeat.mean() > 0.4
    )
    starts, stops = _named(cuts.start or [True]), _named(cuts.stop or [False])
    meanings = [(_name(value, starts) is not None, _name(value, stops)) for value in values]
    if not any(is_start for is_start, _ in meanings) and cuts.start:
        raise DataError(
            f"{topic.name} never says {_some([m for _, m in starts])}. It has {_some(values)}.",
            "no-episodes",
        )
    kept = np.flatnonzero(~is_repeat) if is_state else np.arange(len(codes))
    pairs = zip(stamps[order[kept]].tolist(), codes[kept].tolist(), strict=True)
    events = [Event(time, *meanings[code]) for time, code in pairs]
    is_idle_at_first = (is_state or not is_text) and not events[0].starts
    return [event for event in events[is_idle_at_first:] if event.starts or event.stop is not None]


def paired(
    events: Sequence[Event], run: Span, report: Callable[[int, str], None]
) -> Iterator[Span]:
    """The spans in one run of the clock. `report` hears of each mark without a partner."""
    start = None
    for event in events:
        if not run.run[0] <= event.time < run.run[1]:
            continue
        if start is not None and event.stop is not None:
            if start < event.time:
                yield Span(start, event.time, 0, run.run, run.shift, {"stop": event.stop})
            else:
                report(start, "a start and a stop at the same time, so they make no episode")
            start = None
        elif event.starts:
            if start is not None:
                report(start, "a start that another start follows, so it begins no episode")
            start = event.time
        else:
            report(event.time, f"the stop {event.stop!r} without a start, so it ends no episode")
    if start is not None:
        report(start, "a start without a stop, so it begins no episode")


def press_times(topic: Topic, stamps: Ints, button: int) -> Ints:
    """When a button of a Joy message goes down."""
    scalars, order = read_scalars(topic, ("buttons", button)), np.argsort(stamps, kind="stable")
    is_down = np.array(scalars.values, bool)[scalars.codes[order]]
    return np.asarray(stamps[order[is_down & np.diff(is_down, prepend=False)]])


def _presses(topic: Topic, stamps: Ints, cuts: Cuts) -> Iterator[Event]:
    if not cuts.start:
        raise UsageError(f"Say which buttons of {topic.name} start and stop, such as start: 0.")
    starts = {_button(mark) for _, mark in _named(cuts.start)}
    stops = {_button(mark): name for name, mark in _named(cuts.stop)}
    for button in [*stops, *(starts - stops.keys())]:
        for time in press_times(topic, stamps, button).tolist():
            yield Event(time, button in starts, stops.get(button))


def _button(mark: Mark) -> int:
    if (match := _BUTTON.fullmatch(str(mark))) is None:
        raise UsageError(
            f"A button is a number such as 0, not {mark!r}. For an episode that lasts while one is"
            ' held down, give field: "buttons[0]" in place of start and stop.'
        )
    return int(match[1])


def _named(marks: Sequence[Mark] | Mapping[str, Mark]) -> list[tuple[Mark, Mark]]:
    return list(marks.items()) if isinstance(marks, Mapping) else [(mark, mark) for mark in marks]


def _name(value: Mark, marks: list[tuple[Mark, Mark]]) -> Mark | None:
    if isinstance(value, str):
        return next((name for name, mark in marks if str(mark) == value.strip()), None)
    return next((name for name, mark in marks if mark == value), None)


def _some(values: Sequence[Mark]) -> str:
    shown = ", ".join(f"{value!r:.40}" for value in values[:_SHOWN])
    return shown + f" and {len(values) - _SHOWN:,} more" * (len(values) > _SHOWN)
