import json
import pickle
import shutil

import numpy as np
import pytest

import roboreel
from roboreel import RoboreelWarning, UsageError, from_config
from tests.fixtures.configs import JITTER, RELATIVE, embodiment, part, write_config, write_yaml
from tests.fixtures.lerobot import FRONT, build, state, video_file
from tests.fixtures.mcap import teleop, write_mcap
from tests.fixtures.reading import command
from tests.fixtures.video import decode_all, shown

MERGER = {
    "_target_": "g05.data_processor.transforms.action_state_merger.PaddingActionMerger",
    "merge": True,
}
SLOTS = {
    "max_action_shape_meta": {"grip": 1, "arm": 3},
    "max_state_shape_meta": {"arm": 3, "grip": 1},
}


def test_the_form_before_a_processor(tmp_path):
    sample = from_config(write_config(tmp_path, action_size=3, obs_size=2, obs_stride_second=0.2))[
        5
    ]
    np.testing.assert_array_equal(sample["action"]["arm"], state([6, 6, 6], 2), strict=True)
    assert sample["action"]["grip"].tolist() == [[-5.25], [-6.25], [-6.25]]
    assert (sample["action_is_pad"].tolist(), sample["state_is_pad"].tolist()) == (
        [False, True, True],
        [True, False],
    )
    assert (shown(sample["images"]["head"]), sample["state"]["arm"][:, 0].tolist()) == (
        [4, 5],
        [4, 5],
    )
    assert (sample["idx"], sample["frequency"], sample["episode_index"]) == (5, 10, 1)


def test_the_form_after_one(tmp_path):
    images = [
        {"_target_": "g05.data_processor.transforms.image.ToTensor"},
        {"_target_": "torchvision.transforms.Normalize", "mean": 0.5, "std": 0.5},
    ]
    processor = {
        "action_state_transforms": [RELATIVE],
        "action_state_merger": MERGER | SLOTS,
        "train_transforms": {"head": images},
    }
    sample = pickle.loads(pickle.dumps(from_config(write_config(tmp_path, processor))))[1]
    assert sample["action"].tolist() == [[-1.25, 1, 1, 0], [-2.25, 2, 2, 0]]
    assert sample["gt_action"].tolist() == [[-1.25, 2, 2.125, 0], [-2.25, 3, 3.125, 0]]
    assert (
        sample["action_dim_is_pad"].tolist()
        == (~sample["action_op_mask"]).tolist()
        == [False, False, False, True]
    )
    assert (sample["proprio"].tolist(), sample["proprio_dim_is_pad"].tolist()) == (
        [[1, 1.125, 0, 0]],
        [False, False, True, True],
    )
    assert (sample["action_parts_meta"], sample["embodiment"]) == ({"grip": 1, "arm": 3}, "Robot")
    head = sample["pixel_values"]["head"]
    assert (head.shape, head.dtype, head.min(), shown(head)) == (
        (1, 3, 32, 48),
        np.float32,
        -1,
        [1],
    )


@pytest.mark.parametrize("stepwise", [False, True])
def test_statistics_follow_transforms_split_and_padding_without_video(tmp_path, stepwise):
    processor = {
        "action_state_transforms": [RELATIVE],
        "norm_default_mode": "min/max",
        "use_stepwise_action_norm": stepwise,
    }
    config = write_config(tmp_path, processor, val_set_proportion=0.3, load_images=False)
    video_file(tmp_path / "data").write_bytes(b"gone")
    train, val = (from_config(config, split) for split in ("train", "val"))
    found = val.processor.statistics
    assert (found["action"]["arm"]["global_min"], found["action"]["arm"]["global_max"]) == (
        [1, 1],
        [2, 2],
    )
    assert found["state"]["arm"]["global_max"] == [6, 6.125]
    assert train[0]["action"][:, 0].tolist() == ([0, 0] if stepwise else [-1, 1])
    assert (len(train), len(val), roboreel.statistics(train)["action/arm"]["count"].tolist()) == (
        7,
        5,
        [8],
    )


def test_a_saved_processor_serves_without_the_dataset(tmp_path):
    processor = {
        "action_state_transforms": [RELATIVE],
        "norm_default_mode": "z-score",
        "train_transforms": {"head": [JITTER]},
    }
    dataset = from_config(
        write_config(
            tmp_path, processor | {"action_state_merger": MERGER | SLOTS}, val_set_proportion=0.3
        ),
        "val",
    )
    sample = dataset[1]
    live = {
        "observation.state": state(8),
        FRONT: decode_all(video_file(tmp_path / "data"))[8].transpose(1, 2, 0),
    }
    dataset.processor.save(tmp_path / "processor.json")
    shutil.rmtree(tmp_path / "data")
    loaded = roboreel.Processor.load(tmp_path / "processor.json")
    prepared = loaded.prepare(live)
    np.testing.assert_array_equal(prepared["proprio"], sample["proprio"])
    assert np.abs(prepared["pixel_values"]["head"] - sample["pixel_values"]["head"]).mean() < 0.03
    commands = loaded.restore(sample["action"], live)
    np.testing.assert_allclose(commands["arm"], state([9, 10], 2), 1e-6)
    np.testing.assert_allclose(commands["grip"], [[-8.25], [-9.25]], 1e-6)


def test_dataset_stats_json_is_written_read_and_refused_for_other_transforms(tmp_path):
    config = write_config(
        tmp_path, {"action_state_transforms": [RELATIVE], "norm_default_mode": "q01/q99"}
    )
    assert command("stats", config, "--write").returncode == 0
    stored = json.loads((tmp_path / "dataset_stats.json").read_text())
    assert stored["Robot"]["action"]["arm"]["stepwise_q99999"] == [[1, 1], [2, 2]]
    reading = ["dataset_stats=dataset_stats.json"]
    np.testing.assert_equal(from_config(config, overrides=reading)[3], from_config(config)[3])
    with pytest.raises(UsageError, match="made for other"):
        from_config(config, overrides=[*reading, "processor.action_state_transforms=null"])
    stored["Robot"]["state"]["arm"]["global_q01"] = [0, 0, 0]
    (tmp_path / "dataset_stats.json").write_text(json.dumps(stored))
    with (
        pytest.warns(RoboreelWarning, match="does not say"),
        pytest.raises(UsageError, match="state part 'arm'"),
    ):
        from_config(config, overrides=reading)


def test_random_transforms_follow_seed_epoch_and_sample(tmp_path):
    config = write_config(
        tmp_path, {"train_transforms": {"head": [JITTER | {"brightness": [0.1, 0.9]}]}}
    )

    def red(indices, epoch=0, **options):
        return (
            from_config(config, **options)
            .batch(indices, epoch)["pixel_values"]["head"][:, 0, 0, -1, 0]
            .tolist()
        )

    assert red([3, 4]) == red([4, 3])[::-1]
    assert len({*red([3, 4]), *red([3], epoch=1), *red([3], seed=1)}) == 4
    loader = roboreel.Loader(from_config(config), 1, shuffle=False)
    loader.set_epoch(5)
    assert [next(iter(loader))["pixel_values"]["head"][0, 0, 0, -1, 0]] == red([0], epoch=5)


@pytest.fixture
def two_robots(tmp_path):
    build(tmp_path / "data")
    write_mcap(tmp_path / "bags/0.mcap", teleop(20))
    meta = {
        "action": [part("arm", "/commands.position", 0, 3)],
        "state": [part("arm", "/joint_states.position", 0, 3)],
        "images": [{"key": "top", "lerobot_key": "/top/image/compressed", "shape": [3, 32, 48]}],
    }
    return {
        "embodiment_datasets": {
            "one": embodiment(),
            "two": embodiment("bags", shape_meta=meta, action_size=3),
        }
    }


@pytest.mark.parametrize("processed", [False, True])
def test_different_robots_share_a_batch(tmp_path, two_robots, processed):
    config = two_robots | ({"processors": {"one": {}, "two": {}}} if processed else {})
    dataset = from_config(write_yaml(tmp_path, config))
    batch = dataset.batch([14, 1])
    images = batch["pixel_values" if processed else "images"]
    assert (shown(images["top"][0]), shown(images["head"][1]), batch["frequency"].tolist()) == (
        [2],
        [1],
        [25, 10],
    )
    assert (batch["camera_is_pad"]["top"].tolist(), batch["camera_is_pad"]["head"].tolist()) == (
        [False, True],
        [True, False],
    )
    assert batch["action_is_pad"].tolist() == [[False] * 3, [False, False, True]]
    mask = batch["proprio_dim_is_pad"] if processed else batch["state_dim_is_pad"]["arm"]
    assert mask.tolist() == [[False] * 3, [False, False, True]]
    assert (batch["proprio"] if processed else batch["state"]["arm"]).tolist() == [
        [[8, 8.0625, 8.125]],
        [[1, 1.125, 0]],
    ]
    assert dataset[1].keys() == dataset[14].keys()


def test_a_robot_of_a_mixture_is_deployed_with_the_shapes_of_training(tmp_path, two_robots):
    dataset = from_config(write_yaml(tmp_path, two_robots | {"processors": {"one": {}, "two": {}}}))
    dataset.processors["one"].save(tmp_path / "one.json")
    live = {"observation.state": state(1), FRONT: decode_all(video_file(tmp_path / "data"))[1]}
    processor = roboreel.Processor.load(tmp_path / "one.json")
    prepared = processor.prepare(live)
    assert prepared["proprio"].tolist() == [[1, 1.125, 0]]
    assert prepared["proprio_dim_is_pad"].tolist() == [False, False, True]
    assert prepared["camera_is_pad"] == {"head": False, "top": True}
    assert shown(prepared["pixel_values"]["head"]) == [1]
    np.testing.assert_array_equal(prepared["pixel_values"]["top"], np.zeros((1, 3, 32, 48)))
    with pytest.raises(UsageError, match=r"\[steps, width\]"):
        processor.restore(np.zeros(3), live)


def test_weights(tmp_path, two_robots):
    for name, weight in (("one", 2.5), ("two", 0.25)):
        two_robots["embodiment_datasets"][name]["dataset_groups"][0]["weight"] = weight
    config = write_yaml(tmp_path, two_robots)
    dataset = from_config(config)
    rows = [dataset.batch(range(35), epoch)["index"].tolist() for epoch in (0, 1)]
    assert [own[:30] for own in rows] == [[*range(12)] * 2 + [*range(e, 12, 2)] for e in (0, 1)]
    assert [own[30:] for own in rows] == [
        [(i * 13 + epoch * 1000003 + 1) % 20 for i in range(5)] for epoch in (0, 1)
    ]
    assert len(from_config(config, overrides={"use_weight_for_sampling": False})) == 32
    assert len(from_config(config, overrides=["use_weight_normalization=true"])) == 27 + 4
    for shuffle in (True, "blocks"):
        assert sorted(
            i for batch in roboreel.Loader(dataset, 8, shuffle) for i in batch["idx"]
        ) == list(range(35))


def test_anchors_loads_and_references(tmp_path, monkeypatch):
    build(tmp_path / "data")
    (tmp_path / "shared.yaml").write_text(
        "merger: {_target_: ConcatLeftAlign, action_target_dim: '${width}'}\nwidth: 5\n"
    )
    (tmp_path / "robot.yaml").write_text(
        "Robot:\n  action_size: 2\n  dataset_groups: [{dataset_dirs: [data]}]\n  shape_meta:"
        " &meta\n    action: [{key: arm, lerobot_key: action, raw_shape: 3, shape:"
        " '${.raw_shape}'}]\nprocessor:\n  shape_meta: *meta\n  action_state_merger:"
        " ${oc.load:shared.yaml,merger}\n  norm_tail_scale: 1e-4\n  vlm_x: 1\n"
    )
    with pytest.warns(RoboreelWarning, match="skipped: vlm_x"):
        assert from_config(tmp_path / "robot.yaml", overrides=["Robot.action_size=4"])[0][
            "action"
        ].shape == (4, 5)


def test_users_add_transforms(tmp_path):
    class Scale(roboreel.transforms.Transform):
        by: float

        def __call__(self, parts):
            return parts.changed("action", ["arm"], lambda _, values: values * self.by)

    roboreel.transforms.register("mine.Scale", Scale)
    config = write_config(
        tmp_path, {"action_state_transforms": [{"_target_": "mine.Scale", "by": 10}]}
    )
    assert from_config(config)[0]["action"][0, 0] == 10
    before = roboreel.statistics(from_config(config))["action/arm"]["max"]
    roboreel.transforms.register("mine.Scale", lambda by: Scale(by=2 * by))
    after = roboreel.statistics(from_config(config))["action/arm"]["max"]
    np.testing.assert_array_equal(after, 2 * before)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (
            "processor.train_transforms={hed: []}",
            "processor.train_transforms has .*'hed' is in only one",
        ),
        (
            "processor.action_state_merger.max_action_shape_meta={arm: 3}",
            "action part 'grip' has no slot",
        ),
        (
            "processor.action_state_merger.max_action_shape_meta.arm=1",
            "part 'arm' has 2 values, but its slot .* has 1",
        ),
        (
            "Robot.shape_meta.action.0.shape=9",
            r"action\[0\] \(part 'arm'\): shape is 9.*Write shape: 2",
        ),
        ("Robot.shape_meta.action.1.key=null", r"action\[1\].key: key is null"),
        (
            "Robot.shape_meta.action.1.start_index=3",
            r"action\[1\] \(part 'grip'\).*reach to 4, but action has 3",
        ),
        (
            "Robot.shape_meta.images.0.raw_shape=[3,720,1280]",
            r"part 'head'.*raw_shape is \[3, 720, 1280\]",
        ),
        (
            "Robot.shape_meta.state.0.lerobot_key=observation.stat",
            "part 'arm'.*Did you mean 'observation.state'",
        ),
        (
            "Robot.shape_meta.state.0.start_idx=1",
            r"state\[0\] \(part 'arm'\).*Did you mean 'start_index'",
        ),
        ("val_set_proporton=0.1", "Did you mean 'val_set_proportion'"),
        (
            "processor.norm_default_mode=zscore",
            "norm_default_mode: 'zscore' is no normalisation mode",
        ),
        ("processor.norm_exception_mode={action: {grop: dummy}}", "Did you mean 'grip'"),
        (
            "processor.action_state_transforms=[{_target_: RelativeJointTransform, keys: [grip]}]",
            r"transforms\[0\]: there is no state part 'grip'",
        ),
        (
            "processor.action_filter={_target_: os.system, command: ls}",
            "'os.system' is not registered",
        ),
        ("processor.dummy_clip_default=[1, -1]", "least, most"),
        ("Robot.dataset_groups.0.exclude_episodes={date: [1]}", "Did you mean 'data'"),
        ("Robot.action_size=${eval:1+1}", "evaluates nothing"),
        ("Robot.action_size=${Robot.action_size}", "refers to itself"),
        (
            "Robot.type=g05.data.DroidLerobotDatset",
            "Did you mean 'DroidLerobotDataset'",
        ),
    ],
)
def test_mistakes_name_file_key_and_part(tmp_path, override, message):
    config = write_config(tmp_path, {"action_state_merger": MERGER | SLOTS})
    with pytest.raises(UsageError, match=f"robot.yaml: .*{message}"):
        from_config(config, overrides=[override])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("Robot.shape_meta.images.0.time_offset=1", "reads the future"),
        ("Robot.lerobot_ds_version=2.1", "is v3.0"),
        ("action_size=16", "Robot has its own action_size, 2"),
        ("processor.camera_size_config={hed: [8, 8]}", "Did you mean 'head'"),
    ],
)
def test_warnings(tmp_path, override, message):
    with pytest.warns(RoboreelWarning, match=message):
        from_config(write_config(tmp_path), overrides=[override])


def test_no_validation_set_unless_asked(tmp_path):
    with pytest.raises(UsageError, match="val_set_proportion"):
        from_config(write_config(tmp_path), "val")
