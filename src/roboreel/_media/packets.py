"""An index of a video's packets: where each lies, and which frame it shows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from roboreel._core.arrays import Ints, run_at

UNSPECIFIED_MATRIX = 2


@dataclass(frozen=True)
class Codec:
    """What a decoder needs besides the packets.

    The matrix and range are the container's; those in the bitstream win over them.
    """

    name: str
    extradata: bytes
    height: int
    width: int
    matrix: int = UNSPECIFIED_MATRIX
    full_range: bool = False
    turns: int = 0
    """The quarter turns, anticlockwise, that make a decoded frame upright."""

    @property
    def upright_size(self) -> tuple[int, int]:
        return (self.width, self.height) if self.turns % 2 else (self.height, self.width)


def quarter_turns(degrees: float) -> int:
    """The nearest number of them, as torchcodec rounds a rotation tag."""
    if abs(degrees) > 180:  # What PyAV makes of a matrix that has no angle.
        return 0
    return int(degrees / 90 + math.copysign(0.5, degrees)) % 4


@dataclass(frozen=True, eq=False)
class PacketIndex:
    """Packets are in decoding order; frames are the shown packets in order of `pts`."""

    codec: Codec
    time_base: Fraction
    offsets: Ints
    sizes: Ints
    pts: Ints
    is_key: NDArray[np.bool_]
    is_shown: NDArray[np.bool_]
    start_seconds: float = 0.0
    """When the container shows the first frame."""
    resumptions: frozenset[int] = frozenset()
    """The frames that follow lost packets. A decoder must start anew at each."""

    @cached_property
    def packet_of(self) -> Ints:
        """The packet of each frame."""
        shown = np.flatnonzero(self.is_shown)
        return shown[np.argsort(self.pts[shown], kind="stable")]

    @cached_property
    def frame_of(self) -> Ints:
        """The frame of each packet, or -1 for one that is decoded but not shown."""
        frames = np.full(len(self.pts), -1)
        frames[self.packet_of] = np.arange(len(self.packet_of))
        return frames

    @cached_property
    def seconds(self) -> NDArray[np.float64]:
        """When each frame is shown, counted from the first."""
        pts = self.pts[self.packet_of]
        return (pts - pts[:1]) * float(self.time_base)

    @cached_property
    def period(self) -> float:
        """The usual seconds from one frame to the next."""
        return float(np.median(np.diff(self.seconds))) if len(self) > 1 else 1e-3

    @cached_property
    def entries(self) -> Ints:
        """The packets at which decoding can start: the first, and every keyframe."""
        return np.union1d([0], np.flatnonzero(self.is_key)).astype(np.int64)

    @cached_property
    def group_starts(self) -> Ints:
        """For each entry the first frame that is decoded from it, and last the frame count.

        In an open GOP, frames stored after a keyframe but shown before it stay with the group
        before, which they refer to.
        """
        starts = np.searchsorted(self.pts[self.packet_of], self.pts[self.entries])
        starts[0] = 0
        return np.append(np.maximum.accumulate(starts), len(self))

    @cached_property
    def reorder_depth(self) -> int:
        """The most frames that a decoder must hold back to give them in order."""
        frames = self.frame_of[self.is_shown]
        return int((np.arange(len(frames)) - frames).max(initial=0))

    def group_number(self, frame: int) -> int:
        return run_at(self.group_starts, frame)

    def last_packet(self, frames: Sequence[int]) -> int:
        """The last packet that these frames need."""
        return int(self.packet_of[frames].max())

    def __len__(self) -> int:
        return len(self.packet_of)
