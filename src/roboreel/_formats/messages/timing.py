"""From streams' stamps to an episode's steps. All times are integer nanoseconds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from roboreel._core import limits
from roboreel._core.arrays import Array, Ints, run_at
from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.jumps import leap
from roboreel._formats.messages.quaternions import slerp

GAP_PERIODS = 1.5


@dataclass(frozen=True, eq=False)
class Timeline:
    """One stream's stamps, rising, with the message or frame that each belongs to."""

    stream: str
    clock: str
    stamps: Ints
    items: Ints
    is_held: bool = False

    @staticmethod
    def of(stream: str, clock: str, stamps: Ints, *, is_held: bool = False) -> Timeline:
        if (stamps[1:] >= stamps[:-1]).all():
            return Timeline(stream, clock, stamps, np.arange(len(stamps)), is_held)
        order = np.argsort(stamps, kind="stable")
        return Timeline(stream, clock, stamps[order], order, is_held)

    def only(self, places: slice) -> Timeline:
        stamps, items = self.stamps[places], self.items[places]
        return Timeline(self.stream, self.clock, stamps, items, self.is_held)

    @property
    def median_interval(self) -> float:
        return float(np.median(np.diff(self.stamps))) if len(self.stamps) > 1 else 0.0

    def span(self) -> str:
        first, last = self.stamps[[0, -1]] / SECOND
        return f"{self.stream} runs from {first:,.3f} to {last:,.3f} s on the {self.clock} clock"


def is_lock_step(timelines: Sequence[Timeline], fps: float) -> bool:
    """Two or more streams with equal counts, whose k-th stamps lie within half a period."""
    if (
        len({each.stream for each in timelines}) < 2
        or len({len(each.stamps) for each in timelines}) > 1
    ):
        return False
    return bool(np.ptp([each.stamps for each in timelines], axis=0).max() <= SECOND / fps / 2)


def other_rate(timeline: Timeline, fps: float) -> float | None:
    """A stream's usual rate, if neither that nor its mean is within a tenth of `fps`."""
    if not timeline.median_interval:
        return None
    usual = SECOND / timeline.median_interval
    mean = SECOND * (len(timeline.stamps) - 1) / float(np.ptp(timeline.stamps))
    return usual if min(abs(usual - fps), abs(mean - fps)) > fps / 10 else None


def common_span(timelines: Sequence[Timeline]) -> tuple[int, int]:
    late = max(timelines, key=lambda each: each.stamps[0])
    early = min(timelines, key=lambda each: each.stamps[-1])
    if late.stamps[0] > early.stamps[-1]:
        raise DataError(
            f"its streams do not overlap in time: {early.span()}, but {late.span()}. Give them one "
            "clock or an offset, or hold: true to a topic that is published only on change.",
            "clock",
        )
    return int(late.stamps[0]), int(early.stamps[-1])


def refuse_leap(timelines: Sequence[Timeline]) -> None:
    """Refuse a long silence of all streams, which steps would fill with one stale value."""
    densest = max(timelines, key=lambda each: len(each.stamps))
    if (ends := leap(densest.stamps)) is None:
        return
    before, after = ends
    margin = (after - before) // 100
    for each in timelines:
        first, stop = each.stamps.searchsorted([before + margin, after - margin])
        if first != stop or first in (0, len(each.stamps)):
            return
    raise DataError(
        f"{densest.stream} jumps forward by {(after - before) / SECOND:,.0f} s on the"
        f" {densest.clock} clock, from {before / SECOND:,.3f} to {after / SECOND:,.3f} s, after"
        f" {densest.stamps.searchsorted(before, side='right'):,} messages. Choose a clock that runs"
        " on, or cut the file there with episodes: {gap: 60} in the mapping.",
        "clock-jump",
    )


def in_phase(camera: Timeline, start: int, end: int, fps: float) -> int:
    """The first time from `start` on at which a grid meets the camera's frames."""
    stamps = camera.stamps[(camera.stamps >= start) & (camera.stamps <= end)]
    if not len(stamps):
        return start
    if other_rate(camera, fps) is not None:
        return int(stamps[0])
    period = SECOND / fps
    turns = np.exp(2j * np.pi * ((stamps - start) / period))
    shift = float(np.angle(turns.mean())) / (2 * np.pi) * period
    first = start + round(shift % period if shift < -period / 8 else max(0.0, shift))
    # Rounding must not move the steps off the stamps of a camera without jitter.
    return int(stamps[0]) if abs(first - stamps[0]) < 1000 else min(first, end)


def grid(start: int, end: int, fps: float) -> Ints:
    period = SECOND / Fraction(fps).limit_denominator(1_000_000)
    count = int((end - start) / period) + 2
    if count > limits.EPISODE_STEPS:
        raise DataError(
            f"it lasts {(end - start) / SECOND:,.0f} s, which at {fps:g} fps is over the limit of "
            f"{limits.EPISODE_STEPS:,} steps. Check its clock, or lower fps.",
            "over-limit",
        )
    whole, part = divmod(period, 1)
    numbers = np.arange(count)
    times: Ints = start + numbers * whole + np.floor(numbers * float(part) + 0.5).astype(np.int64)
    return times[: times.searchsorted(end, side="right")]


def choose(stamps: Ints, steps: Ints, align: str) -> Ints:
    """For each step the latest stamp at or before it (-1 if none), or the nearest.

    Of two that are equally near, the earlier.
    """
    previous: Ints = run_at(stamps, steps)
    if align != "nearest":
        return previous
    following = np.minimum(previous + 1, len(stamps) - 1)
    return np.where(stamps[following] - steps < steps - stamps[previous], following, previous)


def interpolate(stamps: Ints, values: Array, steps: Ints, quaternions: Iterable[slice]) -> Array:
    before = choose(stamps, steps, "previous")
    after = np.minimum(before + 1, len(stamps) - 1)
    share = ((steps - stamps[before]) / np.maximum(1, stamps[after] - stamps[before]))[:, None]
    low = values[before].astype(np.float64)
    high = values[after].astype(np.float64)
    between = np.where(share > 0, low + share * (high - low), low)
    for four in quaternions:
        between[:, four] = slerp(low[:, four], high[:, four], share)
    return between


def lost_to_bounds(
    timelines: Sequence[Timeline], span: tuple[int, int] | None = None
) -> Iterator[tuple[str, str]]:
    """The streams that cut more than a second off the episode, each with a sentence."""
    firsts, lasts = ([int(each.stamps[end]) for each in timelines] for end in (0, -1))
    start, end = span or (min(firsts), max(lasts))
    for ends, worst, lost, how in (
        (firsts, max(firsts), max(firsts) - start, "starts {} late"),
        (lasts, min(lasts), end - min(lasts), "ends {} early"),
    ):
        if lost > SECOND:
            stream = timelines[ends.index(worst)].stream
            effect = (
                "and the other streams are cut to it. If it is published only on change, give it"
                " hold: true."
                if span is None or lost - np.ptp(ends) <= SECOND
                else "and no stream fills the episode's span. Check the span's times."
            )
            yield stream, f"{stream} {how.format(f'{lost / SECOND:.2f} s')}, {effect}"


def describe_gaps(stamps: Ints, steps: Ints, usual: float) -> str | None:
    """A phrase for the intervals of over 1.5 `usual` that touch the steps, if there are any."""
    intervals = np.diff(stamps)
    is_gap = (intervals > GAP_PERIODS * usual) & (stamps[1:] > steps[0]) & (stamps[:-1] < steps[-1])
    if not is_gap.any():
        return None
    worst = int((intervals * is_gap).argmax())
    count = "a gap" if is_gap.sum() == 1 else f"{is_gap.sum()} gaps, the longest"
    return (
        f"{count} of {intervals[worst] / 1e6:,.0f} ms at"
        f" {max(0, stamps[worst] - steps[0]) / SECOND:.2f} s (expected {usual / 1e6:,.0f} ms)"
    )
