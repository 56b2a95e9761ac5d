"""H.264 counts its reference frames in `frame_num` (sections 7.3.2.1 and 7.4.3)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from roboreel._media.references.tracker import Bits, HeaderError, Tracker

_IDR, _SPS, _PPS = 5, 7, 8
_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class _Sequence(NamedTuple):
    id: int
    plane_bits: int
    number_bits: int
    order_bits: int
    may_be_fields: bool


class H264Tracker(Tracker):
    def __init__(self) -> None:
        self._sequences: dict[int, _Sequence] = {}
        self._sequence_of: dict[int, int] = {}
        self._last = self._expected = 0

    def follows(self, headers: Sequence[bytes], *, is_first: bool) -> bool:
        follows = True
        for unit in headers:
            if unit[0] & 31 == _SPS:
                sequence = _parse_sequence(unit)
                self._sequences[sequence.id] = sequence
            elif unit[0] & 31 == _PPS:
                bits = Bits.of_nal(unit[1:])
                own, sequence_id = bits.golomb(255), bits.golomb()
                self._sequence_of[own] = sequence_id
            else:
                follows &= self._slice_follows(unit)
        return follows

    def _slice_follows(self, unit: bytes) -> bool:
        bits, is_idr = Bits.of_nal(unit[1:]), unit[0] & 31 == _IDR
        first_block, _, parameters = bits.golomb(), bits.golomb(), bits.golomb()
        if (sequence := self._sequences.get(self._sequence_of.get(parameters, -1))) is None:
            raise HeaderError
        bits.take(sequence.plane_bits)
        number = bits.take(sequence.number_bits)
        is_field = sequence.may_be_fields and bool(bits.take())
        bits.take(is_field)
        bits.skip_golombs(is_idr)
        self.modulus = 1 << sequence.number_bits
        if sequence.order_bits:
            self.position = (
                bits.take(sequence.order_bits),
                1 if is_idr else 1 << sequence.order_bits,
            )
        is_same_frame = (is_field or first_block > 0) and number == self._last
        follows = is_idr or is_same_frame or number == self._expected
        is_reference = unit[0] >> 5 > 0
        self._last, self._expected = number, (number + is_reference) % self.modulus
        return follows


@functools.lru_cache(maxsize=16)
def _parse_sequence(unit: bytes) -> _Sequence:
    bits = Bits.of_nal(unit[1:])
    profile, _, own, plane_bits = bits.take(8), bits.take(16), bits.golomb(31), 0
    if profile in _HIGH_PROFILES:
        is_444 = bits.golomb() == 3
        plane_bits = 2 * bits.take(is_444)
        bits.skip_golombs(2)
        bits.take()
        for matrix in range((12 if is_444 else 8) * bits.take()):
            if bits.take():
                _skip_scaling_list(bits, 16 if matrix < 6 else 64)
    number_bits, order_type = bits.golomb(12) + 4, bits.golomb(2)
    order_bits = bits.golomb(12) + 4 if order_type == 0 else 0
    if order_type == 1:
        bits.take()
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb(255))
    bits.golomb()
    bits.take()
    bits.skip_golombs(2)
    return _Sequence(own, plane_bits, number_bits, order_bits, not bits.take())


def _skip_scaling_list(bits: Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if not scale:
            return
