"""Actions relative to the last observed state, and poses in another form of rotation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError, located
from roboreel._core.notices import warn
from roboreel._core.rotations import (
    WIDTHS,
    Frame,
    Layout,
    Order,
    Rotation,
    absolute_pose,
    convert_rotation,
    relative_pose,
)
from roboreel.transforms._base import KINDS, Kind, Parts, Transform
from roboreel.transforms._names import state_places

_Against = Callable[[Array, Array], Array]


def _against_state(
    parts: Parts, keys: list[str], change: _Against, dimensions: list[int] | None = None
) -> Parts:
    """Each action part changed by the same part's last observed state, [..., 1, width]."""

    def one(key: str, action: Array) -> Array:
        base = parts.get("state", key)[..., -1:, :]
        if base.shape[-1] != (width := action.shape[-1]):
            raise UsageError(
                f"part {key!r} has {width} values as action, but {base.shape[-1]} as state."
            )
        with located(f"part {key!r}"):
            base = base[..., _in_action_order(parts, key, width, dimensions)]
            return change(action, base).astype(np.result_type(action, np.float32), copy=False)

    return parts.changed("action", keys, one)


def _in_action_order(
    parts: Parts, key: str, width: int, dimensions: list[int] | None
) -> slice | list[int]:
    """Where a state part has the values of the action part, if their names say so."""
    action, state = (list(parts.names.get(kind, {}).get(key, ())) for kind in KINDS)
    if action == state or not len({*action}) == len({*state}) == len(state) == width:
        return slice(None)
    wanted = range(width) if dimensions is None else [each % width for each in dimensions]
    try:
        places = state_places(action, state, wanted, "")
    except UsageError as error:
        warn(f"Part {key!r}: {error}They are paired by position.")
        return slice(None)
    return [places.get(place, place) for place in range(width)]


class RelativeJoints(Transform):
    """Each action minus the last observed state, whose values are found by name.

    Args:
        keys: The action parts to change. Each needs a state part of its name and width.

    Examples:
        >>> chunk, state = np.array([[1.5], [2.0]]), np.array([[1.0]])
        >>> parts = T.Parts(action={"arm": chunk}, state={"arm": state})
        >>> T.RelativeJoints(keys=["arm"])(parts).action["arm"].tolist()
        [[0.5], [1.0]]
    """

    keys: list[str]

    def __call__(self, parts: Parts) -> Parts:
        return _against_state(parts, self.keys, np.subtract)

    def inverse(self, parts: Parts) -> Parts:
        return _against_state(parts, self.keys, np.add)


class PartlyRelative(Transform):
    """`RelativeJoints` on some dimensions of one part.

    Args:
        key: The action part. It needs a state part of its name and width.
        relative_dims: The numbers of the dimensions to change. The others stay absolute.
    """

    key: str
    relative_dims: list[int]

    def __call__(self, parts: Parts) -> Parts:
        return self._changed(parts, np.subtract)

    def inverse(self, parts: Parts) -> Parts:
        return self._changed(parts, np.add)

    def _changed(self, parts: Parts, change: _Against) -> Parts:
        return _against_state(
            parts,
            [self.key],
            lambda action, base: change(action, self._chosen(base)),
            self.relative_dims,
        )

    def _chosen(self, base: Array) -> Array:
        width, chosen = base.shape[-1], np.zeros_like(base)
        if any(not -width <= dimension < width for dimension in self.relative_dims):
            raise UsageError(
                f"it has {width} values, so relative_dims cannot be {self.relative_dims}."
            )
        chosen[..., self.relative_dims] = base[..., self.relative_dims]
        return chosen


class DeltaActions(Transform):
    """Each action minus the one before, and the first minus the state. Angles are not wrapped.

    Args:
        keys: The action parts to change. Each needs a state part of its name and width.
    """

    keys: list[str]

    def __call__(self, parts: Parts) -> Parts:
        return _against_state(
            parts, self.keys, lambda action, base: np.diff(action, axis=-2, prepend=base)
        )

    def inverse(self, parts: Parts) -> Parts:
        return _against_state(
            parts, self.keys, lambda action, base: base + action.cumsum(axis=-2, dtype=np.float64)
        )


class _OnPoses(Transform):
    """A pose is a position and then a rotation."""

    input_rotation_type: Rotation = "quaternion"
    quaternion_order: Order = "xyzw"
    euler_convention: str = "XYZ"
    layout_6d: Layout = "rows"
    layout_9d: Layout = "columns"

    def _converted(self, pose: Array, source: Rotation, target: Rotation) -> Array:
        if pose.shape[-1] - WIDTHS[source] not in (0, 3):
            raise UsageError(
                f"a pose with a {source} has {3 + WIDTHS[source]} values, but this has"
                f" {pose.shape[-1]}."
            )
        if source == target:
            return pose
        conventions: dict[str, Any] = self.model_dump(
            include={"quaternion_order", "euler_convention", "layout_6d", "layout_9d"}
        )
        turn = convert_rotation(pose[..., -WIDTHS[source] :], source, target, **conventions)
        return np.concatenate([pose[..., : -WIDTHS[source]], turn], axis=-1)


class RelativePoses(_OnPoses):
    """Each action as seen from the last observed pose. A pose is a position and then a rotation.

    Args:
        input_rotation_type: The form of the rotations, which the result keeps: "quaternion",
            "euler", "rotation_6d" or "rotation_9d".
        quaternion_order: "xyzw" or "wxyz".
        euler_convention: The axes of Euler angles, as `convert_rotation` takes them.
        layout_6d: Whether 6D is the matrix's first two "rows" or "columns".
        layout_9d: Whether 9D is the matrix by "rows" or by "columns".
        keys: The action parts to change. Each needs a state part of its name and width.
        frame: "local" for the axes of the observed pose, or "world".
        fast_forward: Whether a quaternion keeps the sign that the product gives it. If not, w >= 0.
    """

    keys: list[str]
    frame: Frame = "local"
    fast_forward: bool = True

    def __call__(self, parts: Parts) -> Parts:
        return _against_state(
            parts, self.keys, lambda action, base: self._moved(relative_pose, action, base)
        )

    def inverse(self, parts: Parts) -> Parts:
        return _against_state(
            parts, self.keys, lambda action, base: self._moved(absolute_pose, action, base)
        )

    def _moved(self, move: Callable[..., Array], action: Array, base: Array) -> Array:
        form = self.input_rotation_type
        poses = (self._converted(each, form, "quaternion") for each in (action, base))
        moved = move(*poses, frame=self.frame, quaternion_order=self.quaternion_order)
        if not self.fast_forward:
            moved[..., 3:] *= np.where(
                moved[..., 3 + self.quaternion_order.index("w"), None] < 0, -1, 1
            )
        return self._converted(moved, "quaternion", form)


class PoseRotation(_OnPoses):
    """Poses, or bare rotations, in another form of rotation.

    Args:
        input_rotation_type: The recorded form: "quaternion", "euler", "rotation_6d" or
            "rotation_9d".
        quaternion_order: "xyzw" or "wxyz".
        euler_convention: The axes of Euler angles, as `convert_rotation` takes them.
        layout_6d: Whether 6D is the matrix's first two "rows" or "columns".
        layout_9d: Whether 9D is the matrix by "rows" or by "columns".
        rotation_type: The form to give, which is one of the same four.
        category_keys: The parts to change, such as `{"action": ["eef"], "state": ["eef"]}`.
    """

    rotation_type: Rotation
    category_keys: dict[Literal["action", "state"], list[str]]

    def __call__(self, parts: Parts) -> Parts:
        return self._apply(parts, self.input_rotation_type, self.rotation_type)

    def inverse(self, parts: Parts) -> Parts:
        return self._apply(parts, self.rotation_type, self.input_rotation_type)

    def _apply(self, parts: Parts, source: Rotation, target: Rotation) -> Parts:
        def convert(key: str, pose: Array) -> Array:
            with located(f"part {key!r}"):
                converted = self._converted(pose, source, target)
            return converted.astype(np.result_type(pose, np.float32), copy=False)

        def flags(mask: Array) -> Array:
            turns = mask[..., -WIDTHS[source] :].any(axis=-1, keepdims=True)
            return np.concatenate(
                [mask[..., : -WIDTHS[source]], turns.repeat(WIDTHS[target], axis=-1)], axis=-1
            )

        kind: Kind
        for kind, keys in self.category_keys.items():
            parts = parts.changed(kind, keys, convert)
        turned = self.category_keys.get("action", []) if source != target else []
        return replace(
            parts,
            mask={key: flags(mask) if key in turned else mask for key, mask in parts.mask.items()},
        )
