"""A clock that steps back, as one that runs on: each run is moved behind the one before it.

Everything else then sees one timeline, in which a static transform, a held value or a keyframe
from an earlier run is simply earlier.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from roboreel._core.arrays import Ints, starts_of
from roboreel._formats.messages.clocks import SECOND, Clock, RestampedTopic, stamps_of
from roboreel._formats.messages.cuts.span import Span
from roboreel._formats.messages.jumps import steps_back
from roboreel._formats.messages.topic import Topic
from roboreel._storage.cache_home import digest

_MARGIN = 60 * SECOND
"""Other streams may start this much before the leading one in a run, and end this much after."""
_FILE_BITS = 48


class Resets:
    """Where the `leader` topic's stamps step back.

    Attributes:
        runs: A span for each stretch between those places.
    """

    def __init__(
        self, leader: Topic, clock: Clock, files: Sequence[str], *, is_video: bool
    ) -> None:
        self._files, order = list(files), leader.recorded_order()
        stamps = stamps_of(leader, clock)[order]
        firsts = steps_back(stamps, is_video=is_video)
        self._log_steps_back = bool(steps_back(leader.log_times[order], is_video=is_video).size)
        positions = self.positions(leader)[order]
        self._last_old, self._first_new = positions[firsts - 1], positions[firsts]
        self._halfway = stamps[firsts] + (stamps[firsts - 1] - stamps[firsts]) // 2
        lows, highs = (each.reduceat(stamps, [0, *firsts]) for each in (np.minimum, np.maximum))
        self._shifts = np.cumsum([0, *(highs[:-1] - lows[1:] + 2 * _MARGIN)])
        self.runs = [
            Span(low, high + 1, _MARGIN - 1, (low - _MARGIN, high + _MARGIN), shift)
            for low, high, shift in np.transpose(
                [lows + self._shifts, highs + self._shifts, self._shifts]
            ).tolist()
        ]
        self.name = digest(clock, self._shifts.tolist(), self._first_new.tolist())
        self.clocks = {clock, "header"} | ({"log", "publish"} if self._log_steps_back else set())

    def positions(self, topic: Topic) -> Ints:
        """They rise from run to run, whatever the topic."""
        if not self._log_steps_back:
            return topic.log_times
        return np.concatenate(
            [c.positions + (self._files.index(c.file.path) << _FILE_BITS) for c in topic.channels]
        )

    def moved(self, stamps: Ints, positions: Ints) -> Ints:
        """A stream's own steps back tell its runs best, since topics overtake one another."""
        order = np.argsort(positions, kind="stable")
        if len(own := steps_back(stamps[order])) == len(self._first_new):
            runs = np.empty_like(order)
            runs[order] = own.searchsorted(np.arange(len(order)), side="right")
        else:
            runs = self._first_new.searchsorted(positions, side="right")
            following = np.minimum(runs, len(self._first_new) - 1)
            is_between = (positions > self._last_old[following]) & (runs == following)
            runs += is_between & (stamps < self._halfway[following])
        return np.asarray(stamps + self._shifts[runs])


class UnwrappedTopic(RestampedTopic):
    def __init__(self, topic: Topic, resets: Resets) -> None:
        super().__init__(topic.name, topic.channels)
        self._recorded, self._resets, self._stamps = topic, resets, dict[str, Ints]()

    @property
    def identity(self) -> str:
        return self._recorded.identity

    @property
    def version(self) -> str:
        return digest(self._recorded.version, self._resets.name)

    @functools.cached_property
    def log_times(self) -> Ints:
        return self.stamps("log")

    @functools.cached_property
    def publish_times(self) -> Ints:
        return self.stamps("publish")

    def stamps(self, clock: Clock) -> Ints:
        if clock not in self._stamps:
            stamps = stamps_of(self._recorded, clock)
            is_reset = clock in self._resets.clocks
            self._stamps[clock] = self.moved(slice(None), stamps) if is_reset else stamps
        return self._stamps[clock]

    def without_seams(self, times: Ints) -> Ints:
        if len(times) < 2 or "log" not in self._resets.clocks:
            return times
        intervals, runs = (
            np.diff(times),
            np.searchsorted([r.run[0] for r in self._resets.runs], times),
        )
        intervals[np.diff(runs) > 0] = np.median(intervals)
        return starts_of(intervals)

    def moved(self, messages: Ints | slice, stamps: Ints) -> Ints:
        return self._resets.moved(stamps, self._resets.positions(self._recorded)[messages])


def restamped(topic: Topic, messages: Ints, stamps: Ints) -> Ints:
    """Times that are written inside these messages, on the topic's own timeline."""
    return topic.moved(messages, stamps) if isinstance(topic, UnwrappedTopic) else stamps
