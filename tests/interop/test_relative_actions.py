"""Our statistics of relative actions, against LeRobot's own steps and its own statistics."""

import numpy as np
import pytest
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.datasets import LeRobotDataset, dataset_tools
from lerobot.policies.g05 import processor_g05
from lerobot.policies.groot import processor_groot
from lerobot.processor import PolicyProcessorPipeline, RelativeActionsProcessorStep

import roboreel
from roboreel import RoboreelWarning, UsageError
from roboreel._tools.stored_relative import find_relative
from tests.fixtures.mcap import MS, START, joints, write_mcap
from tests.fixtures.relative import NAMES, arm, assert_describes, chunks

RELATIVE = {"use_relative_actions": True, "device": "cpu", "push_to_hub": False}
NEEDED = {
    "flux3": {
        "conditioning": "frame",
        "condition_on_past_actions": False,
        "action_representation": "absolute",
        "delta_absolute_dims": [],
        "n_obs_steps": 1,
    }
}
POLICIES = sorted(
    name
    for name, config in PreTrainedConfig.get_known_choices().items()
    if hasattr(config, "use_relative_actions") and name != "groot"
)


def targets(policy, dataset, *first_steps, step=RelativeActionsProcessorStep):
    """The whole chunks, as they reach the normaliser."""
    names = dataset.meta.features["action"]["names"]
    relative = step(True, list(policy.relative_exclude_joints), names)
    batch = torch.utils.data.default_collate(dataset.__getitems__(range(len(dataset))))
    found = PolicyProcessorPipeline([*first_steps, relative])(batch)["action"]
    return found[~batch["action_is_pad"].any(dim=1)].flatten(0, 1).double().numpy()


@pytest.mark.parametrize("kind", POLICIES)
def test_every_policy_gets_the_statistics_of_its_targets(tmp_path, dataset_for, kind):
    arm(tmp_path / "data", [70, 4, 90], camera=kind == "flux3")
    config, dataset = dataset_for(policy=RELATIVE | {"type": kind} | NEEDED.get(kind, {}))
    step = (
        processor_g05.G05RelativeJointActionsStep if kind == "g05" else RelativeActionsProcessorStep
    )
    assert_describes(dataset.meta.stats["action"], targets(config.policy, dataset, step=step))


def test_pi05_with_a_history_of_states_subtracts_the_oldest(tmp_path, dataset_for):
    arm(tmp_path / "data", [90])
    with pytest.warns(RoboreelWarning, match="frames before"):
        config, dataset = dataset_for(
            policy=RELATIVE | {"type": "pi05", "use_proprioceptive_memory": True}
        )
    assert_describes(dataset.meta.stats["action"], targets(config.policy, dataset))


def test_groot_measures_its_own_through_our_reader(tmp_path, dataset_for):
    episodes = arm(tmp_path / "data", [50])
    config, dataset = dataset_for(policy=RELATIVE | {"type": "groot"})
    assert_describes(dataset.meta.stats["action"], chunks(episodes, 1, 0))
    own = processor_groot._make_relative_action_training_stats_from_dataset_meta(
        config.policy, dataset.meta
    )
    by_step = chunks(episodes, 40, 1).reshape(-1, 40, 3).mean(0)
    np.testing.assert_allclose(own["action"]["mean"], by_step, atol=1e-4)


def test_mcap_needs_its_joints_in_one_order(tmp_path, dataset_for):
    path = np.random.default_rng(0).normal(size=(61, 3)).cumsum(0).astype("f4") + 40
    entries = [
        entry
        for step in range(60)
        for entry in (
            joints("/state", START + 100 * MS * step, path[step][::-1], NAMES[::-1]),
            joints("/command", START + 100 * MS * step, path[step + 1], NAMES),
        )
    ]
    write_mcap(tmp_path / "data/0.mcap", entries)
    mapping = {"states": ["/state.position"], "actions": ["/command.position"], "task": "wave"}
    with pytest.raises(UsageError, match="the same order, with names"):
        dataset_for(policy=RELATIVE | {"type": "pi05"}, mcap=mapping)
    mapping["states"] = [{"topic": "/state", "field": "position", "names": NAMES}]
    _, dataset = dataset_for(policy=RELATIVE | {"type": "pi05"}, mcap=mapping)
    assert_describes(dataset.meta.stats["action"], chunks([(path[1:], path[:-1])], 50))


def test_lerobots_own_relative_statistics_are_recognised_and_equal_ours(tmp_path):
    arm(root := tmp_path / "data", [300, 20, 200])
    theirs = dataset_tools.recompute_stats(
        LeRobotDataset("a/b", root=root), relative_action=True, chunk_size=37
    ).meta.stats["action"]
    source = roboreel.open(root)
    ours = find_relative(source.reader).definition.measure(source)
    for name in ("count", "min", "max", "mean", "std"):
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-3, err_msg=name)
