"""Checking a frame against the declared features, before any of it is written."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from roboreel._core.arrays import Array
from roboreel._core.casting import cast
from roboreel._core.errors import DataError, UsageError, suggest
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._formats.lerobot.writing.arrow import language_column
from roboreel._media.depth import convert_depth, natural_unit

_TASK = Feature("string", (1,))
_ACCEPTED_KINDS = {"f": "fiu", "i": "iu", "u": "iu", "b": "b"}


def check_frame(
    frame: Mapping[str, Any], features: Mapping[str, Feature], unitless: Collection[str]
) -> dict[str, Any]:
    """The frame's values as copies in their stored form, images channels-last.

    The `unitless` depth cameras were declared without a unit. As in LeRobot, their floats are
    metres and their integers millimetres; they are stored in the dataset's unit.
    """
    if not isinstance(frame, Mapping):
        raise UsageError(f"A frame is a dict of the features and a task, not {frame!r:.80}.")
    needed = [key for key in features if key not in STANDARD_FEATURES] + ["task"]
    for key in frame:
        if key in STANDARD_FEATURES and key != "timestamp":
            raise UsageError(
                f"The frame has {key!r}, which the writer numbers itself. Leave it out."
            )
        if key not in needed and key != "timestamp":
            raise UsageError(
                f"The frame has {key!r}, which is not declared. {suggest(str(key), needed)}"
            )
    if missing := [key for key in needed if key not in frame]:
        raise UsageError(f"The frame lacks {', '.join(map(repr, missing))}.")
    row = {key: _check(key, value, features.get(key, _TASK)) for key, value in frame.items()}
    for key in unitless:
        if (unit := features[key].unit) and unit != (given := natural_unit(row[key])):
            row[key] = convert_depth(row[key], given, unit)
    return row


def _check(key: str, value: Any, feature: Feature) -> Any:
    try:
        if feature.is_camera:
            return _image(np.asarray(value), feature)
        if feature.is_numeric:
            return _numbers(np.asarray(value), feature)
        if feature.dtype == "language":
            language_column(key, [value or []])
            return copy.deepcopy(value or [])
        return _text(value, feature)
    except (ValueError, TypeError, AttributeError, DataError, pa.ArrowException) as error:
        raise UsageError(f"{key}: {str(error).rstrip('.')}. The frame was not added.") from error


def _numbers(values: Array, feature: Feature) -> Array:
    if values.shape not in (feature.shape, feature.value_shape):
        raise ValueError(f"expected shape {feature.shape}, found {values.shape}")
    if values.size and values.dtype.kind not in _ACCEPTED_KINDS[np.dtype(feature.dtype).kind]:
        raise ValueError(f"expected {feature.dtype}, found {values.dtype}")
    return cast(values, feature.dtype).reshape(feature.value_shape).copy()


def _text(value: Any, feature: Feature) -> Any:
    cells = np.array(value, object)
    if cells.shape != feature.value_shape or not all(isinstance(cell, str) for cell in cells.flat):
        wanted = f"strings in shape {feature.shape}" if feature.value_shape else "a string"
        raise ValueError(f"expected {wanted}, found {value!r:.80}")
    "".join(cells.flat).encode()
    return cells.tolist()


def _image(image: Array, feature: Feature) -> Array:
    if image.shape == feature.shape[:2] and feature.unit:
        image = image[..., None]
    elif image.shape != feature.shape and image.shape == feature.value_shape:
        image = image.transpose(1, 2, 0)
    if image.shape != feature.shape:
        raise ValueError(
            f"expected shape {feature.shape} or {feature.value_shape}, found {image.shape}"
        )
    if feature.unit is None:
        if image.dtype != np.uint8:
            raise ValueError(f"expected uint8 RGB, found {image.dtype}")
        return image.copy()
    if image.dtype != np.uint16 and image.dtype.kind != "f":
        raise ValueError(f"expected depth as uint16 or float, found {image.dtype}")
    return image.copy() if image.dtype == np.uint16 else image.astype(np.float32, order="C")
