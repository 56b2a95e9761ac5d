"""What GalaxeaVLA's R1, DROID and SO-100 classes do, by their names and as general settings."""

import numpy as np
import pyarrow as pa
import pytest

from roboreel import Loader, Processor, RoboreelWarning, UsageError, from_config
from roboreel._config.camera_names import find_camera
from tests.fixtures.configs import part, write_config
from tests.fixtures.lerobot import (
    DATA,
    EPISODES,
    FRONT,
    TASKS,
    WRIST,
    add_column,
    build,
    set_columns,
    write_table,
)
from tests.fixtures.video import shown

LEFT, SIDE = "observation.images.left_wrist", "observation.images.side"
DROID = {"type": "g05.data.DroidLerobotDataset", "load_lang_alternatives": False}
ARM = [part("arm", "action", 0, 1)]


def image(key, column, **more):
    return {"key": key, "lerobot_key": column, "shape": [3, 32, 48], **more}


def numbers(batch, key):
    return shown(batch["images"][key][:, 0])


@pytest.mark.parametrize("asked", [{"pad_at_task_change": True}, {"type": "GalaxeaLerobotDataset"}])
def test_a_chunk_is_held_and_padded_where_the_task_changes(tmp_path, asked):
    set_columns(build(tmp_path / "data", (6,)) / DATA, {"task_index": [0, 0, 1, 1, 0, 0]})
    dataset = from_config(
        write_config(tmp_path, action_size=4, shape_meta={"action": ARM}, **asked)
    )
    batch = dataset.batch([0, 1, 3, 4])
    held = [[0, 1, 1, 1], [1, 4, 4, 4], [3, 3, 3, 3], [4, 5, 5, 5]]
    assert (-batch["action"]["arm"][..., 0]).tolist() == held
    pads = [[0, 0, 1, 1], [0, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 1]]
    assert batch["action_is_pad"].tolist() == pads


@pytest.mark.parametrize(("asked", "own"), [(DROID, {}), ({}, {"one_minus": True})])
def test_grippers_are_turned_in_training_and_both_ways_on_the_robot(tmp_path, asked, own):
    root, recorded = build(tmp_path / "data"), np.arange(12, dtype=np.float32) / 16
    action, state = "action.gripper_position", "observation.state.gripper_position"
    for key in (action, state):
        add_column(root, key, "float32", [1], recorded)
    meta = {"action": [part("g", action, 0, 1, **own)], "state": [part("g", state, 0, 1, **own)]}
    config = write_config(tmp_path, {"norm_default_mode": "min/max"}, shape_meta=meta, **asked)
    dataset = from_config(config)
    sample = dataset[2]
    assert sample["gt_action"].tolist() == [[14 / 16], [13 / 16]]
    np.testing.assert_allclose(sample["proprio"], [[1 - 4 / 11]], atol=1e-6)
    dataset.processor.save(tmp_path / "processor.json")
    robot, live = Processor.load(tmp_path / "processor.json"), {state: recorded[2]}
    np.testing.assert_array_equal(robot.prepare(live)["proprio"], sample["proprio"])
    restored = robot.restore(sample["action"], live)["g"]
    np.testing.assert_allclose(restored[:, 0], recorded[2:4], atol=1e-6)


def test_statistics_are_refused_for_a_part_that_was_turned_since(tmp_path):
    config = write_config(tmp_path, {"norm_default_mode": "min/max"})
    from_config(config).save_statistics(tmp_path / "stats.json")
    changes = ["dataset_stats=stats.json", "Robot.shape_meta.action.1.one_minus=true"]
    with pytest.raises(UsageError, match="other parts or transforms"):
        from_config(config, overrides=changes)


@pytest.mark.parametrize("stored", ["steps", "metadata", "statistics"])
def test_failures_are_left_out_after_the_split(tmp_path, stored):
    root, key = build(tmp_path / "data", (2, 2, 2, 2), cameras=()), "is_episode_successful"
    flags = [True, False, False, True]
    if stored == "steps":
        add_column(root, key, "bool", [1], [True, True, True, False, False, False, True, True])
    elif stored == "metadata":
        set_columns(root / EPISODES, {key: flags})
    else:
        set_columns(root / EPISODES, {f"stats/{key}/min": [[flag] for flag in flags]})
    own = DROID | {"filter_failed_trajectories": True, "val_set_proportion": 0.5}
    config = write_config(tmp_path, shape_meta={"action": ARM}, **own)
    for split, episodes in (("train", [0, 0]), ("val", [3, 3])):
        assert [s["episode_index"] for s in from_config(config, split)] == episodes


def test_a_success_key_that_is_missing_or_never_true(tmp_path):
    add_column(build(tmp_path / "data"), "success", "bool", [1], [False] * 12)
    with pytest.warns(RoboreelWarning, match="all of its episodes are kept.*'success'"):
        assert len(from_config(write_config(tmp_path, success_key="succes"))) == 12
    with pytest.raises(UsageError, match="false in every training episode"):
        from_config(write_config(tmp_path, success_key="success"))


def test_training_draws_a_camera_and_a_wording(tmp_path):
    root = build(tmp_path / "data", (30, 4, 4), cameras=(FRONT, SIDE))
    add_column(root, "other", "string", [1], [" shut it "] * 38)
    add_column(root, "empty", "string", [1], [""] * 38)
    texts = pa.table({"episode_index": [0, 1, 2], "task": [None, "noted", "noted too"]})
    write_table(root / "notes.parquet", texts)
    config = write_config(
        tmp_path,
        shape_meta={"action": ARM, "images": [image("outside", FRONT, alternatives=[SIDE])]},
        task_alternatives=["other", "empty"],
        episode_tasks="notes.parquet",
        val_set_proportion=0.3,
    )
    dataset = from_config(config)
    (batch,) = Loader(dataset, batch_size=34, shuffle=False)
    assert set(numbers(batch, "outside") - np.arange(34)) == {0, 1000}
    assert numbers(batch, "outside") == [shown(s["images"]["outside"])[0] for s in dataset]
    assert (set(batch["task"][:30]), batch["task"][30]) == ({TASKS[0], "shut it"}, "noted")
    held_out = from_config(config, "val").batch(range(4))
    assert (numbers(held_out, "outside"), held_out["task"]) == ([34, 35, 36, 37], [TASKS[0]] * 4)


def so100(tmp_path, cameras, processor=None, **settings):
    build(tmp_path / "data", (2,) * 16, cameras=cameras)
    roles = ("exterior", "wrist_left", "wrist_right")
    images = [image(role, f"__so100_{role}__", raw_shape=[3, 9, 9]) for role in roles]
    kind = "g05.data.SO100CanonicalLerobotDatasetV3"
    meta = {"action": ARM, "images": images}
    return write_config(tmp_path, processor, type=kind, shape_meta=meta, **settings)


def test_each_training_episode_keeps_two_of_three_cameras(tmp_path):
    config = so100(tmp_path, (FRONT, LEFT, WRIST), random_drop_camera=True, val_set_proportion=0.05)
    batch = from_config(config).batch(range(30))
    found = np.array([numbers(batch, "exterior"), numbers(batch, "wrist_right")]).T
    assert (found % 1000 == np.arange(30)[:, None]).all()
    pairs = found // 1000
    assert (pairs[::2] == pairs[1::2]).all()
    assert set(map(tuple, pairs.tolist())) == {(0, 1), (1, 0), (0, 2), (2, 0)}
    assert not batch["images"]["wrist_left"].any()
    held_out = from_config(config, "val")[0]["images"]
    assert [shown(each) for each in held_out.values()] == [[30], [1030], [2030]]


def test_a_saved_processor_takes_the_cameras_that_were_found(tmp_path):
    dataset = from_config(so100(tmp_path, (SIDE, WRIST, FRONT), {}))
    expected = {"exterior": [2001], "wrist_left": [0], "wrist_right": [1001]}
    assert {key: shown(each) for key, each in dataset[1]["pixel_values"].items()} == expected
    dataset.processor.save(tmp_path / "processor.json")
    live = {FRONT: np.full((8, 8, 3), 255, np.uint8), WRIST: np.full((8, 8, 3), 51, np.uint8)}
    prepared = Processor.load(tmp_path / "processor.json").prepare(live)["pixel_values"]
    assert [each.mean() for each in prepared.values()] == pytest.approx([1, 0, 0.2])


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ("top laptop Wrist-Cam", ["laptop", None, "Wrist-Cam"]),
        ("left right birdeye depth", ["birdeye", "left", "right"]),
        ("a_thing left_stationary handeye", ["left_stationary", None, "handeye"]),
    ],
)
def test_cameras_are_found_by_name(names, found):
    roles = ("exterior", "wrist_left", "wrist_right")
    assert [find_camera(role, names.split()) for role in roles] == found


@pytest.mark.parametrize(
    ("asked", "remedy"),
    [
        ({"type": "GalaxeaLerobotDataset", "ee_start_moving_thresh": 0.002}, "trim_idle"),
        ({"type": "SO100CanonicalLerobotDatasetV3", "manifest_path": "all.json"}, "dataset_dirs"),
    ],
)
def test_what_is_not_offered_names_its_remedy(tmp_path, asked, remedy):
    with pytest.raises(UsageError, match=remedy):
        from_config(write_config(tmp_path, **asked))
