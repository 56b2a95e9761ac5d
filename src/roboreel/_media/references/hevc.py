"""Each HEVC frame lists the frames that it refers to (sections 7.3.2.2, 7.3.6 and 7.3.7)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from roboreel._media.references.tracker import Bits, HeaderError, Tracker

_SKIPPED_LEADING, _KEYS, _IDR, _VPS, _SPS, _PPS = (8, 9), range(16, 24), (19, 20), 32, 33, 34

_References = dict[int, bool]
"""The frames to keep, by their distance in display order, and whether this frame uses each."""


class _Sequence(NamedTuple):
    id: int
    plane_bits: int
    order_bits: int
    reference_sets: list[_References]


class HevcTracker(Tracker):
    def __init__(self) -> None:
        self._sequences: dict[int, _Sequence] = {}
        self._layouts: dict[int, tuple[int, int, int]] = {}
        self._kept: set[int] = set()
        self._skips_leading = False

    def follows(self, headers: Sequence[bytes], *, is_first: bool) -> bool:
        follows = True
        for unit in headers:
            kind, bits = unit[0] >> 1 & 63, Bits.of_nal(unit[2:])
            if kind == _SPS:
                sequence = _parse_sequence(unit)
                self._sequences[sequence.id] = sequence
            elif kind == _PPS:
                own, sequence_id, _ = bits.golomb(63), bits.golomb(), bits.take()
                self._layouts[own] = sequence_id, bits.take(), bits.take(3)
            elif kind < _VPS and bits.take():
                follows &= self._frame_follows(kind, bits, is_first=is_first)
        return follows

    def _frame_follows(self, kind: int, bits: Bits, *, is_first: bool) -> bool:
        order, references = self._parse_slice(kind, bits)
        if kind in _IDR or is_first:
            self._kept = set()
        wanted = {(order + away) % self.modulus: is_used for away, is_used in references.items()}
        needed = {each for each, is_used in wanted.items() if is_used or kind in _KEYS}
        follows = needed <= self._kept and order not in self._kept
        self._kept = self._kept & wanted.keys() | {order}
        if kind in _KEYS:
            self._skips_leading = is_first or not follows
        return follows or (kind in _SKIPPED_LEADING and self._skips_leading)

    def _parse_slice(self, kind: int, bits: Bits) -> tuple[int, _References]:
        bits.take(kind in _KEYS)
        sequence_id, output_bits, extra_bits = self._layouts.get(bits.golomb(), (-1, 0, 0))
        if (sequence := self._sequences.get(sequence_id)) is None:
            raise HeaderError
        bits.take(extra_bits)
        bits.golomb()
        bits.take(output_bits + sequence.plane_bits)
        order = 0 if kind in _IDR else bits.take(sequence.order_bits)
        self.modulus, sets = 1 << sequence.order_bits, sequence.reference_sets
        self.position = order, 1 if kind in _IDR else self.modulus
        if kind in _IDR:
            return order, {}
        if not bits.take():
            return order, _parse_references(bits, sets, in_slice=True)
        if (chosen := bits.take((len(sets) - 1).bit_length())) >= len(sets):
            raise HeaderError
        return order, sets[chosen]


@functools.lru_cache(maxsize=16)
def _parse_sequence(unit: bytes) -> _Sequence:
    bits = Bits.of_nal(unit[2:])
    _, sublayers, _ = bits.take(4), bits.take(3), bits.take(1 + 96)
    level_bits = sum(88 * bits.take() + 8 * bits.take() for _ in range(sublayers))
    bits.take(2 * (-sublayers % 8) + level_bits)
    own = bits.golomb(15)
    plane_bits = 2 * bits.take(bits.golomb() == 3)
    bits.skip_golombs(2)
    bits.skip_golombs(4 * bits.take() + 2)
    order_bits = bits.golomb(12) + 4
    bits.skip_golombs(3 * (1 + sublayers * bits.take()) + 6)
    if bits.take() and bits.take():
        _skip_scaling_lists(bits)
    if bits.take(3) & 1:  # The sizes of uncompressed blocks.
        bits.take(8)
        bits.skip_golombs(2)
        bits.take()
    sets: list[_References] = []
    for _ in range(bits.golomb(64)):
        sets.append(_parse_references(bits, sets, in_slice=False))
    return _Sequence(own, plane_bits, order_bits, sets)


def _skip_scaling_lists(bits: Bits) -> None:
    for numbers in [16] * 6 + [64] * 6 + [65] * 8:
        bits.skip_golombs(numbers if bits.take() else 1)


def _parse_references(bits: Bits, earlier: list[_References], *, in_slice: bool) -> _References:
    references: _References = {}
    if earlier and bits.take():
        model = earlier[-1 - (bits.golomb(len(earlier) - 1) if in_slice else 0)]
        shift = (1 - 2 * bits.take()) * (bits.golomb() + 1)
        for away in [*sorted(model, key=lambda away: (away > 0, abs(away))), 0]:
            is_used = bool(bits.take())
            if (is_used or bits.take()) and away + shift:
                references[away + shift] = is_used
        return references
    for direction, count in ((-1, bits.golomb(16)), (1, bits.golomb(16))):
        away = 0
        for _ in range(count):
            away += direction * (bits.golomb() + 1)
            references[away] = bool(bits.take())
    return references
