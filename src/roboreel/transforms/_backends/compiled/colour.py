"""The kernel that changes single pixels: load a block, take each step in registers, store it."""

from __future__ import annotations

from collections.abc import Sequence

from roboreel.transforms._backends.compiled.instructions import (
    FACTOR_ONE,
    FINE,
    REAL_ONE,
    Layout,
    Step,
)
from roboreel.transforms._backends.compiled.language import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Value,
    clip,
    constant,
    intrinsic,
    least,
    most,
    span,
    when,
    where,
)
from roboreel.transforms._backends.compiled.memory import LINE_BYTES, Pointer, Variable
from roboreel.transforms._operations import LUMA

WHITE = 255 * FINE
Pixels = Sequence[Value]
"""Red, green and blue levels."""


def real(argument: Value) -> Value:
    return (argument.to(F64) / REAL_ONE).to(F32)


def scaled(levels: Value, factor: Value) -> Value:
    """The high half of a 16-bit product, which processors have as one instruction."""
    wide = (levels * (65536 // FACTOR_ONE)).to(I32, signed=True) * factor.to(I32, signed=True)
    return (wide >> 16).to(I16)


def blend(levels: Value, grey: Value, factor: Value) -> Value:
    return clip(grey + scaled(levels - grey, factor), 0, WHITE)


def rounded(levels: Value) -> Value:
    return (levels + FINE // 2) >> FINE.bit_length() - 1


def recolour(
    source: Pointer, target: Pointer, arguments: Pointer, length: Value, mean: Variable, lanes: int
) -> None:
    """`mean` is the grey that a contrast needs. Storing levels measures it."""
    given, wanted, total = arguments[1], arguments[3], arguments[4]
    means, spreads = ([real(arguments[n]) for n in range(at, at + 3)] for at in (5, 8))
    channels = [Variable(constant([0] * lanes, I16)) for _ in range(3)]
    grey_sum, grey = Variable(constant(0)), mean.get()
    for start in span(0, total, lanes):
        block = _Block(start, total, lanes)
        for layout in (Layout.PLANES, Layout.PACKED, Layout.LEVELS):
            with when(given.equals(layout)):
                _assign(channels, block.load(source, layout))
        for place in span(11, length, 4):
            step = arguments + place
            for kind in Step:
                with when(step[0].equals(kind)):
                    _assign(channels, _changed([c.get() for c in channels], kind, step, grey))
        pixels = [channel.get() for channel in channels]
        with when(wanted.equals(Layout.FLOATS)):
            for plane, levels in enumerate(pixels):
                floats = (levels.to(I32).to(F32) - means[plane]) / spreads[plane]
                block.store_plane(target.view(F32), plane, floats)
        with when(wanted.equals(Layout.PLANES)):
            for plane, levels in enumerate(pixels):
                block.store_plane(target, plane, rounded(levels).to(I8))
        with when(wanted.equals(Layout.PACKED)):
            red, green, blue = map(rounded, pixels)
            (target.view(I32) + start).store((red | green << 8).to(I32) | blue.to(I32) << 16)
        with when(wanted.equals(Layout.LEVELS)):
            for plane, levels in enumerate(pixels):
                (target.view(I16) + (start * 3 + plane * lanes)).store(levels)
            grey_sum.set(grey_sum.get() + block.sum(_grey(pixels)))
    mean.set((grey_sum.get() / total).to(I16))


def _assign(channels: Sequence[Variable], pixels: Pixels) -> None:
    for channel, levels in zip(channels, pixels, strict=True):
        channel.set(levels)


def _changed(pixels: Pixels, kind: Step, step: Pointer, mean: Value) -> Pixels:
    amounts = [step[n].to(I16) for n in (1, 2, 3)]
    if kind is Step.HUE:
        return _turned(pixels, amounts)
    if kind is Step.FLIP_CHANNELS:
        return pixels[::-1]
    if kind is Step.ADD:
        return [clip(levels + amounts[0], 0, WHITE) for levels in pixels]
    if kind is Step.BRIGHTNESS:
        return [least(scaled(levels, amounts[0]), WHITE) for levels in pixels]
    grey = mean if kind is Step.CONTRAST else _grey(pixels)
    return [blend(levels, grey, amounts[0]) for levels in pixels]


def _grey(pixels: Pixels) -> Value:
    red, green, blue = (
        scaled(levels, constant(round(weight * FACTOR_ONE), I16))
        for levels, weight in zip(pixels, LUMA, strict=True)
    )
    return red + green + blue + 1  # Each product was rounded down.


def _turned(pixels: Pixels, sixths: Sequence[Value]) -> Pixels:
    """The reference's formula times the chroma, which saves the division."""
    red, green, blue = pixels
    low = least(red, least(green, blue))
    chroma = most(red, most(green, blue)) - low
    from_red = green + blue - red - low + chroma
    hue = where(green < blue, 0 - from_red, from_red)
    folds = (abs(abs(hue + scaled(chroma, turn)) - chroma * 3) for turn in sixths)
    return [low + clip(fold - chroma, 0, chroma) for fold in folds]


class _Block:
    """The pixels that fill the registers. A batch has no slack, so its last few take a detour."""

    def __init__(self, start: Value, total: Value, lanes: int) -> None:
        self._start, self._total, self._lanes = start, total, lanes
        self._count = total - start
        self._is_short = self._count < lanes

    def load(self, source: Pointer, layout: Layout) -> Pixels:
        start, lanes = self._start, self._lanes
        if layout is Layout.LEVELS:
            return [(source.view(I16) + (start * 3 + n * lanes)).load(lanes) for n in range(3)]
        if layout is Layout.PLANES:
            return [self._load_plane(source, plane).to(I16) * FINE for plane in range(3)]
        packed = (source.view(I32) + start).load(lanes)
        low, high = packed.to(I16), (packed >> 16).to(I16)
        return [each * FINE for each in (low & 255, low >> 8, high & 255)]

    def store_plane(self, target: Pointer, plane: int, values: Value) -> None:
        place = target + (self._total * plane + self._start)
        can_stream = (place.address & LINE_BYTES - 1).equals(0) & (self._count > self._lanes - 1)
        if not values.is_real and self._lanes < LINE_BYTES:
            can_stream &= 0
        with when(can_stream):
            place.stream(values)
        with when(can_stream.equals(0)):
            spare = Pointer.on_stack(values.element, self._lanes)
            spare.store(values)
            place.copy_from(spare, least(self._count, self._lanes))

    def sum(self, levels: Value) -> Value:
        is_real = constant(range(self._lanes), I16) < least(self._count, self._lanes).to(I16)
        wide = where(is_real, levels, 0).to(I32)
        return intrinsic(f"llvm.vector.reduce.add.v{self._lanes}i32", I32, wide.code).to(I64)

    def _load_plane(self, source: Pointer, plane: int) -> Value:
        place = source + (self._total * plane + self._start)
        address = Variable(place.address)
        with when(self._is_short):
            spare = Pointer.on_stack(I8, self._lanes)
            spare.clear(constant(self._lanes))
            spare.copy_from(place, self._count)
            address.set(spare.address)
        return Pointer.at(address.get()).load(self._lanes)
