"""Directories, robots and splits of one config must mean the same by each part."""

import numpy as np
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning, UsageError, from_config
from tests.fixtures.configs import RELATIVE, part, write_yaml
from tests.fixtures.mcap import MS, START, as_json, joints, raw_image, teleop, write_mcap

JOINTS = "/joint_states.position"


def robot(folders, width=2, column=JOINTS, images=(), **settings):
    parts = [part("arm", column, 0, width)]
    return {
        "action_size": 2,
        "shape_meta": {"action": parts, "state": parts, "images": list(images)},
        "dataset_groups": [{"dataset_dirs": folders}],
    } | settings


def camera(key, topic, channels=3, **more):
    return {"key": key, "lerobot_key": topic, "shape": [channels, 8, 8], **more}


def record(path, values, names=None, image=None, encoding="rgb8"):
    entries = []
    for step, each in enumerate(values):
        entries.append(joints("/joint_states", START + 40 * MS * step, each, names))
        if image is not None:
            entries.append(raw_image("/top", START + 40 * MS * step, image, encoding))
    write_mcap(path, entries)


@pytest.mark.parametrize("form", ["one entry", "one type", "after an unnamed one"])
def test_joints_are_matched_by_name_across_directories(tmp_path, form):
    record(tmp_path / "sun/0.mcap", [[1, 2, 3]] * 2, [])
    record(tmp_path / "mon/0.mcap", [[1, 2, 3]] * 2, "abc")
    record(tmp_path / "tue/0.mcap", [[3, 2, 1]] * 2, "cba")
    config = {
        "one entry": {"r": robot(["mon", "tue"])},
        "one type": {day: robot([day], embodiment_type="t") for day in ("mon", "tue")},
        "after an unnamed one": {"r": robot(["sun", "mon", "tue"])},
    }[form]
    with pytest.warns(RoboreelWarning, match="tue, where .* matched by name"):
        dataset = from_config(write_yaml(tmp_path, config))
    assert dataset.batch(range(len(dataset)))["state"]["arm"].tolist() == [[[1, 2]]] * len(dataset)


def test_joints_that_cannot_be_matched(tmp_path):
    for day, names in (("mon", "abc"), ("tue", "bc"), ("wed", "dbc")):
        record(tmp_path / f"{day}/0.mcap", [range(len(names))] * 2, names)
    with pytest.raises(DataError, match="It lacks 'a'"):
        from_config(write_yaml(tmp_path, {"r": robot(["mon", "tue"])}))
    with pytest.warns(RoboreelWarning, match=r"gives \['d', 'b'\] .* read by position"):
        from_config(write_yaml(tmp_path, {"r": robot(["mon", "wed"])}))


def test_overrides_apply_in_order(tmp_path):
    record(tmp_path / "a/0.mcap", [[1, 2]] * 2)
    weight, groups = "r.dataset_groups.0.weight", "r.dataset_groups=[{dataset_dirs: [a]}]"
    config = write_yaml(tmp_path, {"r": robot(["a"])})
    assert len(from_config(config, overrides=[f"{weight}=2", groups, f"{weight}=3"])) == 6


def test_depth_has_one_unit(tmp_path):
    record(tmp_path / "a/0.mcap", [[0, 0]] * 2, None, np.full((8, 8), 1.5, "f4"), "32FC1")
    record(tmp_path / "b/0.mcap", [[0, 0]] * 2, None, np.full((8, 8), 1500, "u2"), "16UC1")
    config = write_yaml(tmp_path, {"r": robot(["a", "b"], images=[camera("z", "/top", 1)])})
    with pytest.raises(DataError, match="Set depth_unit"):
        from_config(config)
    batch = from_config(config, overrides=["depth_unit=m"]).batch(range(4))
    assert np.unique(batch["images"]["z"]).tolist() == [1.5]


def test_stored_statistics_do_not_stretch_to_a_longer_chunk(tmp_path):
    record(tmp_path / "a/0.mcap", [[step, 0] for step in range(20)])
    processor = {"action_state_transforms": [RELATIVE], "norm_default_mode": "min/max"}
    config = write_yaml(tmp_path, {"r": robot(["a"]), "processor": processor})
    from_config(config).save_statistics(tmp_path / "stats.json")
    with pytest.raises(UsageError, match="made for chunks of 2 steps, but r has 16"):
        from_config(config, overrides=["dataset_stats=stats.json", "r.action_size=16"])


def test_robots_of_one_type(tmp_path):
    record(tmp_path / "a/0.mcap", [[1, 2]] * 2, image=np.zeros((8, 8, 3), np.uint8))

    def config(side="left", **settings):
        robots = {
            name: robot(["a"], images=[camera("c", "/top", camera_type=slot)], **own)
            | {"embodiment_type": "t"}
            for name, slot, own in (("A", "left", {}), ("B", side, settings))
        }
        return write_yaml(tmp_path, {"embodiment_datasets": robots, "processor": {}})

    with pytest.raises(UsageError, match="embodiment_type of its own"):
        from_config(config("right"))
    with pytest.warns(RoboreelWarning, match="takes a live observation as A does"):
        from_config(config(resize="pad"))


def test_a_dot_in_a_name_does_not_pool_robots(tmp_path):
    record(tmp_path / "a/0.mcap", [[0], [1]])
    record(tmp_path / "b/0.mcap", [[100], [101]])
    robots = {"so_v1.0": robot(["a"], 1), "koch_v2.0": robot(["b"], 1)}
    config = {"embodiment_datasets": robots, "processor": {"norm_default_mode": "min/max"}}
    batch = from_config(write_yaml(tmp_path, config)).batch(range(4))
    assert batch["proprio"].ravel().tolist() == [-1, 1, -1, 1]


def test_validation_has_the_shapes_of_training(tmp_path):
    for name in ("a/0", "a/1"):
        record(tmp_path / f"{name}.mcap", [[1, 2]] * 2)
    record(tmp_path / "b/0.mcap", [[1, 2, 3]] * 2, image=np.zeros((8, 8, 3), np.uint8))
    robots = {"A": robot(["a"]), "B": robot(["b"], 3, images=[camera("c", "/top")])}
    config = {"val_set_proportion": 0.5, "embodiment_datasets": robots, "processor": {}}
    dataset = from_config(write_yaml(tmp_path, config), "val")
    assert (dataset[0]["proprio"].tolist(), dataset[0]["camera_is_pad"]) == ([[1, 2, 0]], {"c": 1})
    assert dataset.processors["A"].prepare({JOINTS: [1, 2]})["proprio"].tolist() == [[1, 2, 0]]


def test_a_directory_listed_twice_does_not_leak_into_validation(tmp_path):
    for episode in range(4):
        record(tmp_path / f"a/{episode}.mcap", [[episode, 0]] * 2)
    with pytest.raises(UsageError, match="listed twice, which puts its episode 2 in both"):
        from_config(write_yaml(tmp_path, {"r": robot(["a", "a"], val_set_proportion=0.25)}))


def test_load_images_does_not_change_the_steps(tmp_path):
    write_mcap(tmp_path / "a/0.mcap", teleop(10))
    own = robot(["a"], images=[camera("c", "/top/image/compressed")], load_images=False)
    dataset = from_config(write_yaml(tmp_path, {"r": own}))
    assert (len(dataset), dataset[0]["action"]["arm"][:, 0].tolist()) == (10, [0, 4])


def test_a_topic_may_be_in_the_mapping_too(tmp_path):
    record(tmp_path / "a/0.mcap", [[1, 2]] * 2, image=np.full((8, 8, 3), 7, np.uint8))
    own = robot(["a"], images=[camera("c", "/top")], mcap={"images": "/top", "features": None})
    assert from_config(write_yaml(tmp_path, {"r": own}))[0]["images"]["c"].mean() == 7


def test_a_faulty_step_is_named_and_can_be_left_out(tmp_path):
    for episode in range(3):
        poses = [[0] * 6 + [float((episode, step) != (1, 5))] for step in range(9)]
        entries = [as_json("/p", START + 40 * MS * n, pose) for n, pose in enumerate(poses)]
        write_mcap(tmp_path / f"a/{episode}.mcap", entries)
    processor = {"action_state_transforms": [{"_target_": "RelativePoses", "keys": ["arm"]}]}
    config = write_yaml(tmp_path, {"r": robot(["a"], 7, "/p"), "processor": processor})
    with pytest.raises(DataError, match=r"episode 1 .*step 4: part 'arm'") as caught:
        from_config(config).batch(range(27))
    assert caught.value.code == "zero-rotation"
    for episode in (1, "1", "1.mcap"):
        overrides = {"r.dataset_groups.0.exclude_episodes": {"a": [episode]}}
        dataset = from_config(config, overrides=overrides)
        assert len(dataset.batch(range(len(dataset)))["action"]) == 18


def test_a_live_history_of_scalars(tmp_path):
    record(tmp_path / "a/0.mcap", [[step] for step in range(9)])
    config = {
        "r": robot(["a"], 1, obs_size=3),
        "processor": {"action_state_transforms": [RELATIVE]},
    }
    dataset = from_config(write_yaml(tmp_path, config))
    dataset.processor.save(tmp_path / "processor.json")
    processor, live = roboreel.Processor.load(tmp_path / "processor.json"), {JOINTS: [3, 4, 5]}
    assert processor.prepare(live)["proprio"].tolist() == [[3], [4], [5]]
    assert processor.restore(dataset[5]["action"], live)["arm"].tolist() == [[5], [6]]
    with pytest.raises(UsageError, match="array of numbers, but is None"):
        processor.prepare({JOINTS: None})
    with pytest.raises(UsageError, match="Expected 1 values for 'arm'"):
        processor.restore({"arn": np.zeros((2, 1))}, live)


def test_empty_val_transforms_keep_the_training_ones(tmp_path):
    record(tmp_path / "a/0.mcap", [[1, 2]] * 2, image=(white := np.full((8, 8, 3), 255, "u1")))
    halved = {"c": [{"_target_": "Normalize", "mean": 0, "std": 2}]}
    config = {
        "r": robot(["a"], images=[camera("c", "/top")]),
        "processor": {"train_transforms": halved, "val_transforms": {}},
    }
    processor = from_config(write_yaml(tmp_path, config)).processor
    assert processor.prepare({JOINTS: [1, 2], "/top": white})["pixel_values"]["c"].mean() == 0.5
