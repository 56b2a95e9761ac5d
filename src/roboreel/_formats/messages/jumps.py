"""Where a clock steps back, or leaps forward. All times are integer nanoseconds.

MCAP lets messages lie out of order, so a stamp below its predecessor is not always a fault. It is
one where sorting would weave two runs together, or would put a later run far before an earlier.
"""

from __future__ import annotations

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND, Clock, stamps_of
from roboreel._formats.messages.topic import Topic

JITTER = SECOND // 10
"""Single messages may be this late, or two intervals, without blame on their clock."""

_STEADY = 4
"""So many regular intervals on both sides tell a small step of the clock from jitter."""
_VIDEO_REORDERING = 16
_LEAP = 600 * SECOND


def steps_back(stamps: Ints, *, is_video: bool = False) -> Ints:
    """Of stamps in the order in which they were recorded, the places where a new run begins."""
    intervals = np.diff(stamps)
    if not (backs := np.flatnonzero(intervals < 0)).size or not (intervals > 0).any():
        return backs[:0]
    usual = float(np.median(intervals[intervals > 0]))
    allowed = max(JITTER, (_VIDEO_REORDERING if is_video else 2) * usual)
    is_step = -intervals[backs] > allowed
    if (-intervals > (allowed if is_video else JITTER)).sum() > max(2, len(intervals) / 3):
        return backs[:0]  # Shuffled, or two clocks that take turns.
    is_regular = (intervals >= 0) & (intervals <= 1.5 * usual)
    if len(backs) <= max(2, len(intervals) / 50):
        # The smaller the step, the steadier the stream around it must be.
        is_exact = np.abs(intervals - usual) <= usual / 4
        for is_steady, least in ((is_regular, 1.5 * usual), (is_exact, usual / 4)):
            is_alone = _count(~is_steady, backs - _STEADY, backs + _STEADY + 1) == 1
            is_step |= is_alone & (-intervals[backs] >= least)
    backs = backs[is_step]
    if backs.size:
        backs = backs[_spoil_sorting(stamps, backs, is_regular, allowed)]
    return np.asarray(backs + 1)


def describe_steps_back(
    topic: Topic, clock: Clock, messages: Ints | None = None, *, is_video: bool = False
) -> str | None:
    """A sentence that names the first place where a topic's clock steps back, if it does."""
    order = topic.recorded_order(messages)
    stamps = stamps_of(topic, clock)[order]
    if not (places := steps_back(stamps, is_video=is_video)).size:
        return None
    before, after = stamps[places[0] - 1 : places[0] + 1] / SECOND
    more = f" It does so {len(places)} times in all." if len(places) > 1 else ""
    return (
        f"the {clock} clock goes back by {before - after:,.3f} s, from {before:,.3f} to"
        f" {after:,.3f} s, at {topic.label(int(order[places[0]]))}.{more}"
    )


def require_forward(
    topic: Topic, clock: Clock, messages: Ints | None = None, *, is_video: bool = False
) -> None:
    if fault := describe_steps_back(topic, clock, messages, is_video=is_video):
        raise clock_jump(fault)


def clock_jump(fault: str) -> DataError:
    return DataError(
        f"{fault} Its runs cannot be put in one order. Choose a clock that runs on, or cut the"
        " file there with episodes: {clock_reset: true} in the mapping.",
        "clock-jump",
    )


def leap(stamps: Ints) -> tuple[int, int] | None:
    """Of rising stamps, the ends of a silence of over ten minutes that outlasts all the rest."""
    if len(stamps) < 3 or stamps[-1] - stamps[0] <= _LEAP:
        return None
    intervals = np.diff(stamps)
    usual = float(np.quantile(intervals, 0.5, method="lower"))
    worst = int(intervals.argmax())
    if intervals[worst] <= max(_LEAP, usual * max(1000, len(stamps))):
        return None
    return int(stamps[worst]), int(stamps[worst + 1])


def _spoil_sorting(stamps: Ints, backs: Ints, is_regular: Array, allowed: float) -> Array:
    """For each step back, whether the sorted stamps that it spans are woven or torn apart."""
    order = np.argsort(stamps, kind="stable")
    ranks = np.argsort(order)
    is_bad = (np.diff(order) != 1) & (np.diff(stamps[order]) > allowed)
    is_bad[ranks[:-1][is_regular & (np.diff(ranks) > 1)]] = True
    return np.asarray(_count(is_bad, ranks[backs + 1] - 1, ranks[backs]) > 0)


def _count(flags: Array, starts: Ints, stops: Ints) -> Ints:
    """How many flags are set in each range. A range may reach over the ends."""
    before = np.concatenate([[0], np.cumsum(flags)])
    counts: Ints = before.take(stops, mode="clip") - before.take(starts, mode="clip")
    return counts
