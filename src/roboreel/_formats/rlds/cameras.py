"""Cameras: encoded images, or tensors that are images. Each frame is read alone, by its offset."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from roboreel._formats.arrays.adjustments import Orientation
from roboreel._formats.arrays.keys import IMAGES, camera_keys
from roboreel._formats.rlds import tensors
from roboreel._formats.rlds.catalog import Catalog
from roboreel._formats.rlds.example import Values
from roboreel._formats.rlds.options import RldsOptions, named
from roboreel._formats.rlds.schema import Field
from roboreel._formats.rlds.shard import Shard
from roboreel._formats.rlds.tensors import Array
from roboreel.formats import Clip, DataError, Feature, convert_depth, decode_image, limits


@dataclass(frozen=True)
class Camera:
    """`unit` is the one that depth is given in, and None for colour."""

    field: Field
    orientation: Orientation
    unit: str | None

    @property
    def is_as_stored(self) -> bool:
        is_colour = self.field.encoding == "image" and self.field.shape[2:] == (3,)
        return is_colour and self.orientation == Orientation()

    def feature(self) -> Feature:
        height, width = self.orientation.size(self.field.shape[0] or 1, self.field.shape[1] or 1)
        shape = height, width, 1 if self.unit else 3
        return Feature("image", shape, ["height", "width", "channels"], self.unit)

    def decode(self, data: bytes) -> Array:
        image = _decode(self.field, data)
        if self.unit:
            image = convert_depth(image, stored_unit(self.field), self.unit)
        return np.ascontiguousarray(self.orientation(image))


class ShardClip(Clip):
    """One camera's frames in all the records of a shard."""

    def __init__(self, dataset: str, shard: Shard, camera: Camera) -> None:
        self.dataset, self.version = dataset, shard.version
        self.name = (
            f"{shard.file.path}:{camera.field.path}:{tuple(camera.orientation)}{camera.unit}"
        )
        self._shard, self._camera, self._field = shard, camera, camera.field

    def group(self, frame: int) -> range:
        return range(frame, frame + 1)

    def prefetch(self, group: range) -> None:
        if self._shard.file.inode is None:
            for frame in group:
                self._shard.prefetch(self._field, frame)

    def encoded(self, frame: int) -> bytes | None:
        return self._shard.image(self._field, frame) if self._camera.is_as_stored else None

    def decode(self, frames: Sequence[int], workspace: Any) -> Iterator[tuple[int, Array]]:
        for frame in frames:
            yield frame, self._camera.decode(self._shard.image(self._field, frame))


def plan_cameras(
    fields: Sequence[Field], catalog: Catalog, options: RldsOptions, depth_unit: str | None
) -> dict[str, Camera]:
    keys = camera_keys(field.name for field in fields)
    chosen = {keys[field.name]: field for field in fields}

    def field_of(name: str) -> Field:
        return chosen.get(IMAGES + name.removeprefix(IMAGES)) or named("images", name, fields)

    if isinstance(options.images, dict):
        renamed = options.images.items()
        chosen = {IMAGES + name.removeprefix(IMAGES): field_of(path) for name, path in renamed}
    elif options.images is not None:
        chosen = {keys[field.name]: field for field in map(field_of, options.images)}
    options.require_cameras(chosen)
    return {
        key: Camera(
            _measured(field, catalog),
            options.orientation(key),
            (depth_unit or stored_unit(field)) if field.is_depth else None,
        )
        for key, field in chosen.items()
    }


def stored_unit(field: Field) -> str:
    """RLDS states none, so this is the convention of ROS and LeRobot."""
    return "m" if field.dtype.startswith("float") else "mm"


def _measured(field: Field, catalog: Catalog) -> Field:
    """With the size of its first image, where features.json leaves that open."""
    if None not in field.shape[:2]:
        return field
    for episode in catalog.first(len(catalog.lengths)):
        shard, record = catalog.find(episode)
        for frame in shard.frames(field, record)[:1]:
            try:
                size = _decode(field, shard.image(field, frame)).shape[:2]
            except DataError:  # It recurs for whoever asks for this frame.
                continue
            return replace(field, shape=size + field.shape[2:])
    return field


def _decode(field: Field, data: bytes) -> Array:
    """[height, width, channels], as stored."""
    if field.encoding == "image":
        if field.dtype == "float32":
            return _floats_of_png(data)
        image = decode_image(data)
        if field.is_depth != (image.shape[2] == 1):
            raise DataError(
                f"expected an image of {field.dtype}, found {image.dtype}.", "undecodable"
            )
        return image
    values = tensors.flat(field, Values(tensors.list_kind(field), data, [(0, len(data))]))
    return tensors.shaped(values, [*field.shape[:2], 1 if field.is_depth else 3])


def _floats_of_png(data: bytes) -> Array:
    """The four bytes of each float are a pixel's four channels."""
    try:
        with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
            count = image.height * image.width
            limits.enforce("The pixel count of an image", count, limits.IMAGE_PIXELS)
            if image.mode != "RGBA":
                raise ValueError(f"expected four channels, found {image.mode}")
            return np.asarray(image).view("<f4")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"a float32 image cannot be decoded ({error}).", "undecodable") from error
