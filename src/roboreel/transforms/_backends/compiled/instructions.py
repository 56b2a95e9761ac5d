"""What `assembly` and the kernels agree on.

An instruction is 64-bit integers: its code, its own length, and its arguments. Frames are named by
a `Buffer`, and have one of four layouts:

- planes: three of uint8, as a batch has them;
- floats: three planes of float32;
- packed: a uint32 for each pixel, so that one load fetches all of it. Depth is its float's bits;
- levels: int16 in sixteenths of a level, as the colour kernel has them in its registers.
"""

from __future__ import annotations

from enum import IntEnum

FINE = 16
"""The colour kernel's steps in one level of 255."""
FACTOR_ONE = 1 << 13
"""A factor of 1, as an int16. So factors stay below 4."""
REAL_ONE = 1 << 32
"""Other real numbers are multiplied by this."""
SLACK = 64
"""Pixels that the kernels may read before a scratch frame, and use beyond one or a table."""


class Buffer(IntEnum):
    SOURCE = 0
    TARGET = 1
    FIRST = 2
    SECOND = 3
    LINE = 4


class Code(IntEnum):
    """Those that move pixels start with the source's buffer, height and width, and the target's."""

    COPY = 0  # Source and target offsets; the rows, and the pixels of each.
    RESIZE_LINEAR = 1  # The box's offset and width; the addresses of the row and column taps.
    RESIZE_FILTERED = 2  # The same.
    WARP = 3  # Six reals; whether to take the nearest pixel; the fill, packed.
    SHARPEN = 4  # A factor.
    RECOLOUR = 5  # Source and `Layout`; target and `Layout`; pixels; 3 means; 3 spreads; `Step`s.


class Layout(IntEnum):
    PLANES = 0
    FLOATS = 1
    PACKED = 2
    LEVELS = 3


class Step(IntEnum):
    """A change of colour is four integers: one of these, and up to three amounts."""

    BRIGHTNESS = 0
    CONTRAST = 1  # About the mean grey of the levels that were last stored.
    SATURATION = 2
    HUE = 3
    ADD = 4
    FLIP_CHANNELS = 5
