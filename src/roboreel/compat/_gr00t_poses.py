"""End-effector poses as GR00T makes them relative: in the frame of the state's pose."""

from __future__ import annotations

import numpy as np

import roboreel
from roboreel.compat._columns import Array
from roboreel.transforms import convert_rotation, relative_pose

WIDTHS = {"xyz+rotvec": 6, "xyz+rot6d": 9}


def require_pose(name: str, width: int) -> None:
    if width not in WIDTHS.values():
        raise roboreel.UsageError(
            f"action.{name} has {width} values, but GR00T's poses have 6 (xyz+rotvec) or 9"
            " (xyz+rot6d). Convert it, or do not call it a pose."
        )


def with_quaternion(poses: Array) -> Array:
    """[steps, 6 or 9] as [steps, 7]."""
    position, rotation = np.split(poses.astype(np.float64), [3], axis=1)
    if rotation.shape[1] == 6:
        return np.hstack([position, convert_rotation(rotation, "rotation_6d", "quaternion")])
    half = np.linalg.norm(rotation, axis=1, keepdims=True) / 2
    return np.hstack([position, rotation * np.sinc(half / np.pi) / 2, np.cos(half)])


def seen_from(poses: Array, bases: Array, width: int) -> Array:
    """Poses with quaternions, relative to `bases`, in GR00T's form of that width."""
    position, turn = np.split(relative_pose(poses, bases), [3], axis=1)
    if width == WIDTHS["xyz+rot6d"]:
        return np.hstack([position, convert_rotation(turn, "quaternion", "rotation_6d")])
    axis, cosine = np.split(np.where(turn[:, 3:] < 0, -turn, turn), [3], axis=1)
    half = np.arctan2(np.linalg.norm(axis, axis=1, keepdims=True), cosine)
    return np.hstack([position, 2 * axis / np.sinc(half / np.pi)])
