"""Against SciPy."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from roboreel import DataError
from roboreel.transforms import absolute_pose, convert_rotation, relative_pose

TURNS = Rotation.concatenate(
    [Rotation.random(200, 0), Rotation.from_rotvec(np.pi * np.eye(3)), Rotation.identity(1)]
)
CONVENTIONS = [
    "".join(axes) for letters in ("XYZ", "xyz") for axes in itertools.permutations(letters)
]


def assert_same(quaternions, turns):
    assert (Rotation.from_quat(quaternions) * turns.inv()).magnitude().max() < 1e-6


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_euler(convention):
    turns, options = TURNS[:200], {"euler_convention": convention}
    angles = turns.as_euler(convention)
    np.testing.assert_allclose(
        convert_rotation(turns.as_quat(), "quaternion", "euler", **options), angles, atol=1e-9
    )
    np.testing.assert_allclose(
        convert_rotation(angles, "euler", "quaternion", **options),
        turns.as_quat(canonical=True),
        atol=1e-9,
    )
    locked = Rotation.from_euler(convention, [[0.3, np.pi / 2, 0.9], [0.3, -np.pi / 2, 0.9]])
    assert_same(
        Rotation.from_euler(
            convention, convert_rotation(locked.as_quat(), "quaternion", "euler", **options)
        ).as_quat(),
        locked,
    )


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("width", [6, 9])
def test_matrices(width, layout):
    form, options = f"rotation_{width}d", {f"layout_{width}d": layout}
    expected = (TURNS if layout == "rows" else TURNS.inv()).as_matrix().reshape(-1, 9)[:, :width]
    np.testing.assert_allclose(
        convert_rotation(3 * TURNS.as_quat(), "quaternion", form, **options), expected, atol=1e-9
    )
    assert_same(convert_rotation(2 * expected, form, "quaternion", **options), TURNS)


def test_a_quarter_turn_in_both_layouts_and_orders():
    quarter = np.sqrt([0, 0, 0.5, 0.5])
    np.testing.assert_allclose(
        convert_rotation(quarter, "quaternion", "rotation_6d"), [0, -1, 0, 1, 0, 0], atol=1e-9
    )
    by_columns = convert_rotation(
        np.roll(quarter, 1),
        "quaternion",
        "rotation_6d",
        layout_6d="columns",
        quaternion_order="wxyz",
    )
    np.testing.assert_allclose(by_columns, [0, 1, 0, -1, 0, 0], atol=1e-9)
    with pytest.raises(DataError, match="zero"):
        convert_rotation([0, 0, 0, 0], "quaternion", "euler")


@pytest.mark.parametrize("frame", ["local", "world"])
def test_relative_poses(frame):
    positions, heading = np.random.default_rng(0).normal(size=(len(TURNS), 3)), TURNS[7]
    poses, base = np.c_[positions, TURNS.as_quat()], np.r_[1, 2, 3, heading.as_quat()]
    found, shift = relative_pose(poses, base, frame=frame), positions - [1, 2, 3]
    np.testing.assert_allclose(
        found[:, :3], heading.inv().apply(shift) if frame == "local" else shift, atol=1e-9
    )
    assert_same(found[:, 3:], heading.inv() * TURNS if frame == "local" else TURNS * heading.inv())
    np.testing.assert_allclose(absolute_pose(found, base, frame=frame), poses, atol=1e-9)
