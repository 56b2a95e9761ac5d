"""Processors: what they pair by name, what they refuse, and what they say of their statistics."""

import json
import shutil

import numpy as np
import pytest

import roboreel
from roboreel import Dataset, Processor, RoboreelWarning, UsageError, from_config
from roboreel import transforms as T
from tests.fixtures.configs import part, write_yaml
from tests.fixtures.images import DEPTH, LEFT, RIGHT, USUAL, record, texture

STATE = "observation.state"


def configure(folder, obs_size=1, transform="RelativeJoints", **processing):
    meta = {
        "action": [part("arm", "action", 0, 3)],
        "state": [part("arm", STATE, 0, 3)],
        "images": [{"key": "eye", "lerobot_key": LEFT, "shape": [3, 16, 16]}],
    }
    robot = {"action_size": 2, "obs_size": obs_size, "shape_meta": meta}
    robot["dataset_groups"] = [{"dataset_dirs": ["data"]}]
    processing["action_state_transforms"] = [{"_target_": transform, "keys": ["arm"]}]
    return write_yaml(folder, {"robot": robot, "processor": processing})


@pytest.fixture
def source(tmp_path):
    return record(tmp_path / "data", states=("grip", "a", "b"))


def saved(processor, folder):
    processor.save(folder / "processor.json")
    return Processor.load(folder / "processor.json")


@pytest.mark.parametrize("history", [None, [-2, 0]])
def test_the_usual_recipe_without_yaml(source, tmp_path, history):
    windows = {"action": range(2)} | ({STATE: history, LEFT: history} if history else {})
    options = {"windows": windows, "image_size": 24, "resize": "pad", "interpolation": "area"}
    relative = T.RelativeActions(exclude=["grip"])
    statistics = roboreel.statistics(Dataset(source, transform=relative, **options))
    assert statistics["action"]["min"].tolist() == [1, 1, 71]
    steps = [relative, T.NormalizeFeatures(statistics, "q01/q99")]
    training = Dataset(
        source, image_transforms=USUAL, transform=[*steps, T.StateDropout(1)], **options
    )
    processor = saved(Processor.from_dataset(training), tmp_path)
    assert (processor.fps, processor.names[STATE]) == (10, ["grip", "a", "b"])

    steady = [T.CenterScaleCrop(0.975), T.Normalize(0.5, 0.5)]
    batch = Dataset(source, image_transforms=steady, transform=steps, **options).batch([3, 9, 10])
    live = Dataset(source, windows=windows).batch([3, 9, 10])
    prepared = processor.prepare(live)
    assert prepared.keys() == {STATE, LEFT, RIGHT, DEPTH, "task"}
    np.testing.assert_equal(prepared, {key: batch[key] for key in prepared})
    np.testing.assert_allclose(
        processor.restore(batch["action"], live)["action"], live["action"], 1e-5
    )
    np.testing.assert_allclose(
        relative.inverse(steps[1].inverse(batch))["action"], live["action"], 1e-5
    )
    one = {key: values[1] for key, values in live.items()}
    np.testing.assert_equal(processor.prepare(one)[LEFT], batch[LEFT][1])
    np.testing.assert_allclose(
        processor.restore(batch["action"][1], one)["action"], one["action"], 1e-5
    )


def test_what_cannot_be_saved_or_paired(source, tmp_path):
    with pytest.raises(UsageError, match="cannot be saved"):
        Processor.from_dataset(Dataset(source, transform=dict.copy))
    other = record(tmp_path / "other", states=("b", "a", "wrist"))
    with pytest.raises(UsageError, match="'grip' of the action has no partner"):
        Dataset(other, transform=T.RelativeActions())
    assert Dataset(other, transform=T.RelativeActions([-1]))[8]["action"].tolist() == [2, 2, 88]


@pytest.mark.parametrize("transform", ["RelativeJoints", "DeltaActions"])
def test_a_config_pairs_joints_by_name(source, tmp_path, transform):
    dataset = from_config(configure(tmp_path, transform=transform))
    sample, processor = dataset[8], saved(dataset.processor, tmp_path)
    assert sample["action"][0].tolist() == [2, 2, 2]
    state = dict(zip(["grip", "a", "b"], source.episodes[1][STATE][1], strict=True))
    restored = processor.restore(sample["action"], {STATE: dict(sorted(state.items()))})
    np.testing.assert_allclose(restored["arm"], sample["gt_action"])
    assert json.loads((tmp_path / "processor.json").read_text())["version"] == 2


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (np.zeros(5), r"had 3 values in training \(grip, a, b\)"),
        ([0, np.nan, 0], r"\[1\] \(a\) is NaN"),
        ([[0, 0, 0], [0, 0, np.inf]], "infinite"),
        (np.zeros((3, 3)), "pass batched=True"),
        (np.zeros((4, 2, 3)), "for each of 4 observations"),
        ({"a": 1}, "lacks 'grip'"),
    ],
)
def test_wrong_states(source, tmp_path, state, message):
    processor = from_config(configure(tmp_path, obs_size=2)).processor
    with pytest.raises(UsageError, match=message):
        processor.prepare({STATE: state, LEFT: texture(0)})


def test_a_batch_is_no_history(source, tmp_path):
    dataset = from_config(configure(tmp_path, obs_size=2, norm_default_mode="z-score"))
    batch, processor = dataset.batch([2, 9]), dataset.processor
    live = Dataset(source).batch([2, 9])
    with pytest.raises(UsageError, match="batched=True or batched=False"):
        processor.restore(batch["action"], live)
    restored = processor.restore(batch["action"], live, batched=True)
    np.testing.assert_allclose(restored["arm"], batch["gt_action"], 1e-5)
    with pytest.raises(UsageError, match="one chunk for each"):
        processor.restore(batch["action"][0], live, batched=True)
    with pytest.raises(UsageError, match="NaN"):
        processor.restore(batch["action"] * np.nan, live, batched=True)
    prepared = processor.prepare(
        Dataset(source, windows={STATE: [-1, 0], LEFT: [-1, 0]}).batch([2, 9])
    )
    np.testing.assert_equal(prepared, {key: batch[key] for key in prepared})


def test_clamped_targets_are_counted(source, tmp_path):
    config = configure(tmp_path, norm_default_mode="z-score", norm_clip=None)
    batch = from_config(config).batch(range(12))
    targets = batch["action"][~batch["action_is_pad"]]
    count = (np.abs(targets) > 1.2).any(axis=1).sum()
    for _ in ("measured", "cached"):
        with pytest.warns(RoboreelWarning, match=f"clamps {count} of the 22 action targets"):
            dataset = from_config(config, overrides={"processor.norm_clip": 1.2})
    np.testing.assert_array_equal(
        dataset.batch(range(12))["action"], batch["action"].clip(-1.2, 1.2)
    )


def test_statistics_from_other_data_say_so(source, tmp_path):
    config = configure(tmp_path, norm_default_mode="z-score", norm_clip=None)
    from_config(config).save_statistics(tmp_path / "stats.json")
    shutil.move(tmp_path / "data", tmp_path / "moved")
    stored = {"dataset_stats": "stats.json"}
    from_config(config, overrides=stored | {"robot.dataset_groups.0.dataset_dirs": ["moved"]})
    record(tmp_path / "data", first=1, states=("grip", "a", "b"))
    with pytest.warns(RoboreelWarning, match="measured on other data") as said:
        from_config(config, overrides=stored)
    assert len(said) == 1
