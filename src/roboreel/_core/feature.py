"""One named stream of a dataset."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

CAMERA_DTYPES = ("video", "image")
TEXT_DTYPES = ("string", "language")
PADDED = "has_pad_mask"
"""In the info of a signal or point cloud, whose `<key>_is_pad` marks the rows that are missing."""


@dataclass(frozen=True)
class Feature:
    """The type of one key of a sample.

    Attributes:
        dtype: A NumPy dtype name, or "string", "language", "image" or "video".
        shape: The shape of one value; (1,) is a scalar. Cameras are (height, width, channels).
        names: The names of the dimensions, in whatever form the dataset gives them.
        unit: "mm" or "m" for a depth camera, else None.
        info: Further details that the dataset states, such as its video settings.
    """

    dtype: str
    shape: tuple[int, ...]
    names: Any = None
    unit: str | None = None
    info: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_camera(self) -> bool:
        """Whether it is an image or video."""
        return self.dtype in CAMERA_DTYPES

    @property
    def is_numeric(self) -> bool:
        """Whether it holds numbers or booleans, and not images or text."""
        return self.dtype not in CAMERA_DTYPES + TEXT_DTYPES

    @property
    def value_shape(self) -> tuple[int, ...]:
        """The shape that a value has in a sample."""
        if self.is_camera:
            return (self.shape[2], *self.shape[:2])
        return () if self.shape == (1,) else self.shape


def pad_key(key: str) -> str:
    return f"{key}_is_pad"


def has_pad_mask(key: str, features: Mapping[str, Feature]) -> bool:
    feature, mask = features[key], features.get(pad_key(key))
    is_marked = mask is not None and mask.dtype == "bool" and mask.shape == feature.shape[:1]
    return is_marked and PADDED in feature.info


def flat_names(names: Any) -> list[str]:
    """Dimension names as one list, from a list, a nested list, a dict of lists or None."""
    if isinstance(names, Mapping):
        is_numbered = all(isinstance(value, int) for value in names.values())
        names = sorted(names, key=names.__getitem__) if is_numbered else list(names.values())
    if isinstance(names, list | tuple):
        return [name for each in names for name in flat_names(each)]
    return [] if names is None else [str(names)]


def value_names(feature: Feature) -> list[str]:
    """The names of a feature's values. Empty unless every value has a name of its own.

    Args:
        feature: Its `names` may be a list, a nested list or a dict of lists.
    """
    names = flat_names(feature.names)
    return names if len(set(names)) == len(names) == math.prod(feature.shape) else []


def describe_dimensions(key: str, chosen: NDArray[np.bool_], names: Any = None) -> str:
    """Some dimensions of a feature, as messages name them: "action[3] (elbow)"."""
    known = flat_names(names)
    labels = [
        f"{key}{place}" + (f" ({known[place[0]]})" if chosen.shape == (len(known),) else "")
        for place in np.argwhere(chosen).tolist()
    ]
    return ", ".join(labels[:6]) + (f" and {len(labels) - 6} more" if len(labels) > 6 else "")


STANDARD_FEATURES: Mapping[str, Feature] = {
    "timestamp": Feature("float32", (1,)),
    "frame_index": Feature("int64", (1,)),
    "episode_index": Feature("int64", (1,)),
    "index": Feature("int64", (1,)),
    "task_index": Feature("int64", (1,)),
}


def is_measurement(key: str) -> bool:
    """Whether a key is something that a policy is given or predicts, unlike a counter or reward."""
    return key not in STANDARD_FEATURES and not key.startswith("next.")


def is_reordered(one: Feature, other: Feature) -> bool:
    """Whether two vectors name the same values in different orders."""
    ours, theirs = flat_names(one.names), flat_names(other.names)
    return one.is_numeric and ours != theirs and sorted(ours) == sorted(theirs)
