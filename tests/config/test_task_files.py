"""Hydra task files, which choose a data file and lay `model.processor` over it."""

import numpy as np
import pytest
import yaml

from roboreel import RoboreelWarning, UsageError, from_config
from tests.fixtures.configs import embodiment, write_config
from tests.fixtures.lerobot import build
from tests.fixtures.reading import command

pytestmark = pytest.mark.filterwarnings("ignore:.*not about loading data")

SLOTS = "${oc.load:configs/data/slots.yaml,widths}"
DATA = {
    "embodiment_datasets": {"toy": embodiment("data/toy")},
    "processors": {
        "toy": {
            "norm_default_mode": "z-score",
            "norm_exception_mode": {"action": {"grip": "none"}},
            "action_filter": {"_target_": "MovingActions", "joint_threshold": 100},
            "action_state_merger": {"_target_": "ConcatMerger", "action_target_dim": 9},
        }
    },
}
MODEL = {
    "images": "${eval:'__import__(\"os\").abort()'}",
    "side": 16,
    "processor": {
        "num_input_cameras": "${model.images}",
        "camera_size_config": {"head": ["${model.side}", 24]},
        "action_state_merger": {
            "_target_": "GroupedMerger",
            "max_action_shape_meta": SLOTS,
            "max_state_shape_meta": SLOTS,
        },
    },
}
TASK = {
    "defaults": [{"override /model": "small"}, {"override /data": "toy"}, "_self_"],
    "model": {
        "processor": {
            "norm_default_mode": "min/max",
            "norm_exception_mode": {"action": {"tail": "tanh"}},
            "action_filter": {"_target_": "ActionFilter"},
        }
    },
}


def write(project, name, values):
    path = project / "configs" / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    header = "# A note.\n# @package _global_\n" * name.startswith("task")
    path.write_text(header + yaml.safe_dump(values, sort_keys=False))
    return path


@pytest.fixture
def task(tmp_path):
    build(tmp_path / "data/toy")
    write(tmp_path, "data/slots", {"widths": {"grip": 1, "tail": 1, "arm": 3}})
    write(tmp_path, "data/toy", DATA)
    write(tmp_path, "model/small", MODEL)
    primary = ["_self_", {"data": None}, {"model": None}, {"task": None}]
    write(tmp_path, "train", {"defaults": primary, "seed": 7, "run": "${now:%Y}"})
    return write(tmp_path, "task/toy", TASK)


def test_the_models_processor_lies_over_the_datas(task):
    dataset = from_config(task)
    sample = dataset[1]
    arm = 2 * (np.array([2, 3]) - 1) / (11 - 1) - 1  # Targets run from row 1 to row 11.
    expected = [[-1.25, 0, arm[0], arm[0], 0], [-2.25, 0, arm[1], arm[1], 0]]
    np.testing.assert_allclose(sample["action"], expected, atol=1e-6)
    assert sample["action_op_mask"].tolist() == [True, False, True, True, False]
    assert (sample["pixel_values"]["head"].shape, dataset.config.seed) == ((1, 3, 16, 24), 7)


@pytest.mark.parametrize("prefix", ["data.", ""])
def test_overrides_reach_the_model_and_the_data(task, prefix):
    overrides = ["model.side=8", f"{prefix}embodiment_datasets.toy.action_size=3"]
    sample = from_config(task, overrides=overrides)[0]
    assert (sample["action"].shape, sample["pixel_values"]["head"].shape[2]) == ((3, 5), 8)


def test_galaxeas_mixture_samples_by_weight_only_if_asked(task, tmp_path):
    weight = "embodiment_datasets.toy.dataset_groups.0.weight=2"
    assert len(from_config(task, overrides=[weight])) == 24
    write(tmp_path, "data/toy", DATA | {"_target_": "g05.data.MixtureLerobotDataset"})
    assert len(from_config(task, overrides=[weight])) == 12
    assert len(from_config(task, overrides=[weight, "use_weight_for_sampling=true"])) == 24


def test_a_task_builds_on_another_and_chooses_anew(task, tmp_path):
    write(tmp_path, "model/wide", {"defaults": ["small"], "side": 40})
    defaults = ["/task/toy", {"override /model": "wide"}, {"optional /logger": "none"}]
    early = {"model": {"processor": {"norm_default_mode": "none"}}}
    for order, first in (([*defaults, "_self_"], 2), (["_self_", *defaults], -0.8)):
        sample = from_config(write(tmp_path, "task/lab/wide", {"defaults": order} | early))[1]
        assert sample["pixel_values"]["head"].shape[2] == 40
        assert sample["action"][0, 2] == pytest.approx(first)


def test_a_data_file_alone_keeps_its_values_and_names_the_task(task, tmp_path):
    changes = "action_filter, action_state_merger, camera_size_config, norm_default_mode, norm_ex"
    with pytest.warns(RoboreelWarning, match=f"task.toy.yaml would change its {changes}"):
        sample = from_config(tmp_path / "configs/data/toy.yaml")[0]
    assert (sample["action"].shape, sample["pixel_values"]["head"].shape[2]) == ((2, 9), 32)
    write(tmp_path, "task/toy", {"defaults": [{"override /data": "toy"}]})
    assert len(from_config(tmp_path / "configs/data/toy.yaml")) == 12  # Without a warning.


@pytest.mark.parametrize(
    ("defaults", "message"),
    [
        ([{"override /data": "toi"}], "toi.yaml, which does not exist. Did you mean 'toy'"),
        ([{"override /model": "small"}], "chooses no data"),
        (["toy"], "includes itself"),
        ([3], r"defaults\[0\]: expected"),
        ("toy", "should be a list"),
    ],
)
def test_mistakes_in_defaults(task, tmp_path, defaults, message):
    with pytest.raises(UsageError, match=message):
        from_config(write(tmp_path, "task/toy", {"defaults": defaults}))


def test_a_setting_that_needs_code_is_refused(task):
    with pytest.raises(UsageError, match="evaluates nothing"):
        from_config(task, overrides=["model.side=${model.images}"])


def test_commands_take_a_task_file(task):
    for name in ("inspect", "check", "stats"):
        done = command(name, task)
        assert done.returncode == 0, done.stderr
    assert "action/arm" in done.stdout


def test_a_number_is_a_mergers_whole_width(tmp_path):
    merger = {"_target_": "PaddingMerger", "merge": True, "max_action_shape_meta": 4}
    config = write_config(tmp_path, {"action_state_merger": merger})
    assert from_config(config)[1]["action"][0].tolist() == [2, 2.125, -1.25, 0]
    with pytest.raises(UsageError, match="3 values, but max_action_shape_meta is 2"):
        from_config(config, overrides=["processor.action_state_merger.max_action_shape_meta=2"])


def test_an_exception_for_an_absent_part_warns(tmp_path):
    config = write_config(tmp_path, {"norm_exception_mode": {"state": {"torso": "tanh"}}})
    with pytest.warns(RoboreelWarning, match="no part 'torso'"):
        assert from_config(config)[1]["proprio"].tolist() == [[1, 1.125]]
