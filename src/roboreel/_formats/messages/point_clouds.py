"""The points in a point cloud message."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError

_ROS_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))
_FOXGLOVE_TYPES = dict(enumerate(("u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"), 1))


def points(cloud: Mapping[str, Any]) -> Array:
    """The value of a PointCloud2 or foxglove.PointCloud message as a structured array."""
    try:
        order = ">" if cloud.get("is_bigendian") else "<"
        stride = cloud.get("point_step") or cloud["point_stride"]
        data = cloud["data"]
        fields = {
            field["name"]: (_type(field, order), field["offset"]) for field in cloud["fields"]
        }
        formats, offsets = zip(*fields.values(), strict=True)
        dtype = np.dtype(
            {"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": stride}
        )
        if not (cloud.get("row_step") and cloud.get("width") and cloud.get("height")):
            return np.frombuffer(data, dtype)
        rows: Array = np.ndarray(
            (cloud["height"], cloud["width"]), dtype, data, 0, (cloud["row_step"], stride)
        )
        return rows.reshape(-1)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DataError(
            f"This is not a point cloud whose fields describe its data ({error!r}).", "bad-message"
        ) from error


def _type(field: Mapping[str, Any], order: str) -> Any:
    name = _ROS_TYPES[field["datatype"]] if "datatype" in field else _FOXGLOVE_TYPES[field["type"]]
    return (order + name, (field["count"],)) if field.get("count", 1) > 1 else order + name
