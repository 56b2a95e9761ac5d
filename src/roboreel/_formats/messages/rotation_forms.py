"""A pose or a quaternion in the form of rotation that its selector asks for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError, located
from roboreel._core.rotations import WIDTHS, convert_rotation
from roboreel._formats.messages.selectors import Numbers


def form_names(numbers: Numbers, names: Sequence[str]) -> list[str]:
    if numbers.rotation is None:
        return list(names)
    if len(names) not in (4, 7):
        raise UsageError(
            f"rotation is for a quaternion or a pose, but {numbers.selector} has {len(names)}"
            " values. Choose a field with 4 or 7."
        )
    if numbers.rotation == "quaternion":
        return [*names[:-4], *(f"q{axis}" for axis in numbers.quaternion_order)]
    return [*names[:-4], *(f"{numbers.rotation}[{n}]" for n in range(WIDTHS[numbers.rotation]))]


def in_form(numbers: Numbers, names: Sequence[str], values: Array) -> Array:
    """The last four values are the quaternion: xyzw, unless the first of them is named w."""
    if numbers.rotation is None:
        return values
    turn = np.roll(values[:, -4:], -names[-4].endswith("w"), axis=1)
    if numbers.rotation == "quaternion":
        turn = np.roll(turn, numbers.quaternion_order == "wxyz", axis=1)
    else:
        with located(numbers.selector):
            turn = convert_rotation(
                turn,
                "quaternion",
                numbers.rotation,
                euler_convention=numbers.euler_convention,
                layout_6d=numbers.layout_6d,
                layout_9d=numbers.layout_9d,
            )
    return np.concatenate([values[:, :-4], turn], axis=1)
