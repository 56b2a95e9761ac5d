"""From samples' operations to the interpreter's instructions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from roboreel._core.arrays import Array
from roboreel.transforms._backends import filters
from roboreel.transforms._backends.compiled.instructions import (
    FACTOR_ONE,
    FINE,
    REAL_ONE,
    SLACK,
    Buffer,
    Code,
    Layout,
    Step,
)
from roboreel.transforms._operations import Filter, Kind, Program, Shape

# Plain numbers, since looking up an enum's member would be a good part of a frame's time.
_SOURCE, _TARGET, _FIRST, _SECOND, _ = map(int, Buffer)
_PLANES, _FLOATS, _PACKED, _LEVELS = map(int, Layout)
_RECOLOUR = int(Code.RECOLOUR)
_BY_FACTOR = {kind: int(Step[kind.name]) for kind in (Kind.BRIGHTNESS, Kind.SATURATION)}
_FARTHEST = 30_000
"""Pixels. A warp works out its positions in 32 bits."""
_UNSCALED = (0, 0, 0, *[255 * FINE * REAL_ONE] * 3)


class UnsupportedError(Exception):
    """The kernels cannot run this program, so the reference must."""


class Assembler:
    """Collects a batch's instructions.

    Attributes:
        words: The instructions.
        tables: What they point to, which must outlive their run.
        pixels, width: The most that any frame has on the way.
    """

    def __init__(self, shape: Shape, *, to_float: bool) -> None:
        self._shape, self._result = shape, _FLOATS if to_float else _PLANES
        self.words: list[int] = []
        self.tables: list[Array] = []
        self.pixels, self.width = shape[1] * shape[2], shape[2]

    def add(self, program: Program) -> tuple[int, int]:
        """Where the program's instructions start and stop. Raises `UnsupportedError`."""
        start, (channels, self._height, self._width) = len(self.words), self._shape
        self._buffer, self._layout = _SOURCE, _PLANES if channels == 3 else _PACKED
        self._steps: list[int] = []
        self._scaling: Sequence[int] = _UNSCALED
        self._fill_unit = 1
        if channels == 1:  # The batch has no slack for the kernels to read.
            self._crop(0, 0, self._height, self._width)
        for kind, values in program:
            if self._scaling is not _UNSCALED and kind:
                raise UnsupportedError
            if kind in _BY_FACTOR:
                self._steps += _BY_FACTOR[kind], _factor(values[0]), 0, 0
            else:
                _ASSEMBLE[kind](self, *values)
        if channels == 3:
            self._recolour(_TARGET, self._result)
        elif self._steps or self._scaling is not _UNSCALED:
            raise UnsupportedError
        else:
            size = self._height, self._width
            self._move(Code.COPY, *size, 0, 0, *size, target=_TARGET)
        return start, len(self.words)

    def _to_float(self) -> None:
        self._fill_unit = 255

    def _normalize(self, *values: float) -> None:
        self._scaling = _scaling(values)

    def _contrast(self, factor: float) -> None:
        self._recolour(self._spare(), _LEVELS)
        self._steps += Step.CONTRAST, _factor(factor), 0, 0

    def _hue(self, turns: float) -> None:
        """The hue's distance from each channel's own, in sixths of a turn from -3 to 3."""
        turn, whole, half = int(6 * turns * FACTOR_ONE), 6 * FACTOR_ONE, 3 * FACTOR_ONE
        self._steps += (
            Step.HUE,
            (turn + half) % whole - half,
            (turn + FACTOR_ONE) % whole - half,
            (turn - FACTOR_ONE) % whole - half,
        )

    def _add(self, amount: float) -> None:
        self._steps += Step.ADD, round(amount * 255 * FINE), 0, 0

    def _flip_channels(self) -> None:
        self._steps += Step.FLIP_CHANNELS, 0, 0, 0

    def _blank(self) -> None:
        self._move(Code.COPY, self._height, self._width, 0, 0, 0, 0)

    def _crop(self, top: int, left: int, height: int, width: int) -> None:
        self._move(Code.COPY, height, width, top * self._width + left, 0, height, width)

    def _pad(self, left: int, top: int, right: int, bottom: int) -> None:
        height, width = top + self._height + bottom, left + self._width + right
        self._move(Code.COPY, height, width, 0, top * width + left, self._height, self._width)

    def _resize(
        self, top: int, left: int, rows: int, columns: int, height: int, width: int, kind: Filter
    ) -> None:
        is_linear = kind < Filter.BILINEAR or (
            kind is Filter.BILINEAR and rows <= height and columns <= width
        )
        table = _linear_taps if is_linear else _filtered_taps
        (down, first), (across, second) = table(kind, rows, height), table(kind, columns, width)
        self.tables += down, across
        code = Code.RESIZE_LINEAR if is_linear else Code.RESIZE_FILTERED
        self._move(code, height, width, top * self._width + left, columns, first, second)

    def _warp(self, *values: float) -> None:
        a, b, c, d, e, f = values[:6]
        reach = self._height + self._width + SLACK
        farthest = math.hypot(a, b, d, e, 1) * reach + math.hypot(c, f)
        if farthest > _FARTHEST or self._height < 2 or self._width < 2:
            raise UnsupportedError
        matrix = [int(value * REAL_ONE) for value in values[:6]]
        fill = _packed_colour(values[7:], self._fill_unit)
        self._move(Code.WARP, self._height, self._width, *matrix, not values[6], fill)

    def _sharpness(self, factor: float) -> None:
        self._move(Code.SHARPEN, self._height, self._width, _factor(factor))

    def _spare(self) -> int:
        return _SECOND if self._buffer == _FIRST else _FIRST

    def _recolour(self, target: int, layout: int) -> None:
        """Take the steps that have gathered."""
        self.words += _RECOLOUR, 13 + len(self._steps), self._buffer, self._layout, target, layout
        self.words += self._height * self._width, *self._scaling, *self._steps
        self._buffer, self._layout, self._steps = target, layout, []

    def _move(self, code: Code, height: int, width: int, *arguments: int, target: int = 0) -> None:
        if self._steps or self._layout != _PACKED:
            self._recolour(self._spare(), _PACKED)
        target = target or self._spare()
        self.words += code, 8 + len(arguments), self._buffer, self._height, self._width
        self.words += target, height, width, *arguments
        self._buffer, self._height, self._width = target, height, width
        if height * width > self.pixels or width > self.width:
            self.pixels, self.width = max(self.pixels, height * width), max(self.width, width)


_ASSEMBLE = {kind: getattr(Assembler, f"_{kind.name.lower()}") for kind in {*Kind} - {*_BY_FACTOR}}


def _factor(factor: float) -> int:
    if factor >= 4:
        raise UnsupportedError
    return int(factor * FACTOR_ONE)


@functools.lru_cache(64)
def _packed_colour(colour: tuple[float, ...], unit: int) -> int:
    red, green, blue = (round(level * unit) for level in colour)
    if (red | green | blue) >> 8:
        raise UnsupportedError
    return red | green << 8 | blue << 16


@functools.lru_cache(64)
def _scaling(means_and_stds: tuple[float, ...]) -> list[int]:
    if not all(value == 0 or 1e-4 < abs(value) < 1e4 for value in means_and_stds):
        raise UnsupportedError
    return [round(value * 255 * FINE * REAL_ONE) for value in means_and_stds]


@functools.lru_cache(1024)
def _linear_taps(kind: Filter, old: int, new: int) -> tuple[Array, int]:
    firsts, weights = filters.taps(min(kind, Filter.LINEAR), old, new)
    return _table(firsts, np.rint((1 - weights[:, 0]) * 256))


@functools.lru_cache(1024)
def _filtered_taps(kind: Filter, old: int, new: int) -> tuple[Array, int]:
    firsts, weights = filters.taps(kind, old, new)
    return _table(np.array(weights.shape[1:]), firsts, weights.ravel().view(np.int32))


def _table(*pieces: Array) -> tuple[Array, int]:
    table = np.concatenate([*pieces, np.zeros(SLACK)]).astype(np.int32)
    return table, table.ctypes.data
