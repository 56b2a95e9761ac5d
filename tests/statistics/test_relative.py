import json
from types import SimpleNamespace

import numpy as np
import pytest

import roboreel
from roboreel import RoboreelWarning, UsageError
from roboreel._integrations.lerobot.metadata import LeRobotDatasetMetadata
from roboreel._integrations.lerobot.relative import relative_actions
from roboreel._tools.check.targets import check_path
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from roboreel._tools.stored_relative import find_relative
from tests.fixtures.reading import command
from tests.fixtures.relative import MASK, arm, assert_describes, chunks, described, store, stored


def for_policy(root, **settings):
    policy = {
        "type": "pi05",
        "use_relative_actions": True,
        "relative_exclude_joints": ["gripper"],
        "action_delta_indices": range(7),
        "observation_delta_indices": None,
    }
    source = roboreel.open(root)
    found = relative_actions(SimpleNamespace(**policy | settings), source, {}, is_mcap=False)
    return found and found.measure(source)


def test_each_chunk_size_and_mask_has_its_own_statistics(tmp_path):
    episodes = arm(tmp_path)
    for _ in ("measured", "cached"):
        assert_describes(for_policy(tmp_path), chunks(episodes, 7))
        assert_describes(for_policy(tmp_path, action_delta_indices=range(3)), chunks(episodes, 3))
        assert_describes(for_policy(tmp_path, relative_exclude_joints=[]), chunks(episodes, 7, 1))


def test_episodes_shorter_than_a_chunk_give_the_steps_that_they_have(tmp_path):
    ((actions, states),) = arm(tmp_path, [4])
    rows = np.concatenate([actions[start:] - states[start] * MASK for start in range(4)])
    assert_describes(for_policy(tmp_path), rows.astype(float))


@pytest.mark.parametrize(
    ("actions", "states", "outcome"),
    [
        ("a b gripper", "b a gripper", "error"),
        ("lead_hip lead_knee gripper", "follow_knee follow_hip gripper", "error"),
        ("hip knee gripper", "hip.pos hip.vel knee.pos", "error"),
        ("x y gripper", "hip knee gripper", "warning"),
        ("joint_1 joint_2 gripper", "joint_0 joint_1 gripper", "error"),
        ("/lead/arm[0] /lead/arm[1] gripper", "/follow/arm[0] /follow/arm[1] force", None),
        ("action_0 action_1 action_2", "state_0 state_1 state_2", None),
    ],
)
def test_the_state_must_have_the_joints_in_the_actions_order(tmp_path, actions, states, outcome):
    arm(tmp_path, [8], actions.split(), states.split())
    if outcome is None:
        assert for_policy(tmp_path)["count"] == 14
        return
    expected = pytest.raises(UsageError) if outcome == "error" else pytest.warns(RoboreelWarning)
    with expected as caught:
        for_policy(tmp_path)
    assert "by position" in str(caught.value if outcome == "error" else caught[0].message)


def test_a_gripper_without_a_name_cannot_stay_absolute(tmp_path):
    episodes = arm(tmp_path, names=None)
    with pytest.warns(RoboreelWarning, match="keeps no joint absolute"):
        assert_describes(for_policy(tmp_path), chunks(episodes, 7, 1))


@pytest.mark.parametrize("size", [1, 7, 20])
@pytest.mark.parametrize("mask", [(1, 1, 0), (1, 1, 1), (0, 1, 0)])
def test_stored_relative_statistics_give_away_how_they_were_made(tmp_path, size, mask):
    store(tmp_path, described(chunks(arm(tmp_path), size, np.array(mask))))
    for positions in (None, [1]):
        found = find_relative(roboreel.open(tmp_path).reader, positions).definition
        assert (found.steps, found.mask) == (tuple(range(size)), mask)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 3), (0.0175, 0), (0, 0), (2, 0)])
def test_wrong_absolute_statistics_are_not_taken_for_relative(tmp_path, scale, shift):
    store(tmp_path, described(chunks(arm(tmp_path), 1, 0) * scale + shift))
    assert find_relative(roboreel.open(tmp_path).reader) is None


def test_relative_statistics_from_before_the_last_episode_are_recognised(tmp_path):
    store(tmp_path, described(chunks(arm(tmp_path, [200] * 12)[:-1], 10, 1)))
    assert not find_relative(roboreel.open(tmp_path).reader).is_current


def test_nothing_replaces_them_without_a_word(tmp_path):
    episodes = arm(root := tmp_path / "data")
    entry = store(root, described(chunks(episodes, 7)))
    assert_describes(LeRobotDatasetMetadata("a/b", root).stats["action"], chunks(episodes, 7))
    findings = json.loads(command("check", root, "--json").stdout)["findings"]
    assert [each["code"] for each in findings] == ["relative-statistics"]
    with pytest.warns(RoboreelWarning, match="use_relative_actions is not set"):
        assert for_policy(root, use_relative_actions=False) is None
    assert "relative actions" in command("stats", root, "--write").stderr
    assert stored(root)["action"] == entry
    command("stats", root, "--write", "--absolute")
    assert_describes(stored(root)["action"], chunks(episodes, 1, 0))


def test_convert_carries_them_over(tmp_path):
    one, two = arm(tmp_path / "one"), arm(tmp_path / "two", seed=1)
    entry = store(tmp_path / "one", described(chunks(one, 7)))
    convert(Conversion(tmp_path / "one", version="v2.1"), tmp_path / "whole")
    assert stored(tmp_path / "whole")["action"] == entry
    convert(Conversion(tmp_path / "one", drop=[0]), tmp_path / "part")
    assert_describes(stored(tmp_path / "part")["action"], chunks(one[1:], 7))

    both = Conversion([tmp_path / "one", tmp_path / "two"])
    with pytest.warns(RoboreelWarning, match="describes absolute actions"):
        convert(both, tmp_path / "mixed")
    store(tmp_path / "two", described(chunks(two, 7)))
    convert(both, tmp_path / "merged")
    assert_describes(stored(tmp_path / "merged")["action"], chunks(one + two, 7))


@pytest.mark.filterwarnings("ignore::roboreel.RoboreelWarning")
def test_a_dimension_without_values_is_rightly_stored_as_nan(tmp_path):
    with roboreel.Writer(tmp_path, 10, {"action": {"dtype": "float32", "shape": [2]}}) as writer:
        for row in range(5):
            writer.add_frame({"action": [row, np.nan], "task": "wave"})
        writer.save_episode()
    report = check_path(str(tmp_path), None, None, None, lambda *_: None)
    codes = {finding["code"] for finding in report.summary()["findings"]}
    assert "non-finite" in codes
    assert "stored-statistics" not in codes


@pytest.mark.parametrize("change", [-3, 0, 3])
def test_stale_absolute_statistics_that_are_nearly_relative_ones_stay_absolute(tmp_path, change):
    rows = chunks(arm(tmp_path), 1, 1)
    store(tmp_path, described(rows * 1.05) | {"count": [len(rows) + change]})
    assert find_relative(roboreel.open(tmp_path).reader) is None
