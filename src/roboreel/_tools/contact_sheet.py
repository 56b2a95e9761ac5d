"""Images of any kind, made fit to look at."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._storage.durable import replacing, writing

_CAPTION = 16


def as_rgb(images: Array) -> Array:
    """[count, channels, height, width] as uint8 [count, height, width, 3].

    Values outside 0..1, such as depth or normalised colour, are stretched over their own range.
    """
    images = images if images.shape[1] == 3 else images[:, :1].repeat(3, axis=1)
    if images.dtype != np.uint8:
        values = np.nan_to_num(images.astype(np.float32), posinf=0, neginf=0)
        low, high = min(0.0, float(values.min())), max(1.0, float(values.max()))
        images = np.rint((values - low) * (255 / (high - low))).astype(np.uint8)
    return np.ascontiguousarray(images.transpose(0, 2, 3, 1))


def _grid(draws: Array) -> Array:
    """[draws, ..., channels, height, width] as one image. A draw's history runs downwards."""
    images = as_rgb(draws.reshape(-1, *draws.shape[-3:]))
    tiles = list(images.reshape(len(draws), -1, *images.shape[2:]))
    across = math.ceil(math.sqrt(len(tiles)))
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % across)
    return np.vstack([np.hstack(tiles[n : n + across]) for n in range(0, len(tiles), across)])


def save_sheet(path: Path, cameras: Mapping[str, Sequence[Array]]) -> None:
    """The cameras side by side under their names, each a grid of its draws."""
    if not cameras:
        raise UsageError("The sample has no images to save.")
    columns = {key: _grid(np.stack(draws)) for key, draws in cameras.items()}
    sheet = Image.new(
        "RGB",
        (sum(c.shape[1] for c in columns.values()), _CAPTION + max(map(len, columns.values()))),
        "white",
    )
    left = 0
    for key, column in columns.items():
        sheet.paste(Image.fromarray(column), (left, _CAPTION))
        ImageDraw.Draw(sheet).text(
            (left + 2, 2),
            key.removeprefix("observation.images.").encode("ascii", "replace").decode(),
            "black",
        )
        left += column.shape[1]
    with writing(path), replacing(path) as staged:
        sheet.save(staged, "PNG")
