"""`roboreel.datasets`, `roboreel.config` and image transforms in LeRobot's trainer."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import yaml

import roboreel
from roboreel import RoboreelError, RoboreelWarning
from roboreel._integrations.lerobot.layout import mixed_features
from roboreel._sampling.workers import Workers
from tests.fixtures.lerobot import FRONT, build, set_info
from tests.fixtures.mcap import AIRBOT, ENV_CAMERA, airbot_folder
from tests.fixtures.training import run_training, write_config

STATE, WRIST = "observation.state", "observation.images.wrist"
LANGUAGE = "language_persistent"


@pytest.fixture
def mix(tmp_path, monkeypatch):
    def mix(*argv, **settings):
        if not argv:
            shutil.rmtree(tmp_path / "run", ignore_errors=True)
        return run_training(monkeypatch, "-c", write_config(tmp_path, **settings), *argv)

    return mix


@pytest.fixture
def raw_batches(monkeypatch):
    """Each batch before the policy's processors, validation's too."""
    from lerobot.scripts import lerobot_train

    seen, prepare = [], lerobot_train._preprocess_dataset_batch

    def watch(batch, *rest):
        seen.append(dict(batch))
        return prepare(batch, *rest)

    monkeypatch.setattr(lerobot_train, "_preprocess_dataset_batch", watch)
    return seen


def joined(batches, key):
    return torch.cat([batch[key] for batch in batches]).numpy()


def column(source, key):
    return np.concatenate([episode[key] for episode in source.episodes])


def saved_config(folder, step):
    return folder / f"run/checkpoints/{step:06}/pretrained_model/train_config.json"


def two_robots(folder):
    """10 steps of 3 joints, and 30 steps of 5 joints once they are at the same rate."""
    build(folder / "small", [5, 5], "v2.1")
    build(folder / "large", [30, 30], cameras=("top", WRIST), fps=20, width=5)
    return [
        {"path": "small", "probability": 0.75},
        {"path": "large", "probability": 0.25, "edits": [{"rename": {"top": FRONT}}]},
    ]


def test_a_mixture_is_sampled_padded_measured_and_resumed(tmp_path, mix, raw_batches, monkeypatch):
    jitter = [{"_target_": "ColorJitter", "brightness": 0.5}]
    section = {"datasets": two_robots(tmp_path), "fps": 10, "image_transforms": jitter}
    settings = {"roboreel": section, "steps": 12, "save_checkpoint": True, "save_freq": 7}
    steps = mix(**settings)
    epoch = raw_batches[:10]
    is_small = joined(epoch, "dataset_index") == 0
    assert is_small.sum() == 30
    assert (joined(epoch, "action_dim_is_pad") == is_small[:, None] & (np.arange(5) > 2)).all()
    assert (joined([batch["camera_is_pad"] for batch in epoch], WRIST) == is_small).all()
    assert {key for key in epoch[0] if "image" in key} == {FRONT, WRIST}
    assert not joined(epoch, WRIST)[is_small].any()
    for key in ("action", STATE):
        seen = joined([batch for batch, _ in steps[:10]], key)
        np.testing.assert_allclose(seen[is_small][..., 3:], 0, atol=1e-5)

    small = column(roboreel.open(tmp_path / "small"), STATE)
    large = column(roboreel.open(tmp_path / "large"), STATE)[::2]
    rows = joined(epoch, "index")[is_small]
    np.testing.assert_array_equal(joined(epoch, STATE)[is_small, :3], small[rows])
    saved = json.loads(saved_config(tmp_path, 7).read_text())
    assert not saved["trackio"]["push_to_hub"]
    found = json.loads((Path(saved["dataset"]["root"]) / "meta/stats.json").read_text())[STATE]
    sampled = np.concatenate([np.repeat(small, 9, axis=0), large[:, :3]])
    for name, measure in {
        "mean": lambda values: values.mean(axis=0),
        "std": lambda values: values.std(axis=0),
        "q90": lambda values: np.quantile(values, 0.9, axis=0, method="inverted_cdf"),
    }.items():
        np.testing.assert_allclose(found[name], [*measure(sampled), *measure(large[:, 3:])], 1e-5)

    resume = f"--config_path={saved_config(tmp_path, 7)}", "--resume=true"
    started, run = [], Workers.running
    monkeypatch.setattr(Workers, "running", lambda *given: started.append(given[1]) or run(*given))
    resumed = mix(*resume, "--roboreel.processes=2", **settings)
    assert started == [2]
    for (again, loss), (first, first_loss) in zip(resumed, steps[7:], strict=True):
        assert loss == pytest.approx(first_loss, rel=1e-4)
        for key in ("action", FRONT, WRIST):
            assert torch.equal(again[key], first[key])


def test_resuming_tells_of_data_that_has_changed_or_cannot_be_found(tmp_path, mix, monkeypatch):
    build(tmp_path / "data", [4])
    settings = {"roboreel": {"datasets": ["data"]}, "steps": 1, "save_checkpoint": True}
    mix(**settings)
    resume = f"--config_path={saved_config(tmp_path, 1)}", "--resume=true"
    shutil.rmtree(tmp_path / "data")
    build(tmp_path / "data", [4, 2])
    with pytest.raises(RoboreelWarning, match="had 4 frames at the checkpoint and has 6"):
        run_training(monkeypatch, *resume)
    shutil.rmtree(json.loads(saved_config(tmp_path, 1).read_text())["dataset"]["root"])
    with pytest.raises(RoboreelError, match="Give the run's config as well"):
        run_training(monkeypatch, *resume)
    assert len(mix(*resume, **settings | {"steps": 2, "save_checkpoint": False})) == 1


def test_formats_mix_and_validation_is_limited_and_plain(tmp_path, mix, raw_batches):
    build(tmp_path / "stored", [6] * 4)
    airbot_folder(tmp_path / "recorded", 8)
    recorded = {"path": "recorded", "mcap": AIRBOT, "rename": {ENV_CAMERA: FRONT}, "relabel": "go"}
    section = {"datasets": ["stored", recorded], "image_size": [64, 96], "shuffle": "rolling"}
    dataset = {"eval_split": 0.3, "image_transforms": {"enable": True}}
    with pytest.warns(RoboreelWarning):
        mix(roboreel=section, dataset=dataset, steps=7, eval_steps=7, max_eval_samples=6)
    plain = roboreel.Dataset(roboreel.open(tmp_path / "stored"))
    for batches, is_training in ((raw_batches[:7], True), (raw_batches[7:], False)):
        own = joined(batches, "dataset_index") == 0
        rows = joined(batches, "index")[own]
        assert 0 < own.mean() < 1
        assert ((rows < 12) == is_training).all()
        assert np.array_equal(joined(batches, FRONT)[own], plain.batch(rows)[FRONT]) != is_training
    assert len(joined(raw_batches[7:], "index")) == 6


def test_joints_are_matched_by_name(tmp_path, mix, raw_batches):
    for name in ("abc", "cab"):
        feature = {"dtype": "float32", "shape": [3], "names": list(name)}
        set_info(build(tmp_path / name, [4]), {"action": feature, STATE: feature})
    build(tmp_path / "wider", [4], width=5)
    mix(roboreel={"datasets": ["abc", "cab", "wider"]})
    states, own = (
        column(roboreel.open(tmp_path / "cab"), STATE),
        joined(raw_batches, "dataset_index"),
    )
    rows = joined(raw_batches, "index")[own == 1]
    np.testing.assert_array_equal(
        joined(raw_batches, STATE)[own == 1, :3], states[rows][:, [1, 2, 0]]
    )


def test_language_columns_reach_the_policy_if_all_datasets_have_them(tmp_path, mix, raw_batches):
    def said(name):
        return [{"role": "assistant", "content": name, "style": "subtask", "timestamp": 0.0}]

    for name in ("first", "second"):
        root = build(tmp_path / name, [2])
        (path,) = root.glob("data/*/*.parquet")
        pq.write_table(pq.read_table(path).append_column(LANGUAGE, [[said(name)] * 2]), path)
        set_info(root, {LANGUAGE: {"dtype": "language", "shape": [1], "names": None}})
    mix(roboreel={"datasets": ["first", "second"]}, steps=1)
    (batch,) = raw_batches
    assert batch[LANGUAGE] == [said(("first", "second")[own]) for own in batch["dataset_index"]]
    sources = [roboreel.open(root), roboreel.open(build(tmp_path / "plain", [2]))]
    with pytest.warns(RoboreelWarning, match=f"Not all datasets have {LANGUAGE}"):
        assert LANGUAGE not in mixed_features(sources, None)


def shape_meta(folder, processor):
    part = {"key": "arm", "raw_shape": 3, "shape": 3}
    meta = {
        "action": [part | {"lerobot_key": "action"}],
        "state": [part | {"lerobot_key": STATE}],
        "images": [{"key": "head", "lerobot_key": FRONT, "shape": [3, 32, 48]}],
    }
    robot = {"action_size": 4, "shape_meta": meta, "val_set_proportion": 0.3}
    robot["dataset_groups"] = [{"dataset_dirs": [str(build(folder / "data", [6, 6, 6]))]}]
    config = {"robot": robot} | ({"processor": processor} if processor else {})
    (path := folder / "robot.yaml").write_text(yaml.safe_dump(config))
    return path


def test_the_policy_gets_what_a_shape_meta_config_gives(tmp_path, mix, raw_batches):
    path = shape_meta(
        tmp_path,
        {
            "action_state_transforms": [{"_target_": "RelativeJoints", "keys": ["arm"]}],
            "norm_default_mode": "q01/q99",
            "train_transforms": {"head": [{"_target_": "Normalize", "mean": 0.5, "std": 0.5}]},
        },
    )
    with pytest.warns(RoboreelWarning, match="Put the processor in"):
        steps = mix(roboreel={"config": "robot.yaml"}, eval_steps=3)
    rows = joined(raw_batches[:3], "index")
    assert sorted(rows) == list(range(12))
    expected, seen = roboreel.from_config(path).batch(rows), [batch for batch, _ in steps]
    np.testing.assert_allclose(joined(seen, "action"), expected["action"], atol=1e-6)
    np.testing.assert_allclose(joined(seen, STATE), expected["proprio"][:, 0], atol=1e-6)
    np.testing.assert_array_equal(joined(seen, "action_is_pad"), expected["action_is_pad"])
    np.testing.assert_allclose(
        joined(raw_batches[:3], "observation.images.head") * 2 - 1,
        expected["pixel_values"]["head"][:, 0],
        atol=1e-5,
    )
    assert len(joined(raw_batches[3:], "index")) == 6
    assert len(list((tmp_path / "run").glob("processor_*.json"))) == 1


def test_without_a_processor_the_policy_normalises(tmp_path, mix):
    shape_meta(tmp_path, None)
    with pytest.warns(RoboreelWarning, match="the same steps"):
        states = joined([batch for batch, _ in mix(roboreel={"config": "robot.yaml"})], STATE)
    np.testing.assert_allclose([states[:, 0].mean(), states[:, 0].std()], [0, 1], atol=1e-4)


def test_a_subfolder_and_its_side_files_reach_the_trainer(tmp_path, dataset_for):
    root = build(tmp_path / "all/pick")
    (root / "scores").mkdir()
    for name in ("meta/temporal_proportions_sparse.json", "scores/progress.parquet"):
        (root / name).write_text(name)
    _, dataset = dataset_for(dataset={"root": str(tmp_path / "all"), "subfolder": "pick"})
    assert len(dataset) == 12
    for name in ("meta/temporal_proportions_sparse.json", "scores/progress.parquet"):
        assert (dataset.root / name).read_text() == name


@pytest.mark.parametrize(
    ("flags", "is_uploaded"),
    [((), False), (("--policy.repo_id=me/act", "--trackio.space_id=me/logs"), True)],
)
def test_nothing_is_uploaded_unless_a_place_is_named(tmp_path, dataset_for, flags, is_uploaded):
    build(tmp_path / "data")
    config, _ = dataset_for(*flags, policy={"type": "act", "device": "cpu"})
    assert config.policy.push_to_hub == config.trackio.push_to_hub == is_uploaded


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"datasets": [{"path": "data", "probability": 0.5}, "data"]}, "add up to 1"),
        ({"datasets": [{"path": "data", "probabilty": 1}]}, "Did you mean 'probability'"),
        ({"datasets": ["data", "nowhere"]}, r"datasets\[1\].*nowhere does not exist"),
        ({"datasets": ["data", {"path": "data", "rename": {"action": "a"}}]}, "needs action"),
        ({"datasets": ["data"], "image_transforms": [{"type": "RandomCrop", "size": 8}]}, "Resize"),
        ({"config": "robot.yaml", "overrides": ["robot.action_size=2"]}, "action_size of 2"),
        ({"config": "robot.yaml", "overrides": ["robot.shape_meta.images=[]"]}, "needs a camera"),
    ],
)
def test_data_that_cannot_be_used_is_refused_before_the_model_is_built(
    tmp_path, mix, monkeypatch, section, message
):
    monkeypatch.delattr("lerobot.scripts.lerobot_train.make_policy")
    shape_meta(tmp_path, None)
    with pytest.raises(RoboreelError, match=message):
        mix(roboreel=section)


def test_a_config_for_another_command_is_named(tmp_path, monkeypatch):
    with pytest.raises(RoboreelError, match="is a shape_meta config"):
        run_training(monkeypatch, "-c", shape_meta(tmp_path, None))
    (path := tmp_path / "mapping.yaml").write_text(yaml.safe_dump(AIRBOT))
    with pytest.raises(RoboreelError, match="Indent it under mcap"):
        run_training(monkeypatch, "-c", path)
