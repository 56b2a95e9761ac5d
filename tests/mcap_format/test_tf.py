"""Poses from /tf, against SciPy and tf2."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

import roboreel
from roboreel import DataError
from tests.fixtures.long_recording import (
    MARKS,
    along,
    arm,
    at,
    said,
    seconds_of,
    slide,
    ticks,
    transforms,
)
from tests.fixtures.mcap import START, as_json, write_mcap

TOOL = {"tf": "tool", "in": "base"}
TF2 = json.loads((Path(__file__).parents[1] / "fixtures/tf2_answers.json").read_text())


def poses(path, entries, pose=TOOL, **mapping):
    mapping = {"features": {"pose": pose | {"dtype": "float64"}}, "fps": 20} | mapping
    return roboreel.open(write_mcap(path / "0.mcap", entries), mcap=mapping).episodes[0]


@pytest.mark.filterwarnings("ignore:.*gaps")
def test_a_chain_through_a_common_ancestor_agrees_with_scipy(tmp_path):
    random, entries, known = np.random.default_rng(0), [], {}
    tree = {"a": "base", "b": "a", "tool": "b", "head": "base", "eye": "head", "base": "odom"}
    for number, (child, parent) in enumerate(tree.items()):
        times = np.unique(random.integers(0, 1000 if child == "base" else 4000, 20 + 9 * number))
        stamps, turns = START + times * 10**6, Rotation.random(len(times), number)
        places = random.normal(size=(len(times), 3))
        known[child] = times / 1000, places, turns
        values = np.hstack([places, turns.as_quat() * random.choice([-1, 1], (len(times), 1))])
        entries += [
            transforms(stamp + random.integers(50) * 10**6, (f"/{parent}", child, stamp, pose))
            for stamp, pose in zip(stamps, values, strict=True)
        ]
    episode = poses(tmp_path, entries, {"tf": "tool", "in": "eye"})
    steps = seconds_of(episode)

    def in_base(frame):
        if frame == "base":
            return np.zeros(3), Rotation.identity()
        (times, places, turns), (origin, heading) = known[frame], in_base(tree[frame])
        place = np.transpose([np.interp(steps, times, column) for column in places.T])
        return origin + heading.apply(place), heading * Slerp(times, turns)(steps)

    (place, turn), (origin, heading) = in_base("tool"), in_base("eye")
    found = episode["pose"]
    assert steps[0] == max(known[frame][0][0] for frame in tree if frame != "base")
    assert steps[-1] > 3
    assert np.allclose(found[:, :3], heading.inv().apply(place - origin), atol=1e-9)
    assert (Rotation.from_quat(found[:, 3:]).inv() * heading.inv() * turn).magnitude().max() < 1e-7
    assert ((found[1:, 3:] * found[:-1, 3:]).sum(axis=1) >= 0).all()


@pytest.mark.filterwarnings("ignore:.*gap")
@pytest.mark.parametrize("lookup", TF2["answers"])
def test_untidy_transforms_give_the_poses_of_tf2_where_it_has_any(tmp_path, lookup):
    """Late, doubled and broken transforms, a static one sent anew, and a change of parent."""
    entries = arm(0, 2.1, 10)
    for received, is_static, parent, child, stamp, pose in TF2["transforms"]:
        edge, topic = (parent, child, at(stamp / 1000), pose), "/tf" + "_static" * is_static
        entries.append(transforms(at(received / 1000), edge, topic=topic))
    frame, base = lookup.split(" in ")
    steps = {"states": ["/joint_states.position"], "anchor": "/joint_states", "fps": None}
    episode = poses(tmp_path, entries, {"tf": frame, "in": base}, **steps)
    known = {at(int(time) / 1000): pose for time, pose in TF2["answers"][lookup].items() if pose}
    assert episode.stamps.tolist() == [*known]
    found, expected = episode["pose"], np.array([*known.values()])
    expected[:, 3:] *= np.sign((found[:, 3:] * expected[:, 3:]).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_it_is_never_extrapolated(tmp_path):
    with pytest.warns(roboreel.RoboreelWarning, match=r"/tf \(hand\) starts 2.00 s late"):
        episode = poses(tmp_path, slide(2, 3) + arm(0, 4), states=["/joint_states.position"])
    assert seconds_of(episode)[[0, -1]].tolist() == [2, 2.95]


def test_an_episode_within_one_gap_warns(tmp_path):
    entries = slide(0, 1) + slide(4, 5) + arm(0, 5) + said("/episode", {2: "start", 3: "success"})
    with pytest.warns(roboreel.RoboreelWarning, match=r"/tf \(hand\) has a gap of 3,020 ms"):
        episode = poses(tmp_path, entries, states=["/joint_states.position"], episodes=MARKS)
    assert np.allclose(episode["pose"][:, 0], seconds_of(episode))


def test_a_frame_that_no_episode_has_is_refused_on_opening(tmp_path):
    mapping = {"states": ["/joint_states.position", {"tf": "tool0", "in": "base"}]}
    with pytest.raises(DataError, match="no frame 'tool0'") as raised:
        roboreel.open(write_mcap(tmp_path / "0.mcap", arm(0, 1) + slide(0, 1)), mcap=mapping)
    assert "exclude_episodes" not in str(raised.value)


def test_the_last_static_transform_wins_and_broken_ones_are_dropped(tmp_path):
    entries = [
        *slide(0, 1, 10),
        transforms(at(0.9), ("hand", "tool", 0, along(0, 0, 5)), topic="/tf_static"),
        transforms(at(0.25), ("base", "hand", at(0.25), [9, 9, 9, 0, 0, 0, 1.1])),
        transforms(at(0.35), ("base", "hand", at(0.35), along(np.nan))),
        transforms(
            at(0.45), ("hand", "hand", at(0.45), along(9)), ("", "hand", at(0.45), along(9))
        ),
    ]
    episode = poses(tmp_path, entries)
    assert np.allclose(episode["pose"], [along(t, 0, 5) for t in seconds_of(episode)])


def test_a_frame_that_changes_its_parent(tmp_path):
    cup = [
        transforms(at(t), ("base" if t < 0.5 else "hand", "cup", at(t), along(0, t)))
        for t in ticks(0, 1, 10)
    ]
    episode = poses(tmp_path, slide(0, 1) + cup, {"tf": "cup", "in": "base"})
    expected = [along(t, t) if t >= 0.5 else along(0, min(t, 0.4)) for t in seconds_of(episode)]
    assert np.allclose(episode["pose"], expected)


def test_unconnected_frames_show_the_tree(tmp_path):
    entries = [*slide(0, 1), transforms(at(0), ("map", "cup", at(0), along(1)))]
    drawing = r"base\n    hand\n      tool \(static\)\n  map\n    cup"
    with pytest.raises(DataError, match=f"(?s)cup and base are not connected.*{drawing}"):
        poses(tmp_path, entries, {"tf": "cup", "in": "base"})
    with pytest.raises(DataError, match="Did you mean 'tool'"):
        poses(tmp_path, entries, {"tf": "tool0", "in": "base"})


def test_the_next_pose_as_an_action_in_another_form(tmp_path):
    def turned(t):
        return [t, 0, 0, *Rotation.from_euler("xyz", [t, 0.2, -t]).as_quat()]

    entries = [transforms(at(t), ("base", "tool", at(t), turned(t))) for t in ticks(0, 1, 10)]
    mapping = {
        "states": [TOOL | {"rotation": "euler", "euler_convention": "xyz"}],
        "actions": [TOOL | {"next": True, "rotation": "rotation_6d"}],
        "features": {"path": TOOL | {"last": 2, "names": ["x"]}},
        "anchor": TOOL,
    }
    source = roboreel.open(write_mcap(tmp_path / "0.mcap", entries), mcap=mapping)
    (episode,), times = source.episodes, np.arange(10) / 10
    assert source.fps == 10
    assert source.features["action"].names[2:4] == ["z", "rotation_6d[0]"]
    assert np.allclose(episode["observation.state"], [[t, 0, 0, t, 0.2, -t] for t in times[:-1]])
    rows = Rotation.from_quat([turned(t)[3:] for t in times[1:]]).as_matrix()[:, :2]
    assert np.allclose(episode["action"], np.c_[times[1:], np.zeros((9, 2)), rows.reshape(9, 6)])
    assert np.allclose(episode["path"][3], [[0.2], [0.3]])


def test_foxglove_transforms(tmp_path):
    def message(t):
        return {
            "timestamp": dict(zip(("sec", "nsec"), divmod(at(t), 10**9), strict=True)),
            "parent_frame_id": "base",
            "child_frame_id": "tool",
            "translation": {"x": t, "y": 0, "z": 0},
            "rotation": {"x": 0, "y": 0, "z": 0, "w": 1},
        }

    episode = poses(tmp_path, [as_json("/tf", at(t), message(t)) for t in ticks(0, 1, 10)])
    assert np.allclose(episode["pose"], [along(t) for t in seconds_of(episode)])


@pytest.mark.parametrize("delay", [0, 0.01])
def test_two_publishers_of_one_frame_are_no_step_of_the_clock(tmp_path, delay):
    """ROS 1 bags keep a connection for each. Of two with one stamp, tf2 keeps the earlier."""
    entries = slide(0, 2)
    for t in ticks(0.5, 1.5, 50):
        late = t + delay
        entry = transforms(at(late) + 1, ("base", "hand", at(late), along(late if delay else 9)))
        entries.append(entry._replace(kind=entry.kind._replace(schema=entry.kind.schema + b"\n")))
    episode = poses(tmp_path, entries)
    assert np.allclose(episode["pose"], [along(t, 0, 1) for t in ticks(0, 2, 20)])
