"""Depth in physical units, and LeRobot's 12-bit coding of it in video."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import av
import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError

UNITS = ("mm", "m")
_TOP_CODE = 4095


def convert_depth(depth: Array, unit: str, to: str) -> Array:
    """Depth as float32 in another unit.

    Args:
        depth: Distances of any shape.
        unit: Theirs, "mm" or "m".
        to: The one to give, "mm" or "m".
    """
    values = depth.astype(np.float32, copy=False)
    if unit == to:
        return values
    return values * np.float32(1000) if to == "mm" else values / np.float32(1000)


def zero_invalid(depth: Array) -> Array:
    """ROS marks float depth that was not measured as NaN or infinite, and other depth as 0."""
    if depth.dtype.kind != "f" or (is_valid := np.isfinite(depth)).all():
        return depth
    return np.where(is_valid, depth, depth.dtype.type(0))


def natural_unit(depth: Array) -> str:
    """The unit of depth that states none: by ROS's convention, and LeRobot's."""
    return "m" if depth.dtype.kind == "f" else "mm"


@dataclass(frozen=True)
class DepthCoding:
    """Codes spread evenly over f(near)..f(far), where f(d) is ln(d + shift) or d. In metres."""

    near: float = 0.01
    far: float = 10.0
    shift: float = 3.5
    logarithmic: bool = True

    def encode(self, metres: Array) -> Array:
        metres = np.clip(np.nan_to_num(metres), self.near, self.far)
        low, high = self._ends()
        spread = np.log(metres + self.shift) if self.logarithmic else metres
        codes: Array = np.rint((spread - low) * (_TOP_CODE / (high - low))).astype(np.uint16)
        return codes

    def decode(self, image: av.VideoFrame, unit: str) -> Array:
        """Distances [height, width, 1]; millimetres are rounded."""
        if image.format.components[0].bits != 12:
            raise DataError(
                f"depth video must have 12-bit codes, but this is {image.format.name}, whose "
                "scale is unknown. Remove the depth flag in meta/info.json to read it as colour.",
                "picture-format",
            )
        plane = image.planes[0]
        codes = np.frombuffer(memoryview(plane), "<u2").reshape(plane.height, -1)[:, : plane.width]
        distances: Array = _distances(self, unit).take(codes, mode="clip")[..., None]
        return distances

    def _ends(self) -> tuple[float, float]:
        if self.logarithmic:
            return math.log(self.near + self.shift), math.log(self.far + self.shift)
        return self.near, self.far


@functools.lru_cache(maxsize=16)
def _distances(coding: DepthCoding, unit: str) -> Array:
    """The distance of every code, worked out in float32 so that it rounds as LeRobot's does."""
    low, high = coding._ends()
    spread = np.arange(_TOP_CODE + 1, dtype=np.float32) * ((high - low) / _TOP_CODE) + low
    metres = (
        np.exp(spread, dtype=np.float64).astype(np.float32) - coding.shift
        if coding.logarithmic
        else spread
    )
    metres = np.clip(metres, coding.near, coding.far)
    distances: Array = metres if unit == "m" else np.rint(metres * 1000)
    return distances
