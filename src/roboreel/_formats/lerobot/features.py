"""Features as info.json declares them, in all their spellings."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._core.feature import CAMERA_DTYPES, PADDED, TEXT_DTYPES, Feature
from roboreel._media.depth import UNITS, DepthCoding
from roboreel._storage.documents import to_number, to_whole

_NUMBERS = {"bool", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_ALIASES = {
    "float": "float32",
    "double": "float64",
    "int": "int64",
    "boolean": "bool",
    "str": "string",
    "large_string": "string",
}
_CHANNEL_NAMES = ("channel", "channels", "rgb", "c")
_DEPTH_FLAGS = ("is_depth_map", "video.is_depth_map")
_CODING_KEYS = {"near": "video.depth_min", "far": "video.depth_max", "shift": "video.shift"}


def parse_feature(key: str, declared: Any) -> Feature:
    """A camera's `unit` is the stored one, and its shape is put channels-last."""
    if not isinstance(declared, Mapping) or not isinstance(declared.get("dtype"), str):
        raise DataError(
            f'{key} needs a "dtype", but is declared as {declared!r:.80}.', "bad-metadata"
        )
    dtype = _ALIASES.get(declared["dtype"], declared["dtype"])
    if dtype not in {*_NUMBERS, *CAMERA_DTYPES, *TEXT_DTYPES}:
        raise DataError(f"{key} has the unknown dtype {dtype!r}.", "bad-metadata")
    shape = _parse_shape(key, declared.get("shape"))
    names = declared.get("names")
    if dtype not in CAMERA_DTYPES:
        is_padded = isinstance(own := declared.get("info"), Mapping) and own.get(PADDED) is True
        return Feature(dtype, shape, names, info={PADDED: True} if is_padded else {})

    info: dict[str, Any] = {}
    for section in ("video_info", "info"):
        if isinstance(declared.get(section), Mapping):
            info.update(declared[section])
    is_depth = any(
        place.get(flag) in (True, "true") for flag in _DEPTH_FLAGS for place in (info, declared)
    )
    unit = (info.get("depth_unit") or "mm") if is_depth else None
    if is_depth and unit not in UNITS:
        raise DataError(f'{key} has depth_unit {unit!r}; expected "mm" or "m".', "bad-metadata")
    shape = _channels_last(key, shape, names)
    return Feature(dtype, shape, ["height", "width", "channels"], unit, info)


def declare(feature: Feature) -> dict[str, Any]:
    """The feature's entry in info.json."""
    entry = {"dtype": feature.dtype, "shape": list(feature.shape), "names": feature.names}
    return entry | {"info": dict(feature.info)} if feature.info else entry


def depth_flags(feature: Feature) -> dict[str, Any]:
    """What a camera's `info` must say for it to be read as depth. Nothing for colour."""
    return {"is_depth_map": True, "depth_unit": feature.unit} if feature.unit else {}


def depth_coding(key: str, feature: Feature) -> DepthCoding:
    stated = {
        field: to_number(feature.info[name], f"{name} of {key}")
        for field, name in _CODING_KEYS.items()
        if feature.info.get(name) is not None
    }
    logarithmic = feature.info.get("video.use_log", True) not in (False, "false")
    coding = DepthCoding(**stated, logarithmic=logarithmic)
    if not coding.near < coding.far or (logarithmic and not coding.near + coding.shift > 0):
        raise DataError(f"{key} has an impossible depth range: {coding}.", "bad-metadata")
    return coding


def declare_depth(coding: DepthCoding) -> dict[str, Any]:
    values = dataclasses.asdict(coding)
    return {name: values[field] for field, name in _CODING_KEYS.items()} | {
        "video.use_log": coding.logarithmic
    }


def _parse_shape(key: str, declared: Any) -> tuple[int, ...]:
    sides = (
        declared if isinstance(declared, list | tuple) else [1 if declared is None else declared]
    )
    limits.enforce(f"The rank of {key}", len(sides), 16)
    shape = tuple(to_whole(side, f"Each side of the shape of {key}") for side in sides) or (1,)
    limits.enforce(
        f"The size of {key}", math.prod(max(1, side) for side in shape), limits.FEATURE_VALUES * 4
    )
    return shape


def _channels_last(key: str, shape: tuple[int, ...], names: Any) -> tuple[int, ...]:
    if len(shape) == 2:
        return (*shape, 1)
    if len(shape) != 3:
        raise DataError(
            f"{key} is a camera, so its shape should be [height, width, channels], "
            f"but is {list(shape)}.",
            "bad-metadata",
        )
    first_fits, last_fits = shape[0] in (1, 3, 4), shape[2] in (1, 3, 4)
    named_first = isinstance(names, list) and bool(names) and names[0] in _CHANNEL_NAMES
    return (*shape[1:], shape[0]) if first_fits and (named_first or not last_fits) else shape
