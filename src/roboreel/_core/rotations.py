"""Rotations and poses, over any leading axes. SciPy does this too, but is a heavy dependency."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from roboreel._core.arguments import require_choice
from roboreel._core.arrays import Array
from roboreel._core.errors import DataError, UsageError

Rotation = Literal["quaternion", "euler", "rotation_6d", "rotation_9d"]
Order = Literal["xyzw", "wxyz"]
Layout = Literal["rows", "columns"]
Frame = Literal["local", "world"]

WIDTHS = {"quaternion": 4, "euler": 3, "rotation_6d": 6, "rotation_9d": 9}
_TINY = 1e-9


def convert_rotation(
    values: ArrayLike,
    source: Rotation,
    target: Rotation,
    *,
    quaternion_order: Order = "xyzw",
    euler_convention: str = "XYZ",
    layout_6d: Layout = "rows",
    layout_9d: Layout = "columns",
) -> Array:
    """Rotations in another form. Quaternions come out with w >= 0.

    Args:
        values: [..., width], where a width is 4, 3, 6 or 9. Angles are in radians.
        source: Their form: "quaternion", "euler", "rotation_6d" or "rotation_9d".
        target: The form to give, which is one of the same four.
        quaternion_order: "xyzw" or "wxyz".
        euler_convention: Three distinct axes. In capitals they move with the body, so that "XYZ" is
            Rx·Ry·Rz; in lower case they stay fixed, so that "xyz" is ROS's roll, pitch, yaw.
        layout_6d: Whether 6D is the matrix's first two rows or first two columns.
        layout_9d: Whether 9D is the matrix row by row or column by column.

    Raises:
        DataError: A quaternion or a matrix is zero, which is no rotation.

    Examples:
        >>> T.convert_rotation([0, 0, np.pi / 2], "euler", "quaternion").round(3).tolist()
        [0.0, 0.0, 0.707, 0.707]
    """
    for name, form in (("source", source), ("target", target)):
        require_choice(name, form, WIDTHS)
    for name, layout in (("layout_6d", layout_6d), ("layout_9d", layout_9d)):
        require_choice(name, layout, ("rows", "columns"))
    values = _with_width(values, WIDTHS[source], source)
    layouts = {"rotation_6d": layout_6d, "rotation_9d": layout_9d}
    if source == "quaternion":
        matrix = _quaternion_to_matrix(_to_xyzw(values, quaternion_order))
    elif source == "euler":
        matrix = _euler_to_matrix(values, euler_convention)
    else:
        matrix = _laid_out(
            _orthonormal(values) if source == "rotation_6d" else _nearest_rotation(values),
            layouts[source],
        )
    if target == "quaternion":
        return _from_xyzw(_matrix_to_quaternion(matrix), quaternion_order)
    if target == "euler":
        return _matrix_to_euler(matrix, euler_convention)
    return _laid_out(matrix, layouts[target]).reshape(*matrix.shape[:-2], 9)[..., : WIDTHS[target]]


def relative_pose(
    pose: ArrayLike, base: ArrayLike, *, frame: Frame = "local", quaternion_order: Order = "xyzw"
) -> Array:
    """Poses [..., 7], a position and a quaternion, as seen from `base`. No sign is changed.

    In the "local" frame that is Rᵀ(p - p₀) and q₀⁻¹ ⊗ q; in the "world" frame, p - p₀ and q ⊗ q₀⁻¹.

    Args:
        pose: The poses p and q, [..., 7].
        base: The pose p₀ and q₀ to see them from. It is broadcast against them.
        frame: "local" for the axes of `base`, or "world".
        quaternion_order: "xyzw" or "wxyz".

    Examples:
        >>> T.relative_pose([3, 2, 1, 0, 0, 0, 1], base=[1, 1, 1, 0, 0, 0, 1])[:3].tolist()
        [2.0, 1.0, 0.0]
    """
    (position, turn), (origin, heading) = (
        _split(each, quaternion_order, frame) for each in (pose, base)
    )
    back, shift = heading * [-1, -1, -1, 1], position - origin
    if frame == "local":
        return _joined(_rotated(back, shift), _multiply(back, turn), quaternion_order)
    return _joined(shift, _multiply(turn, back), quaternion_order)


def absolute_pose(
    pose: ArrayLike, base: ArrayLike, *, frame: Frame = "local", quaternion_order: Order = "xyzw"
) -> Array:
    """The inverse of `relative_pose`.

    Args:
        pose: Relative poses, [..., 7].
        base: The pose that they were seen from.
        frame: "local" or "world", as it was given to `relative_pose`.
        quaternion_order: "xyzw" or "wxyz".
    """
    (shift, turn), (origin, heading) = (
        _split(each, quaternion_order, frame) for each in (pose, base)
    )
    if frame == "local":
        return _joined(
            origin + _rotated(heading, shift), _multiply(heading, turn), quaternion_order
        )
    return _joined(origin + shift, _multiply(turn, heading), quaternion_order)


def _with_width(values: ArrayLike, width: int, what: str) -> Array:
    array = np.asarray(values, np.float64)
    if array.shape[-1:] != (width,):
        raise UsageError(f"a {what} has {width} values, but these have shape {list(array.shape)}.")
    return array


def _split(pose: ArrayLike, order: Order, frame: Frame) -> tuple[Array, Array]:
    require_choice("frame", frame, ("local", "world"))
    values = _with_width(pose, 7, "pose with a quaternion")
    return values[..., :3], _unit(_to_xyzw(values[..., 3:], order), "quaternion")


def _joined(position: Array, quaternion: Array, order: Order) -> Array:
    return np.concatenate([position, _from_xyzw(quaternion, order)], axis=-1)


def _to_xyzw(quaternion: Array, order: Order) -> Array:
    require_choice("quaternion_order", order, ("xyzw", "wxyz"))
    return quaternion if order == "xyzw" else np.roll(quaternion, -1, axis=-1)


def _from_xyzw(quaternion: Array, order: Order) -> Array:
    require_choice("quaternion_order", order, ("xyzw", "wxyz"))
    return quaternion if order == "xyzw" else np.roll(quaternion, 1, axis=-1)


def _unit(vectors: Array, what: str) -> Array:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    if (lengths < _TINY).any():
        raise DataError(f"a {what} is zero, which is no rotation.", "zero-rotation")
    return np.asarray(vectors / lengths)


def _multiply(first: Array, second: Array) -> Array:
    (u, a), (v, b) = ((q[..., :3], q[..., 3:]) for q in (first, second))
    return np.concatenate(
        [a * v + b * u + np.cross(u, v), a * b - (u * v).sum(axis=-1, keepdims=True)], axis=-1
    )


def _rotated(quaternion: Array, vector: Array) -> Array:
    axis, w = quaternion[..., :3], quaternion[..., 3:]
    return np.asarray(vector + 2 * np.cross(axis, np.cross(axis, vector) + w * vector))


def _stacked(rows: list[list[Array]]) -> Array:
    return np.stack([np.stack(row, axis=-1) for row in rows], axis=-2)


def _quaternion_to_matrix(quaternion: Array) -> Array:
    x, y, z, w = np.moveaxis(_unit(quaternion, "quaternion"), -1, 0)
    return _stacked(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
    )


def _matrix_to_quaternion(matrix: Array) -> Array:
    """Each row below is the quaternion times four times one of its values; the largest is sound."""
    (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(matrix, (-2, -1), (0, 1))
    scaled = _stacked(
        [
            [1 + a - e - i, b + d, c + g, h - f],
            [b + d, 1 - a + e - i, f + h, c - g],
            [c + g, f + h, 1 - a - e + i, d - b],
            [h - f, c - g, d - b, 1 + a + e + i],
        ]
    )
    best = scaled.diagonal(axis1=-2, axis2=-1).argmax(axis=-1)[..., None, None]
    quaternion = _unit(np.take_along_axis(scaled, best, axis=-2)[..., 0, :], "quaternion")
    return np.where(quaternion[..., 3:] < 0, -quaternion, quaternion)


def _axes(convention: str) -> list[int]:
    """The axes in the order of the matrix product."""
    if sorted(convention) not in (list("XYZ"), list("xyz")):
        raise UsageError(
            'euler_convention must be three distinct axes, such as "XYZ" or "zyx", not'
            f" {convention!r}."
        )
    axes = ["xyz".index(axis) for axis in convention.lower()]
    return axes if convention.isupper() else axes[::-1]


def _euler_to_matrix(angles: Array, convention: str) -> Array:
    halves = (angles if convention.isupper() else angles[..., ::-1])[..., None] / 2
    turns = np.sin(halves) * np.eye(4)[_axes(convention)] + np.cos(halves) * np.eye(4)[3]
    return _quaternion_to_matrix(
        _multiply(_multiply(turns[..., 0, :], turns[..., 1, :]), turns[..., 2, :])
    )


def _matrix_to_euler(matrix: Array, convention: str) -> Array:
    i, j, k = _axes(convention)
    sign = 1 if (j - i) % 3 == 1 else -1
    m = np.moveaxis(matrix, (-2, -1), (0, 1))
    cosine = np.hypot(m[i, i], m[i, j])
    is_locked = cosine < 1e-7  # Then only a sum of the outer angles is known; the last is made 0.
    first = np.where(
        is_locked, np.arctan2(sign * m[k, j], m[j, j]), np.arctan2(-sign * m[j, k], m[k, k])
    )
    last = np.where(is_locked, 0, np.arctan2(-sign * m[i, j], m[i, i]))
    angles = np.stack([first, np.arctan2(sign * m[i, k], cosine), last], axis=-1)
    return angles if convention.isupper() else angles[..., ::-1]


def _orthonormal(values: Array) -> Array:
    """Gram-Schmidt on two rows."""
    first, second = _unit(values[..., :3], "6D rotation"), values[..., 3:]
    second = _unit(second - (first * second).sum(axis=-1, keepdims=True) * first, "6D rotation")
    return np.stack([first, second, np.cross(first, second)], axis=-2)


def _nearest_rotation(values: Array) -> Array:
    is_finite = np.expand_dims(np.isfinite(values).all(axis=-1), (-2, -1))
    left, _, right = np.linalg.svd(
        np.where(is_finite, _unit(values, "9D rotation").reshape(*values.shape[:-1], 3, 3), 0)
    )
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return np.where(is_finite, left @ right, np.nan)


def _laid_out(matrix: Array, layout: Layout) -> Array:
    return matrix if layout == "rows" else matrix.swapaxes(-1, -2)
