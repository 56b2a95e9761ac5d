"""The kernels that move pixels, each from one packed frame to another.

Rows are written in whole vectors, so each spills into the next, which is written after it.
"""

from __future__ import annotations

from typing import NamedTuple

from roboreel.transforms._backends.compiled.colour import blend, real, rounded, scaled
from roboreel.transforms._backends.compiled.instructions import FACTOR_ONE, FINE
from roboreel.transforms._backends.compiled.language import (
    F32,
    I8,
    I16,
    I32,
    I64,
    Value,
    clip,
    constant,
    intrinsic,
    joined,
    least,
    most,
    span,
    when,
)
from roboreel.transforms._backends.compiled.memory import Pointer, Variable

_LANES = 16
_WHOLE = 256
"""The weight of a pixel that is taken alone."""


class Frame(NamedTuple):
    pixels: Pointer
    height: Value
    width: Value

    def row(self, y: Value) -> Pointer:
        return self.pixels + y * self.width


def copy(source: Frame, out: Frame, arguments: Pointer, line: Pointer) -> None:
    """A rectangle of the source, with black around it."""
    height, width = arguments[2], arguments[3]
    with when(height * width < out.height * out.width):
        out.pixels.clear(out.height * out.width)
    for y in span(0, height):
        (out.row(y) + arguments[1]).copy_from(source.row(y) + arguments[0], width)


def resize_linear(source: Frame, out: Frame, arguments: Pointer, line: Pointer) -> None:
    """Taps are each pixel's first source, and then the weight of its second."""
    offset, width = arguments[0], arguments[1]
    rows, columns = (Pointer.at(arguments[n], I32) for n in (2, 3))
    for y in span(0, out.height):
        upper, down = source.row(rows[y].to(I64)) + offset, rows[out.height + y].spread(_LANES)
        lower = upper + source.width * least(rows[out.height + y], 1).to(I64)
        for x in span(0, width, _LANES):
            pair = (upper + x).load(_LANES), (lower + x).load(_LANES)
            (line + x).store(_mixed(*pair, _WHOLE - down, down))
        for x in span(0, out.width, _LANES):
            across = (columns + (out.width + x)).load(_LANES)
            (out.row(y) + x).store(_mixed(*_pairs(line, columns + x), _WHOLE - across, across))


def resize_filtered(source: Frame, out: Frame, arguments: Pointer, line: Pointer) -> None:
    """Taps are their count, each pixel's first source, and then each pixel's float weights."""
    offset, width, sums = arguments[0], arguments[1], line.view(F32)
    rows, columns = (Pointer.at(arguments[n], I32) for n in (2, 3))
    down, across = rows[0].to(I64), columns[0].to(I64)
    for y in span(0, out.height):
        first, weights = rows[y + 1].to(I64), rows.view(F32) + (out.height + 1 + y * down)
        for x in span(0, width, _LANES):
            total = Variable(constant([0] * 4 * _LANES, F32))
            for tap in span(0, down):
                levels = (source.row(first + tap) + (offset + x)).load(_LANES).view(I8)
                total.set(total.get() + levels.to(I32).to(F32) * weights[tap])
            (sums + x * 4).store(total.get())
        for x in span(0, out.width):
            first, total = columns[x + 1].to(I64), Variable(constant([0.5] * 4, F32))
            weights = columns.view(F32) + (out.width + 1 + x * across)
            for tap in span(0, across):
                total.set(total.get() + (sums + (first + tap) * 4).load(4) * weights[tap])
            (out.row(y) + x).store(clip(total.get().to(I32), 0, 255).to(I8))


def warp(source: Frame, out: Frame, arguments: Pointer, line: Pointer) -> None:
    """As torchvision: blended with black, and then with the fill by the share that is outside."""
    a, b, c, d, e, f = (real(arguments[n]) for n in range(6))
    is_nearest, fill = arguments[6] > 0, arguments[7].to(I32).spread(_LANES)
    width, height = source.width.to(I32), source.height.to(I32)
    for y in span(0, out.height):
        # Two loops, since a processor reads many places sooner from memory than from a vector.
        for x in span(0, out.width, _LANES):
            xs = constant(range(_LANES), F32) + x.to(F32)
            left, right = _located(xs * a + (y.to(F32) * b + c), width, is_nearest)
            top, below = _located(xs * d + (y.to(F32) * e + f), height, is_nearest)
            for number, values in enumerate((top * width + left, right, below)):
                (line + (x * 3 + number * _LANES)).store(values)
        for x in span(0, out.width, _LANES):
            places = line + x * 3
            across, down = (_weights((places + n * _LANES).load(_LANES)) for n in (1, 2))
            upper = _mixed(*_pairs(source.pixels, places), *across)
            lower = _mixed(*_pairs(source.row(constant(1)), places), *across)
            (out.row(y) + x).store(pixels := _mixed(upper, lower, *down))
            sums = across[0] + across[1], down[0] + down[1]
            with when(((sums[0] & sums[1]) < _WHOLE).view(I16).equals(0).equals(0)):
                inside = sums[0] * sums[1] >> 8
                (out.row(y) + x).store(_mixed(fill, pixels, _WHOLE - inside, inside))


def sharpen(source: Frame, out: Frame, arguments: Pointer, line: Pointer) -> None:
    """Away from a blur that weighs the centre 5 and its neighbours 1. The border stays."""
    factor, last = arguments[0].to(I16), out.width - 1
    out.pixels.copy_from(source.pixels, out.width)
    for y in span(1, out.height - 1):
        for x in span(1, last, _LANES):
            around = [
                (source.row(y + down) + (x + across)).load(_LANES).view(I8).to(I16)
                for down in (-1, 0, 1)
                for across in (-1, 0, 1)
            ]
            blur = scaled(sum(around, around[4] * 4), constant(FACTOR_ONE * FINE / 13, I16))
            (out.row(y) + x).store(rounded(blend(around[4] * FINE, blur, factor)).to(I8))
        out.row(y).store(source.row(y)[0])
        (out.row(y) + last).store(source.row(y)[last])
    out.row(out.height - 1).copy_from(source.row(out.height - 1), out.width)


def _pairs(pixels: Pointer, places: Pointer) -> tuple[Value, Value]:
    """The pixel at each place, and the one after it. Plain loads beat the gather instructions."""
    pairs = joined([(pixels + places[n]).view(I64).load() for n in range(_LANES)]).view(I32)
    return pairs[range(0, 2 * _LANES, 2)], pairs[range(1, 2 * _LANES, 2)]


def _mixed(first: Value, second: Value, of_first: Value, of_second: Value) -> Value:
    """Two bytes of every pixel at a time, each with room for its product."""
    one, other = first.view(I16), second.view(I16)
    this, that = ((weight | weight << 16).view(I16) for weight in (of_first, of_second))
    even = (one & 255) * this + (other & 255) * that + 128
    odd = (one >> 8) * this + (other >> 8) * that + 128
    return (even >> 8 | odd & -256).view(I32)


def _located(position: Value, size: Value, is_nearest: Value) -> tuple[Value, Value]:
    """The first of two pixels within the frame, and how far the position lies beyond it."""
    held = Variable(clip(position, -2, size.to(F32) + 1))
    with when(is_nearest):
        held.set(intrinsic(f"llvm.rint.v{_LANES}f32", position.code.type, held.get().code))
    fine = (held.get() * _WHOLE + (2 * _WHOLE + 0.5)).to(I32) - 2 * _WHOLE
    first = least(most(fine, 0) >> 8, size - 2)
    return first, fine - (first << 8)


def _weights(beyond: Value) -> tuple[Value, Value]:
    """They add up to less than a whole where the position is outside the frame."""
    return most(_WHOLE - abs(beyond), 0), most(_WHOLE - abs(beyond - _WHOLE), 0)
