"""Depth in the bags of RealSense's own recorder, whose unit is a setting of the camera."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._formats.messages.indexing import index_of
from roboreel._formats.messages.topic import Topic

_DEPTH_TOPIC = re.compile(r"(/device_\d+/sensor_\d+)/Depth_\d+/image/.+")
_MILLIMETRE = 0.001


def in_known_unit(depth: Array, message: Mapping[str, Any], topic: Topic) -> Array:
    """Millimetres stay as they are. Depth in another unit becomes float32 metres."""
    unit = message.get("depth_units") or _stated_unit(topic)
    if not isinstance(unit, float) or not 0 < unit <= 1 or depth.dtype != np.uint16:
        return depth
    return depth if math.isclose(unit, _MILLIMETRE, rel_tol=1e-5) else depth * np.float32(unit)


def _stated_unit(topic: Topic) -> float | None:
    """It is among the sensor's options: as a number in ROS 1 bags, and as text in ROS 2 bags."""
    if (sensor := _DEPTH_TOPIC.fullmatch(topic.name)) is None:
        return None
    names = [f"{sensor[1]}/option/Depth{space}Units/value" for space in " _"]
    channels = index_of(topic.channels[0].file).channels
    if not (found := [each for each in channels if each.topic in names and len(each.sizes)]):
        return None
    option = Topic(found[0].topic, found)
    unit = option.decode(option.first()).get("data")
    try:
        return float(str(unit).replace(",", "."))  # The SDK writes it in the user's locale.
    except ValueError as error:
        raise DataError(
            f"{option.identity} should give the unit of depth in metres, but gives {unit!r:.40}.",
            "bad-message",
        ) from error
