"""AV1 counts the frames that it shows in `order_hint` (sections 5.5 and 5.9.2)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from roboreel._media.references.tracker import Bits, Tracker

_SEQUENCE_HEADER = 1
_KEY, _INTRA, _SWITCH = 0, 2, 3
_PER_FRAME = 2
_SLOTS = 8


class _Sequence(NamedTuple):
    screen_tools: int
    integer_motion: int
    id_bits: int
    order_bits: int


class Av1Tracker(Tracker):
    """A header is its OBU's type in one byte, and the start of its payload."""

    def __init__(self) -> None:
        self._sequence: _Sequence | None = None
        self._slots = [0] * _SLOTS
        self._expected = 0

    def follows(self, headers: Sequence[bytes], *, is_first: bool) -> bool:
        shown, expected = None, self._expected
        for header in headers:
            if header[0] == _SEQUENCE_HEADER:
                self._sequence = _parse_sequence(header[1:])
                self.modulus = 1 << self._sequence.order_bits if self._sequence else 1
            elif self._sequence and (frame := self._show(Bits(header[1:]), self._sequence)):
                shown, is_key = frame
                expected = shown if is_key else expected
        if shown is None:
            return True
        self._expected = (shown + 1) % self.modulus
        return shown == expected

    def _show(self, bits: Bits, sequence: _Sequence) -> tuple[int, bool] | None:
        """The order hint of the frame that a header shows, and whether it is a keyframe."""
        if bits.take():
            return self._slots[bits.take(3)], False
        kind, is_shown = bits.take(2), bits.take()
        bits.take(not is_shown)
        resets = kind == _SWITCH or (kind == _KEY and is_shown)
        is_resilient = resets or bits.take()
        bits.take()
        has_tools = bits.take() if sequence.screen_tools == _PER_FRAME else sequence.screen_tools
        bits.take(has_tools and sequence.integer_motion == _PER_FRAME)
        bits.take(sequence.id_bits + (kind != _SWITCH))
        order = bits.take(sequence.order_bits)
        bits.take(0 if is_resilient or kind in (_KEY, _INTRA) else 3)
        refreshed = 255 if resets else bits.take(_SLOTS)
        self._slots = [order if refreshed >> n & 1 else old for n, old in enumerate(self._slots)]
        return (order, kind == _KEY) if is_shown else None


@functools.lru_cache(maxsize=16)
def _parse_sequence(payload: bytes) -> _Sequence | None:
    """None for still images, a decoder model or no order hints, where frames go uncounted."""
    bits = Bits(payload)
    if bits.take(5) & 1:
        return None
    if bits.take():  # The frame rate.
        bits.take(64)
        bits.skip_golombs(bits.take())
        if bits.take():
            return None
    has_delays = bits.take()
    for _ in range(bits.take(5) + 1):
        bits.take(12)
        bits.take(bits.take(5) > 7)
        bits.take(4 * bits.take(has_delays))
    bits.take(bits.take(4) + bits.take(4) + 2)
    id_bits = bits.take(4) + bits.take(3) + 3 if bits.take() else 0
    if not bits.take(8) & 1:
        return None
    bits.take(2)
    screen_tools = _PER_FRAME if bits.take() else bits.take()
    integer_motion = _PER_FRAME if not screen_tools or bits.take() else bits.take()
    return _Sequence(screen_tools, integer_motion, id_bits, bits.take(3) + 1)
