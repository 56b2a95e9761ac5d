"""Fetching and blending a vector of packed pixels, as resizing and warping both do."""

from __future__ import annotations

from collections.abc import Sequence

from roboreel.transforms._backends.compiled.language import (
    I16,
    I32,
    I64,
    Value,
    constant,
    every,
    joined,
    when,
    where,
)
from roboreel.transforms._backends.compiled.memory import Pointer, Variable

LANES = 16
WHOLE = 256
"""The weight of a pixel that is taken alone."""

Pair = tuple[Value, Value]


def lane_numbers() -> Value:
    return constant(range(LANES), I32)


def fetch_pairs(rows: Sequence[Pointer], places: Value) -> list[Pair]:
    """From each row, the pixel at each place and the one after it.

    Under a slight turn or zoom, the places are at most three runs of neighbours, which whole
    vectors fetch. Otherwise pairs are loaded one by one, which still beats the gather instructions.
    """
    starts = places - lane_numbers()
    first, middle, last = (starts.lane(n) for n in (0, LANES // 2, LANES - 1))
    in_first, in_middle = starts.equals(first), starts.equals(middle)
    are_runs = every(in_first | in_middle | starts.equals(last))
    found = [(Variable(places), Variable(places)) for _ in rows]
    with when(are_runs):
        for row, pair in zip(rows, found, strict=True):
            for step, pixels in enumerate(pair):
                a, b, c = ((row + step + start).load(LANES) for start in (first, middle, last))
                pixels.set(where(in_first, a, where(in_middle, b, c)))
    with when(are_runs.equals(0)):
        for row, pair in zip(rows, found, strict=True):
            both = joined([(row + places.lane(n)).view(I64).load() for n in range(LANES)]).view(I32)
            for step, pixels in enumerate(pair):
                pixels.set(both[range(step, 2 * LANES, 2)])
    return [(left.get(), right.get()) for left, right in found]


def doubled(weights: Value) -> Value:
    """A weight in both halves of its pixel."""
    return weights.view(I16)[[lane & ~1 for lane in range(2 * LANES)]]


def weighed(pixels: Pair, weights: Pair) -> Pair:
    """The weighted sums of the even and of the odd bytes, each with 16 bits of room."""
    (one, other), (this, that) = (each.view(I16) for each in pixels), weights
    return (one & 255) * this + (other & 255) * that, (one >> 8) * this + (other >> 8) * that


def packed(sums: Pair) -> Value:
    return (sums[0] + 128 >> 8 | sums[1] + 128 & -256).view(I32)


def lerp(pixels: Pair, weights: Value) -> Value:
    """`weights` are those of the second pixels."""
    second = doubled(weights)
    return packed(weighed(pixels, (WHOLE - second, second)))
