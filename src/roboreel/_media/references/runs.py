"""The runs of packets that decode to what was recorded, in a stream that may have lost some."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._media.bitstream import PacketFacts
from roboreel._media.references.av1 import Av1Tracker
from roboreel._media.references.h264 import H264Tracker
from roboreel._media.references.hevc import HevcTracker
from roboreel._media.references.tracker import HeaderError, Tracker

_TRACKERS = {"h264": H264Tracker, "hevc": HevcTracker, "av1": Av1Tracker}
_CATCH_UP = 4
"""A delayed packet is not a gap if the stream is on time again within this many."""
_LONG_GAP = 8
"""From this many packets on, a gap's length may be misjudged by one."""

Position = tuple[int, int] | None


class Runs(NamedTuple):
    intact: list[range]
    """Each starts at a keyframe. The packets between them refer to something that was lost."""
    positions: list[Position]
    """Each packet's `Tracker.position`."""


def find_runs(codec: str, packets: Sequence[PacketFacts], times: Ints) -> Runs:
    """`packets` are in decoding order, and start with a keyframe. `times` rise."""
    tracker, gaps = _TRACKERS.get(codec, Tracker)(), _Gaps(packets, times)
    intact: list[range] = []
    positions: list[Position] = []
    for number, packet in enumerate(packets):
        is_broken = not intact or intact[-1].stop < number
        try:
            follows = tracker.follows(packet.headers, is_first=is_broken and packet.is_key)
        except HeaderError:  # If it is damaged, the decoder will say so.
            follows = True
        positions.append(tracker.position)
        if follows and not is_broken and not gaps.may_hide_loss(number, tracker.modulus):
            intact[-1] = range(intact[-1].start, number + 1)
        elif packet.is_key:
            intact.append(range(number, number + 1))
    return Runs(intact, positions)


def shown_before_loss(shown: Sequence[int], positions: Sequence[Position]) -> int:
    """How many of a broken run's frames come before the first that it lacks.

    `shown` are its packets in display order. The last may have been sent ahead of lost ones.
    """
    known = [position for packet in shown if (position := positions[packet])]
    if len(known) < max(2, len(shown)):
        return len(shown)
    steps = [
        (after - before) % modulus for (before, _), (after, modulus) in itertools.pairwise(known)
    ]
    usual = min(filter(None, steps), default=0) if len(steps) > 1 else 1
    first = next(place for place, packet in enumerate(shown) if packet >= shown[-1])
    late = (place for place in range(max(1, first), len(shown)) if steps[place - 1] > min(usual, 2))
    return next(late, len(shown))


class _Gaps:
    """Pauses between packets. Frames that a camera skips before encoding are harmless."""

    def __init__(self, packets: Sequence[PacketFacts], times: Ints) -> None:
        self._missing = _missing_before(times)
        self._keys = np.flatnonzero([*(packet.is_key for packet in packets), True])
        whole = Counter(
            stop - start
            for start, stop in itertools.pairwise(self._keys[:-1].tolist())
            if not self._missing[start + 1 : stop + 1].any()
        )
        self._usual_length = max(whole, key=lambda length: (whole[length], length), default=0)

    def may_hide_loss(self, packet: int, modulus: int) -> bool:
        """Whether the pause before a packet is so long that the counter would not show a loss."""
        if not (missing := int(self._missing[packet])):
            return False
        group = int(self._keys.searchsorted(packet, side="right"))
        start, stop = self._keys[group - 1 : group + 1].tolist()
        if not (place := packet - start):
            return False
        slack = missing >= _LONG_GAP
        for lost in range(missing - slack, missing + slack + 1):
            true_place = (place + lost) % self._usual_length if self._usual_length else place + lost
            is_complete = stop - start == self._usual_length and true_place != place
            if (true_place - place) % modulus == 0 and not is_complete:
                return True
        return False


def _missing_before(times: Ints) -> Ints:
    """For each packet, how many would have fitted between it and the one before."""
    intervals = np.diff(times)
    if not len(intervals) or not (period := float(np.median(intervals))):
        return np.zeros(len(times), np.int64)
    lateness = (times - times[0]) / period - np.arange(len(times))
    padded = np.append(lateness[1:], np.full(_CATCH_UP - 1, np.inf))
    lasting = np.lib.stride_tricks.sliding_window_view(padded, _CATCH_UP).min(axis=1)
    missing = np.where(intervals > 1.5 * period, np.rint(lasting - lateness[:-1]).clip(0), 0)
    return np.append(0, missing).astype(np.int64)
