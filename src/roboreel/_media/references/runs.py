"""The runs of packets that decode to what was recorded, in a stream that may have lost some."""

from __future__ import annotations

import bisect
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
_B_RUN = 4
"""The most B-frames in a row that encoders usually make."""
_REORDER_REACH = 8
"""How far a frame's place in display order may lie from its place in decoding order."""

Position = tuple[int, int] | None


class Runs(NamedTuple):
    intact: list[range]
    """Each starts at a keyframe. The packets between them refer to something that was lost."""
    positions: list[Position]
    """Each packet's `Tracker.position`."""
    missing: Ints
    """For each moment, how many packets would have fitted into the pause before it."""


def find_runs(codec: str, packets: Sequence[PacketFacts], times: Ints) -> Runs:
    """`packets` are in decoding order, and start with a keyframe. `times` rise."""
    tracker, gaps = _TRACKERS.get(codec, Tracker)(), _Gaps(packets, times)
    intact: list[range] = []
    positions: list[Position] = []
    reorders = False
    for number, packet in enumerate(packets):
        is_broken = not intact or intact[-1].stop < number
        try:
            follows = tracker.follows(packet.headers, is_first=is_broken and packet.is_key)
        except HeaderError:  # If it is damaged, the decoder will say so.
            follows = True
        positions.append(tracker.position)
        reorders = reorders or packet.may_reorder or _goes_back(*positions[-2:])
        is_joined = follows and not is_broken
        if is_joined and not gaps.may_hide_loss(number, tracker.modulus, reorders=reorders):
            intact[-1] = range(intact[-1].start, number + 1)
        elif packet.is_key:
            intact.append(range(number, number + 1))
    return Runs(intact, positions, gaps.missing)


def _goes_back(before: Position, after: Position = None) -> bool:
    return bool(before and after and (after[0] - before[0]) % after[1] > after[1] // 2)


def shown_before_loss(codec: str, shown: Sequence[int], positions: Sequence[Position]) -> int:
    """How many of a broken run's frames come before the first that it lacks.

    `shown` are its packets in display order. The last may have been sent ahead of lost ones.
    """
    if not (steps := _display_steps(shown, positions)):
        return len(shown)
    usual = min(filter(None, steps), default=0) if len(steps) > 1 else 1
    usual = min(usual, 2 if codec == "h264" else 1)  # H.264 may count fields.
    first = next(place for place, packet in enumerate(shown) if packet >= shown[-1])
    late = (place for place in range(max(1, first), len(shown)) if steps[place - 1] > usual)
    return next(late, len(shown))


def frames_at_moments(shown: Sequence[int], positions: Sequence[Position], missing: Ints) -> Ints:
    """For each of a run's moments, the place in `shown` of its frame, or of the last before it.

    A lost B-frame leaves its pause where it was sent, but its hole where it was to be shown. The
    frames between the two would otherwise be a step early. `missing` starts at the first moment.
    """
    places = np.arange(len(shown))
    steps = np.array(_display_steps(shown, positions), np.int64)
    if not steps.any() or not missing[1 : len(shown)].any():
        return places
    lacking = steps // steps[steps > 0].min() - 1
    pauses = np.repeat(places[1:], missing[1 : len(shown)].clip(max=_REORDER_REACH)).tolist()
    holes, paired = list[int](), list[int]()
    for hole in np.repeat(places[1:], lacking.clip(0, _REORDER_REACH)).tolist():
        at = bisect.bisect(pauses, hole)
        near = [(abs(pause - hole), pause) for pause in pauses[max(at - 1, 0) : at + 1]]
        if near and min(near)[0] <= _REORDER_REACH:
            holes.append(hole)
            paired.append(pauses.pop(bisect.bisect_left(pauses, min(near)[1])))
    frames, moments = (
        places + np.searchsorted(sorted(skips), places, side="right") for skips in (holes, paired)
    )
    return np.searchsorted(frames, moments, side="right") - 1


def _display_steps(shown: Sequence[int], positions: Sequence[Position]) -> list[int]:
    """How far the display counter moves from frame to frame; nothing if a header lacks it."""
    known = [position for packet in shown if (position := positions[packet])]
    if len(known) < len(shown):
        return []
    return [
        (after - before) % modulus for (before, _), (after, modulus) in itertools.pairwise(known)
    ]


class _Gaps:
    """Pauses between packets. Frames that a camera skips before encoding are harmless."""

    def __init__(self, packets: Sequence[PacketFacts], times: Ints) -> None:
        self.missing = _missing_before(times)
        self._keys = np.flatnonzero([*(packet.is_key for packet in packets), True])
        whole = Counter(
            stop - start
            for start, stop in itertools.pairwise(self._keys[:-1].tolist())
            if not self.missing[start + 1 : stop + 1].any()
        )
        self._usual_length = max(whole, key=lambda length: (whole[length], length), default=0)

    def may_hide_loss(self, packet: int, modulus: int, *, reorders: bool) -> bool:
        """Whether the pause before a packet is so long that the counter would not show a loss."""
        if not (missing := int(self.missing[packet])):
            return False
        group = int(self._keys.searchsorted(packet, side="right"))
        start, stop = self._keys[group - 1 : group + 1].tolist()
        if not (place := packet - start):
            return False
        slack, usual, length = missing >= _LONG_GAP, self._usual_length, stop - start
        is_closed = stop < self._keys[-1]
        if reorders and modulus > 1 and length != usual:
            # With B-frames, several places in a group pass for the same.
            spans_keyframe = 0 < usual <= place + missing and missing >= usual - _B_RUN
            if missing >= modulus or spans_keyframe:
                return True
        for lost in range(missing - slack, missing + slack + 1):
            if not usual and is_closed and slack and lost % length == 0:
                return True  # The start of one group and the end of another look like a whole one.
            true_place = (place + lost) % usual if usual else place + lost
            is_complete = length == usual and true_place != place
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
