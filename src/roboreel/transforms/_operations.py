"""What a built-in image transform draws: a list of plain operations, which any backend can run."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

Shape = tuple[int, int, int]
"""Channels, height and width."""


class Kind(IntEnum):
    """Each with the values that it takes. Those from `CROP` on look at neighbouring pixels."""

    TO_FLOAT = 0
    NORMALIZE = 1  # The mean of each channel, and then the std of each.
    BRIGHTNESS = 2  # A factor.
    CONTRAST = 3  # A factor.
    SATURATION = 4  # A factor.
    HUE = 5  # Turns.
    ADD = 6  # An amount, on the scale of 0..1.
    FLIP_CHANNELS = 7
    BLANK = 8
    CROP = 9  # Top, left, height, width.
    RESIZE = 10  # A crop's four; the new height and width; a `Filter`.
    PAD = 11  # Left, top, right, bottom.
    WARP = 12  # Two rows that take (x, y, 1) to the source's x and y; a `Filter`; three of fill.
    SHARPNESS = 13  # A factor.


class Filter(IntEnum):
    """`LINEAR` blends the two nearest pixels; `BILINEAR` takes in more of them as it shrinks."""

    NEAREST = 0
    FLOOR = 1  # The pixel under the new one's corner, which torchvision calls "nearest".
    LINEAR = 2
    BILINEAR = 3
    BICUBIC = 4
    LANCZOS = 5
    AREA = 6


class Operation(NamedTuple):
    kind: Kind
    values: tuple[Any, ...] = ()


Program = list[Operation]

LUMA = (0.2989, 0.587, 0.114)
COLOUR_CHANGES = frozenset(Kind(n) for n in range(Kind.BRIGHTNESS, Kind.BLANK)) | {Kind.SHARPNESS}


def shape_after(program: Iterable[Operation], shape: Shape) -> Shape:
    channels, height, width = shape
    for kind, values in program:
        if kind is Kind.CROP:
            height, width = values[2:4]
        elif kind is Kind.RESIZE:
            height, width = values[4:6]
        elif kind is Kind.PAD:
            height, width = height + values[1] + values[3], width + values[0] + values[2]
    return channels, height, width


def for_depth(program: Program) -> Program:
    """No colour change, and no blending, which would invent surfaces at edges. New pixels are 0."""
    return [_unblended(each) for each in program if each.kind not in COLOUR_CHANGES]


def _unblended(operation: Operation) -> Operation:
    kind, values = operation
    if kind is Kind.RESIZE:
        return Operation(kind, (*values[:6], Filter.NEAREST))
    if kind is Kind.WARP:
        return Operation(kind, (*values[:6], Filter.NEAREST, 0, 0, 0))
    return operation
