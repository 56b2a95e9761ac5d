"""The argument types of image transforms, in the forms that torchvision takes."""

from __future__ import annotations

from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

_PILLOW_CODES = {"0": "nearest", "1": "lanczos", "2": "bilinear", "3": "bicubic"}


def _interpolation(given: Any) -> str:
    """A name, torchvision's `InterpolationMode`, or Pillow's number."""
    name = str(getattr(given, "value", given)).lower()
    return _PILLOW_CODES.get(name, name)


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError(f"a range is [least, most], not {list(ends)}.")
    return ends


def _either_way(given: Any) -> Any:
    return (-given, given) if isinstance(given, Real) else given


def unwrapped(given: Any) -> Any:
    """A list of one number stands for that number."""
    return given[0] if isinstance(given, list | tuple) and len(given) == 1 else given


def _square(given: Any) -> Any:
    return [side] * 2 if isinstance(side := unwrapped(given), Real) else given


Side = Annotated[int, Field(gt=0, le=1 << 13)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_square)]
Borders = Annotated[
    tuple[int, int, int, int],
    BeforeValidator(lambda given: (np.atleast_1d(given).tolist() * 4)[:4]),
]
Positive = Annotated[float, Field(gt=0)]
Range = Annotated[tuple[float, float], AfterValidator(_rising)]
PositiveRange = Annotated[tuple[Positive, Positive], AfterValidator(_rising)]
Degrees = Annotated[Range, BeforeValidator(_either_way)]
Interpolation = Annotated[
    Literal["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos", "area"],
    BeforeValidator(_interpolation),
]
WarpInterpolation = Annotated[Literal["nearest", "bilinear"], BeforeValidator(_interpolation)]
