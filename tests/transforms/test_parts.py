"""Each formula on small literal arrays, and each inverse on random ones."""

import colorsys
import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roboreel import UsageError
from roboreel import transforms as t

PARTS = t.Parts(
    action={"arm": np.array([[2.0, 5], [4, 9]])}, state={"arm": np.array([[0.0, 0], [1, 7]])}
)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (t.RelativeJoints(keys=["arm"]), [[1, -2], [3, 2]]),
        (t.DeltaActions(keys=["arm"]), [[1, -2], [2, 4]]),
        (t.PartlyRelative(key="arm", relative_dims=[1]), [[2, -2], [4, 2]]),
        (t.Binarize(keys=["arm"], thresholds={"arm": 4}, max=[3], min=-1), [[-1, 3], [-1, 3]]),
        (t.SwapHalves(key="arm", trunk_dim=1, base_dim=1), [[5, 2], [9, 4]]),
        (t.ArcSinh(bounds={"arm": 2}), np.arcsinh([[2 / 3, 5 / 3], [4 / 3, 3]])),
        (
            t.LinearTail(mean={"arm": 4}, q01={"arm": 3}, q99={"arm": 6}, tail_scale=0.5),
            [[3 - np.log(3) / 2, 5], [4, 6 + np.log(4)]],
        ),
    ],
)
def test_formulas(transform, expected):
    before = copy.deepcopy(PARTS)
    np.testing.assert_allclose(transform(PARTS).action["arm"], expected)
    np.testing.assert_equal(vars(PARTS), vars(before))


def test_wrapping_touches_only_states():
    wrapped = t.WrapAngles(keys=["arm"])(PARTS)
    assert (wrapped.state["arm"][1, 1], wrapped.action["arm"][1, 1]) == (
        pytest.approx(7 - 2 * np.pi),
        9,
    )


BOTH = {"action": ["pose"], "state": ["pose"]}


@pytest.mark.parametrize(
    "transform",
    [
        t.RelativeJoints(keys=["arm"]),
        t.DeltaActions(keys=["arm", "pose"]),
        t.PartlyRelative(key="arm", relative_dims=[0, -1]),
        t.RelativePoses(keys=["pose"]),
        t.RelativePoses(keys=["pose"], frame="world", fast_forward=False),
        t.RelativePoses(keys=["arm"], input_rotation_type="euler"),
        *(
            t.PoseRotation(rotation_type=form, category_keys=BOTH)
            for form in ("euler", "rotation_6d", "rotation_9d")
        ),
        t.Concatenate(input_keys=["pose", "arm"], input_sizes=[7, 6], output_key="all"),
        t.SwapHalves(key="pose"),
        t.ArcSinh(bounds={"arm": 0.1}),
        t.LinearTail(mean={"arm": 0}, q01={"arm": -0.5}, q99={"arm": 0.2}),
    ],
    ids=repr,
)
@given(seed=st.integers(0, 2**32), lead=st.sampled_from([(), (3,), (2, 2)]))
def test_inverses(transform, seed, lead):
    def group(steps):
        pose = rng.normal(size=(*lead, steps, 7))
        pose[..., 3:] /= np.linalg.norm(pose[..., 3:], axis=-1, keepdims=True) * np.sign(
            pose[..., 6:]
        )
        return {"arm": rng.uniform(-1.5, 1.5, (*lead, steps, 6)), "pose": pose}

    rng = np.random.default_rng(seed)
    parts = t.Parts(group(4), group(2))
    restored = transform.inverse(transform(parts))
    for key in ("arm", "pose"):
        np.testing.assert_allclose(restored.action[key], parts.action[key], atol=1e-7)
        np.testing.assert_allclose(restored.state[key], parts.state[key], atol=1e-7)


STATISTICS = {
    "mean": [1],
    "std": [2],
    "min": [-4],
    "max": [12],
    "q01": [-1],
    "q99": [3],
    "q001": [-2],
    "q999": [6],
}
BENT = 3 + 0.15 * np.log1p(1 / 0.15)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("z-score", 1.5),
        ("min/max", 0),
        ("q01/q99", 1.5),
        ("q001/q999", 0.5),
        ("-2/2", 2),
        ("tanh", np.tanh(1.5)),
        ("z-score-tail", (BENT - 1) / 2),
        ("q01/q99-tail", (BENT - 1) / 2),
        ("dummy", 4),
        ("none", 4),
    ],
)
def test_normalisation(mode, expected):
    normalizer = t.Normalizer(mode, STATISTICS)
    np.testing.assert_allclose(normalizer([[4.0]]), [[expected]], 1e-6)
    values = np.linspace(-3, 4, 30)[:, None]
    np.testing.assert_allclose(normalizer.inverse(normalizer(values)), values, atol=1e-4)


def test_flat_dimensions_clamps_and_steps():
    flat = t.Normalizer("q01/q99", {"q01": [2], "q99": [2]})
    assert flat([[3], [99], [np.nan]]).tolist() == [[1], [5], [0]]
    assert flat.inverse([[1]]).tolist() == [[3]]
    stepwise = t.Normalizer("z-score", {"mean": [[0], [10], [20]], "std": [[1], [2], [1]]})
    assert stepwise([[1], [14]]).tolist() == [[1], [2]]
    with pytest.raises(UsageError, match="do not cover"):
        stepwise(np.zeros((4, 1)))


def test_the_motion_filter():
    still, moving = np.full((4, 1), 0.5), np.array([[0], [0.2], [0], [0]])
    action = {
        "arm": np.c_[moving, moving[::-1]],
        "gripper": moving,
        "chassis": still,
        "hand": still,
    }
    keep = t.MovingActions(joint_threshold=0.1, gripper_threshold=0.3, velocity_threshold=0.4)
    parts = keep(t.Parts(action))
    assert {key: mask.tolist() for key, mask in parts.mask.items()} == {
        "arm": [True, False],
        "gripper": [False],
        "chassis": [True],
        "hand": [True],
    }
    assert not keep.inverse(parts).action["arm"][:, 1].any()


SLOTS = {"joints": 3, "pose": 4, "grip": 1}


@pytest.mark.parametrize(
    ("merger", "expected"),
    [
        (t.ConcatMerger(action_target_dim=4), [9, 1, 2, 0]),
        (t.PaddingMerger(max_action_shape_meta=SLOTS, merge=True), [1, 2, 0, 0, 0, 0, 0, 9]),
        (
            t.GroupedMerger(
                max_action_shape_meta=SLOTS, merge_spec={"control": ["pose", "joints"]}
            ),
            [1, 2, 0, 0, 9],
        ),
    ],
)
def test_mergers(merger, expected):
    parts = {"grip": np.array([9]), "joints": np.array([1, 2])}
    slots = merger.arrange("action", {"grip": 1, "joints": 2})
    assert slots.merge(parts, (), int).tolist() == expected
    assert slots.is_pad(()).tolist() == [value == 0 for value in expected]
    np.testing.assert_equal(slots.split(expected), parts)


def test_hue_against_colorsys():
    image = np.random.default_rng(0).integers(0, 5, (3, 20, 20), np.uint8) * 60
    found = t.ColorJitter(hue=(0.3, 0.3))(image, np.random.default_rng(0))
    pixels = (colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(3, -1).T / 255)
    np.testing.assert_allclose(
        found.reshape(3, -1).T,
        [colorsys.hsv_to_rgb((h + 0.3) % 1, s, v) for h, s, v in pixels],
        atol=1e-5,
    )


def test_wrong_arguments_are_usage_errors():
    with pytest.raises(
        UsageError, match=r"RelativeJoints: there is no setting 'key'. Did you mean 'keys'"
    ):
        t.RelativeJoints(key=["arm"])
