"""The kernels that move pixels, each from one packed frame to another.

Rows are written in whole vectors, so each spills into the next, which is written after it.
"""

from __future__ import annotations

from typing import NamedTuple

from roboreel.transforms._backends.compiled.colour import blend, rounded, scaled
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
    least,
    span,
    when,
)
from roboreel.transforms._backends.compiled.memory import Pointer, Variable
from roboreel.transforms._backends.compiled.sampling import LANES, fetch_pairs, lerp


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
        upper, down = source.row(rows[y].to(I64)) + offset, rows[out.height + y].spread(LANES)
        lower = upper + source.width * least(rows[out.height + y], 1).to(I64)
        for x in span(0, width, LANES):
            pair = (upper + x).load(LANES), (lower + x).load(LANES)
            (line + x).store(lerp(pair, down))
        for x in span(0, out.width, LANES):
            (pair,) = fetch_pairs([line], (columns + x).load(LANES))
            (out.row(y) + x).store(lerp(pair, (columns + (out.width + x)).load(LANES)))


def resize_filtered(source: Frame, out: Frame, arguments: Pointer, line: Pointer) -> None:
    """Taps are their count, each pixel's first source, and then each pixel's float weights."""
    offset, width, sums = arguments[0], arguments[1], line.view(F32)
    rows, columns = (Pointer.at(arguments[n], I32) for n in (2, 3))
    down, across = rows[0].to(I64), columns[0].to(I64)
    for y in span(0, out.height):
        first, weights = rows[y + 1].to(I64), rows.view(F32) + (out.height + 1 + y * down)
        for x in span(0, width, LANES):
            total = Variable(constant([0] * 4 * LANES, F32))
            for tap in span(0, down):
                levels = (source.row(first + tap) + (offset + x)).load(LANES).view(I8)
                total.set(total.get() + levels.to(I32).to(F32) * weights[tap])
            (sums + x * 4).store(total.get())
        for x in span(0, out.width):
            first, total = columns[x + 1].to(I64), Variable(constant([0.5] * 4, F32))
            weights = columns.view(F32) + (out.width + 1 + x * across)
            for tap in span(0, across):
                total.set(total.get() + (sums + (first + tap) * 4).load(4) * weights[tap])
            (out.row(y) + x).store(clip(total.get().to(I32), 0, 255).to(I8))


def sharpen(source: Frame, out: Frame, arguments: Pointer, line: Pointer) -> None:
    """Away from a blur that weighs the centre 5 and its neighbours 1. The border stays."""
    factor, last = arguments[0].to(I16), out.width - 1
    out.pixels.copy_from(source.pixels, out.width)
    for y in span(1, out.height - 1):
        for x in span(1, last, LANES):
            around = [
                (source.row(y + down) + (x + across)).load(LANES).view(I8).to(I16)
                for down in (-1, 0, 1)
                for across in (-1, 0, 1)
            ]
            blur = scaled(sum(around, around[4] * 4), constant(FACTOR_ONE * FINE / 13, I16))
            (out.row(y) + x).store(rounded(blend(around[4] * FINE, blur, factor)).to(I8))
        out.row(y).store(source.row(y)[0])
        (out.row(y) + last).store(source.row(y)[last])
    out.row(out.height - 1).copy_from(source.row(out.height - 1), out.width)
