"""The kernel for turns, shears and shifts. Positions have 16 bits after the point."""

from __future__ import annotations

from roboreel.transforms._backends.compiled.geometry import Frame
from roboreel.transforms._backends.compiled.language import (
    I16,
    I32,
    Value,
    clip,
    every,
    least,
    most,
    span,
    when,
    where,
)
from roboreel.transforms._backends.compiled.memory import Pointer
from roboreel.transforms._backends.compiled.sampling import (
    LANES,
    WHOLE,
    Pair,
    doubled,
    fetch_pairs,
    lane_numbers,
    lerp,
    packed,
    weighed,
)


def warp(source: Frame, out: Frame, arguments: Pointer, line: Pointer) -> None:
    a, b, c, d, e, f = (arguments[n] for n in range(6))
    fill, lanes = arguments[7].to(I32).spread(LANES), lane_numbers().to(a.element)
    across, down = ((lanes * step >> 16).to(I32) for step in (a, d))
    for is_nearest, sample in enumerate((_bilinear, _nearest)):
        with when(arguments[6].equals(is_nearest)):
            for y in span(0, out.height):
                row = out.row(y)
                for x in span(0, out.width, LANES):
                    xs = across + (a * x + b * y + c >> 16).to(I32)
                    ys = down + (d * x + e * y + f >> 16).to(I32)
                    sample(source, xs, ys, fill, row + x)


def _nearest(source: Frame, xs: Value, ys: Value, fill: Value, out: Pointer) -> None:
    """Halves round to the even pixel."""
    width, height = source.width.to(I32), source.height.to(I32)
    left, top = (each + 0x7FFF + (each >> 16 & 1) >> 16 for each in (xs, ys))
    places = least(top, height - 1) * width + least(left, width - 1)
    ((pixels, _),) = fetch_pairs([source.pixels], places)
    out.store(where((left < width) & (top < height), pixels, fill))


def _bilinear(source: Frame, xs: Value, ys: Value, fill: Value, out: Pointer) -> None:
    """As torchvision: blended with black, and then with the fill by the share that is outside."""
    width, height = source.width.to(I32), source.height.to(I32)
    xs, ys = xs + 128, ys + 128
    left, top = xs >> 16, ys >> 16  # A position before the frame comes out far beyond it.
    is_inside = every((left < width - 1) & (top < height - 1))
    with when(is_inside):
        right, below = (doubled(each) >> 8 for each in (xs, ys))
        weights = (WHOLE - right, right), (WHOLE - below, below)
        out.store(_blended(source, top * width + left, *weights))
    with when(is_inside.equals(0)):
        (left, across), (top, down) = _at_edge(xs, width), _at_edge(ys, height)
        share = (across[0] + across[1]) * (down[0] + down[1]) >> 8
        across, down = ((doubled(first), doubled(second)) for first, second in (across, down))
        out.store(lerp((fill, _blended(source, top * width + left, across, down)), share))


def _blended(source: Frame, places: Value, across: Pair, down: Pair) -> Value:
    rows = fetch_pairs([source.pixels, source.pixels + source.width], places)
    (upper, lower), (first, second) = (weighed(pair, across) for pair in rows), down
    even, odd = (_part(u, first) + _part(v, second) for u, v in zip(upper, lower, strict=True))
    return packed((even, odd))


def _part(sums: Value, weights: Value) -> Value:
    """sums · weights / 256, by the high half of a product. A whole weight counts as just under."""
    return (sums.to(I32) * ((weights << 8) - (weights >> 8)).to(I32) >> 16).to(I16)


def _at_edge(positions: Value, size: Value) -> tuple[Value, Pair]:
    """The first of two pixels in the frame, and their weights, which fade out beyond it."""
    first = least(most(positions, 0) >> 16, size - 2)
    beyond = clip(positions - (first << 16), -1 << 16, 2 << 16) + (1 << 16) >> 8
    return first, (most(WHOLE - abs(beyond - WHOLE), 0), most(WHOLE - abs(beyond - 2 * WHOLE), 0))
