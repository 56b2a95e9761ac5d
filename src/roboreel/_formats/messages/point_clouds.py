"""The points in a point cloud message, and a fixed number drawn from them."""

from __future__ import annotations

import base64
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError, suggest
from roboreel._formats.messages.selectors import Numbers
from roboreel._formats.messages.topic import Topic

AXES = ["x", "y", "z"]

_COLOUR_SHIFTS = {"r": 16, "g": 8, "b": 0}
_ROS_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "?"), 1))
_FOXGLOVE_TYPES = dict(enumerate(("u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"), 1))


def points(cloud: Mapping[str, Any]) -> Array:
    """The points of a point cloud as a structured array, with a field for each of its own.

    Args:
        cloud: The `value` of a PointCloud2 or foxglove.PointCloud message.

    Raises:
        DataError: Its fields do not describe its data.
    """
    try:
        if not len(cloud["data"]) and not len(cloud["fields"]):
            return np.empty(0, [])
        order = ">" if cloud.get("is_bigendian") else "<"
        stride = cloud.get("point_step") or cloud["point_stride"]
        data = base64.b64decode(cloud["data"]) if isinstance(cloud["data"], str) else cloud["data"]
        fields = {
            field["name"]: (_type(field, order), field["offset"]) for field in cloud["fields"]
        }
        formats, offsets = zip(*fields.values(), strict=True)
        dtype = np.dtype(
            {"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": stride}
        )
        return _without_padding(cloud, data, dtype)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(
            f"This is not a point cloud whose fields describe its data ({error!r}).", "bad-message"
        ) from error


def _without_padding(cloud: Mapping[str, Any], data: Any, dtype: np.dtype[Any]) -> Array:
    """Where the points fill the data, `row_step` is not needed, and so may be wrong."""
    height, width, step = (cloud.get(name) or 0 for name in ("height", "width", "row_step"))
    row = width * dtype.itemsize
    if not (height and width and step) or height * row == len(data):
        return np.frombuffer(data, dtype)
    if height > 1 and step < row:
        raise ValueError(f"a row has {row:,} bytes, but row_step is {step:,}")
    rows: Array = np.ndarray((height, width), dtype, data, 0, (step, dtype.itemsize))
    return rows.reshape(-1)


def read_cloud(topic: Topic, message: int, names: Sequence[str]) -> Array:
    """These values of a message's points, as float32, less the points where one is not finite."""
    decoded = topic.decode(message)
    try:
        if not (cloud := points(decoded)).dtype.names:
            return np.empty((0, len(names)), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            columns = [_values(cloud, name).astype(np.float32) for name in names]
    except DataError as error:
        raise error.at(topic.label(message)) from error
    is_finite = np.logical_and.reduce([np.isfinite(column) for column in columns])
    return np.stack(columns, axis=1)[slice(None) if is_finite.all() else is_finite]


class CloudSteps(NamedTuple):
    """An episode's steps, each with its message."""

    topic: Topic
    numbers: Numbers
    stamps: Ints
    messages: Ints

    def draw(self, steps: Ints, seeds: Sequence[Sequence[int]]) -> tuple[Array, Array]:
        names, count = self.numbers.names or AXES, self.numbers.points or 0
        read = functools.lru_cache(1)(lambda message: read_cloud(self.topic, message, names))
        pairs = zip(self.messages[steps].tolist(), seeds, strict=True)
        drawn, is_pad = zip(*(_drawn(read(each), count, seed) for each, seed in pairs), strict=True)
        return np.stack(drawn), np.stack(is_pad)


def _drawn(cloud: Array, count: int, seed: Sequence[int]) -> tuple[Array, Array]:
    """`count` different points, and the pad mask. Too few are repeated, and none are zeros."""
    is_pad = np.arange(count) >= len(cloud)
    if not len(cloud):
        return np.zeros((count, cloud.shape[1]), cloud.dtype), is_pad
    chosen = np.random.default_rng(seed).choice(len(cloud), min(count, len(cloud)), replace=False)
    return cloud[np.resize(chosen, count)], is_pad


def _values(cloud: Array, name: str) -> Array:
    """PCL packs a colour into four bytes, whose r, g and b come out from 0 to 1."""
    known = [each for each in cloud.dtype.names or () if not cloud.dtype[each].shape]
    packed = [each for each in ("rgb", "rgba") if each in known and cloud.dtype[each].itemsize == 4]
    if name in _COLOUR_SHIFTS and name not in known and packed:
        colours = cloud[packed[0]].view(
            np.dtype("u4").newbyteorder(cloud.dtype[packed[0]].byteorder)
        )
        return np.asarray((colours >> _COLOUR_SHIFTS[name] & 255) / 255)
    known = [each for each in known if each not in packed] + [*_COLOUR_SHIFTS] * bool(packed)
    if name not in known:
        raise DataError(f"its points have no {name!r}. {suggest(name, known)}", "missing-name")
    return cloud[name]


def _type(field: Mapping[str, Any], order: str) -> Any:
    name = _ROS_TYPES[field["datatype"]] if "datatype" in field else _FOXGLOVE_TYPES[field["type"]]
    return (order + name, (field["count"],)) if field.get("count", 1) > 1 else order + name
