"""Action filters. They drop nothing: they say which dimensions of a chunk are in use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from pydantic import Field

from roboreel._core.arrays import Array
from roboreel.transforms._base import Parts, Transform


class ActionFilter(Transform):
    """Every dimension is in use. The inverse zeroes those that the mask says are not."""

    def __call__(self, parts: Parts) -> Parts:
        return replace(
            parts, mask={key: self.in_use(key, part) for key, part in parts.action.items()}
        )

    def inverse(self, parts: Parts) -> Parts:
        return parts.changed(
            "action", parts.mask, lambda key, part: np.where(parts.mask[key][..., None, :], part, 0)
        )

    def in_use(self, key: str, actions: Array) -> Array:
        """Which dimensions of one part are in use, as booleans [..., width]. Override it.

        Args:
            key: The part's name.
            actions: Its chunk, [..., steps, width].
        """
        return np.ones((*actions.shape[:-2], actions.shape[-1]), bool)


class MovingActions(ActionFilter):
    """A dimension is in use if it moves by its threshold in the first half of the chunk.

    A part's kind is told from its name, and one with "hand" in it is always in use. With a
    threshold of None, every dimension is in use.

    Args:
        joint_threshold: For parts of no other kind, the distance from the chunk's first action.
        gripper_threshold: For those with "gripper" in their name.
        velocity_threshold: For those with "torso" or "chassis", the distance from 0.
        eef_threshold: For those with "eef" or "ee_pose".
        dim_thresholds: By part, one threshold or one for each dimension, in place of its kind's.
    """

    joint_threshold: float | None = None
    gripper_threshold: float | None = None
    velocity_threshold: float | None = None
    eef_threshold: float | None = 1e-3
    dim_thresholds: Mapping[str, float | list[float]] | None = Field(default=None)

    def __call__(self, parts: Parts) -> Parts:
        if parts.action and self.dim_thresholds:
            for key in self.dim_thresholds:
                parts.get("action", key)
        return super().__call__(parts)

    def in_use(self, key: str, actions: Array) -> Array:
        if "hand" in key:
            return super().in_use(key, actions)
        is_velocity = "torso" in key or "chassis" in key
        half = actions[..., : actions.shape[-2] // 2, :]
        motion = np.abs(half if is_velocity else half - actions[..., :1, :])
        return np.asarray(
            (motion >= np.asarray(self._threshold(key, is_velocity) or 0, motion.dtype)).any(
                axis=-2
            )
        )

    def _threshold(self, key: str, is_velocity: bool) -> float | list[float] | None:
        if self.dim_thresholds and key in self.dim_thresholds:
            return self.dim_thresholds[key]
        if "gripper" in key:
            return self.gripper_threshold
        if "eef" in key or "ee_pose" in key:
            return self.eef_threshold
        return self.velocity_threshold if is_velocity else self.joint_threshold
