"""The operations in torch, on whatever device the images are. It needs the `torch` extra.

Samples that take the same kind of operation at the same point of their programs go together.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from roboreel.transforms._backends import filters
from roboreel.transforms._operations import LUMA, Filter, Kind, Program, shape_after

Tensor = Any
Values = Sequence[tuple[Any, ...]]
"""An operation's values, for each sample."""


def run(programs: Sequence[Program], images: Tensor, *, to_float: bool) -> Tensor:
    """`images` [samples, steps, channels, height, width] after each sample's program."""
    white = 255 if images.dtype == torch.uint8 else 1
    shapes = [tuple(images.shape[2:])] * len(programs)
    stacks = {shapes[0]: images.to(torch.float32, copy=True).div_(white)}
    whites = [white] * len(programs)
    for turn in range(max(map(len, programs))):
        groups = defaultdict(list)
        for sample, program in enumerate(programs):
            for kind, values in program[turn : turn + 1]:
                old, new = shapes[sample], shape_after([program[turn]], shapes[sample])
                shapes[sample] = new
                whites[sample] = 1 if kind <= Kind.NORMALIZE else whites[sample]
                if kind is Kind.WARP:
                    values = (*values[:7], *(level / whites[sample] for level in values[7:]))
                way = values[6] if kind in (Kind.RESIZE, Kind.WARP) else values * (kind is Kind.PAD)
                groups[kind, way, old, new, whites[sample]].append((sample, values))
        for (kind, _, old, new, levels), members in groups.items():
            samples, drawn = map(list, zip(*members, strict=True))
            if new not in stacks:
                stacks[new] = stacks[old].new_empty(*images.shape[:2], *new)
            rows = slice(None) if len(samples) == len(programs) else samples
            changed = _OPERATIONS[kind](stacks[old][rows], drawn)
            overshoots = kind is Kind.RESIZE and levels == 255
            stacks[new][rows] = changed.clamp(0, 1) if overshoots else changed
    result = stacks[shapes[0]]
    return result if to_float else (result * white).round().to(images.dtype)


def _columns(images: Tensor, values: Values) -> Tensor:
    """[values, samples, 1, 1, 1, 1], beside the images."""
    return images.new_tensor(values).T[..., None, None, None, None]


def _normalize(images: Tensor, values: Values) -> Tensor:
    mean, std = images.new_tensor(values).reshape(len(values), 2, 1, -1, 1, 1).unbind(1)
    return (images - mean) / std


def _blend(images: Tensor, other: Tensor, values: Values) -> Tensor:
    return torch.lerp(other, images, _columns(images, values)[0]).clamp(0, 1)


def _grey(images: Tensor) -> Tensor:
    return (images * images.new_tensor(LUMA)[:, None, None]).sum(2, keepdim=True)


def _hue(images: Tensor, values: Values) -> Tensor:
    (red, green, blue), low = images.split(1, 2), images.amin(2, keepdim=True)
    chroma = images.amax(2, keepdim=True) - low
    hue = ((green + blue - red - low + chroma) / (chroma + 1e-12)).copysign(green - blue)
    centres = images.new_tensor([0, 2, 4])[:, None, None]
    turned = hue + (6 * _columns(images, values)[0] - centres + 3) % 6 - 3
    return low + chroma * ((turned.abs() - 3).abs() - 1).clamp(0, 1)


def _sharpness(images: Tensor, values: Values) -> Tensor:
    if min(images.shape[-2:]) < 3:
        return images
    inner, sharpened = images[..., 1:-1, 1:-1], images.clone()
    total = functional.avg_pool2d(images.flatten(0, 1), 3, 1, divisor_override=1).view_as(inner)
    sharpened[..., 1:-1, 1:-1] = _blend(inner, (total + 4 * inner) / 13, values)
    return sharpened


def _picked(images: Tensor, rows: Sequence[Any], columns: Sequence[Any]) -> Tensor:
    """Each sample's own rows and columns."""
    down, across = (torch.from_numpy(np.stack(each)).to(images.device) for each in (rows, columns))
    images = images.take_along_dim(down[:, None, None, :, None], 3)
    return images.take_along_dim(across[:, None, None, None, :], 4)


def _crop(images: Tensor, values: Values) -> Tensor:
    return _picked(images, *([v[n] + np.arange(v[n + 2]) for v in values] for n in (0, 1)))


_matrix = functools.lru_cache(256)(filters.matrix)


def _resize(images: Tensor, values: Values) -> Tensor:
    if (kind := values[0][6]) < Filter.LINEAR:
        picks = ([v[n] + filters.nearest(kind, v[n + 2], v[n + 4]) for v in values] for n in (0, 1))
        return _picked(images, *picks)

    def weights(axis: int) -> Tensor:
        dense = np.zeros((len(values), 1, 1, values[0][axis + 4], images.shape[axis + 3]), "f")
        for own, (start, old, new) in zip(dense, (v[axis:6:2] for v in values), strict=True):
            own[..., start : start + old] = _matrix(kind, old, new)
        return torch.from_numpy(dense).to(images.device)

    return weights(0) @ images @ weights(1).mT


def _warp(images: Tensor, values: Values) -> Tensor:
    (a, b, c, d, e, f), (height, width) = _columns(images, values)[:6, :, 0, 0], images.shape[-2:]
    rows, columns = (torch.arange(side, device=images.device) for side in (height, width))
    x, y = a * columns + b * rows[:, None] + c, d * columns + e * rows[:, None] + f
    is_nearest = values[0][6] is Filter.NEAREST
    x, y = (x.round(), y.round()) if is_nearest else (x, y)
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1)
    mode = "nearest" if is_nearest else "bilinear"
    pixels = functional.grid_sample(images.flatten(1, 2), grid, mode, align_corners=False)
    inside = torch.minimum(x + 1, width - x).clamp(0, 1) * torch.minimum(y + 1, height - y).clamp(
        0, 1
    )
    fill = images.new_tensor([v[7 : 7 + images.shape[2]] for v in values])[:, None, :, None, None]
    return (pixels.view_as(images) - fill) * inside[:, None, None] + fill


_OPERATIONS: dict[Kind, Callable[[Tensor, Values], Tensor]] = {
    Kind.TO_FLOAT: lambda images, _: images,
    Kind.NORMALIZE: _normalize,
    Kind.BRIGHTNESS: lambda images, values: _blend(images, images.new_zeros(1), values),
    Kind.CONTRAST: lambda images, values: _blend(
        images, _grey(images).mean((3, 4), keepdim=True), values
    ),
    Kind.SATURATION: lambda images, values: _blend(images, _grey(images), values),
    Kind.HUE: _hue,
    Kind.ADD: lambda images, values: (images + _columns(images, values)[0]).clamp(0, 1),
    Kind.FLIP_CHANNELS: lambda images, _: images.flip(2),
    Kind.BLANK: lambda images, _: torch.zeros_like(images),
    Kind.CROP: _crop,
    Kind.RESIZE: _resize,
    Kind.PAD: lambda images, values: functional.pad(images, values[0][::2] + values[0][1::2]),
    Kind.WARP: _warp,
    Kind.SHARPNESS: _sharpness,
}
