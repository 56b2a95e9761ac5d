"""The part of a recording that is one episode. All times are integer nanoseconds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.timing import GAP_PERIODS, Timeline

ALWAYS = (-(2**62), 2**62)
_NEARBY = 16


@dataclass(frozen=True)
class Span:
    """From `start` up to, and without, `end`."""

    start: int
    end: int
    margin: int = 0
    """Messages this near are its own too, where its ends are stamps of one stream."""
    run: tuple[int, int] = ALWAYS
    """The stretch around it in which the clock does not step back."""
    shift: int = 0
    """What has been added to the stamps of that run, to put it after the earlier ones."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    task: str | None = None

    @property
    def is_whole(self) -> bool:
        return (self.start, self.end) == ALWAYS

    def inside(self, timeline: Timeline) -> slice:
        first, stop = timeline.stamps.searchsorted(
            [self.start - self.margin, self.end + self.margin]
        )
        return slice(int(first), int(stop))

    def around(self, timeline: Timeline) -> Timeline:
        """Its own stamps, and enough of their neighbours to tell the stream's usual interval."""
        own, (least, most) = self.inside(timeline), timeline.stamps.searchsorted(self.run)
        return timeline.only(slice(max(least, own.start - _NEARBY), min(most, own.stop + _NEARBY)))

    def cut(self, timeline: Timeline, period: float, *, bridges_gaps: bool = False) -> Timeline:
        """Its own stamps, as if the episode were a file.

        A slow stream that runs on across an end also keeps its stamp beyond that end, so that it
        does not shorten the episode.
        """
        if self.is_whole or timeline.is_held:
            return timeline
        stamps, own = timeline.stamps, self.inside(timeline)
        first, stop = own.start, own.stop
        least, most = stamps.searchsorted(self.run)

        def runs_on(place: int, lost: int) -> bool:
            if lost <= GAP_PERIODS * period:
                return False
            around = np.diff(stamps[max(least, place - _NEARBY) : min(most, place + _NEARBY)])
            interval = stamps[place] - stamps[place - 1]
            return bridges_gaps or bool(interval <= GAP_PERIODS * np.median(around))

        takes_earlier = least < first < most and runs_on(first, stamps[first] - self.start)
        takes_later = least < stop < most and runs_on(stop, self.end - stamps[stop - 1])
        if (first := first - takes_earlier) == (stop := stop + takes_later):
            raise self._no_message(timeline)
        return timeline.only(slice(first, stop))

    def describe(self) -> str:
        start, end = ((time - self.shift) / SECOND for time in (self.start, self.end))
        return f"from {start:,.3f} to {end:,.3f} s"

    def _no_message(self, timeline: Timeline) -> DataError:
        fault = f"{timeline.stream} has no message in the episode, {self.describe()}"
        length, usual = self.end - self.start, self.around(timeline).median_interval
        if length < usual <= SECOND and timeline.stamps[0] < self.start < timeline.stamps[-1]:
            return DataError(
                f"{fault}: it lasts only {length / 1e6:,.0f} ms, and messages come every"
                f" {usual / 1e6:,.0f} ms.",
                "empty-episode",
            )
        return DataError(
            f"{fault}: {timeline.span()}. Give hold: true to a topic that is published only on"
            " change, or give the streams one clock.",
            "no-messages",
        )


WHOLE = Span(*ALWAYS)
