import itertools
import json

import numpy as np
import pytest
import torch

import roboreel
from roboreel import RoboreelError, RoboreelWarning
from roboreel._integrations.lerobot.feeding import Served, TrainerLoader
from roboreel._integrations.lerobot.hooks import epochs_of
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from tests.fixtures.lerobot import FRONT, build, set_info
from tests.fixtures.mcap import (
    AIRBOT,
    ENV_CAMERA,
    MS,
    START,
    TELEOP,
    airbot_folder,
    as_json,
    compressed,
    teleop,
    write_mcap,
)
from tests.fixtures.training import ON_CPU, SMALL_ACT
from tests.fixtures.video import still


def rows_of(steps):
    return torch.cat([batch["index"] for batch, _ in steps]).tolist()


def test_mcap_and_stock_lerobot_on_its_conversion_get_the_same_batches(tmp_path, train):
    convert(Conversion(airbot_folder(tmp_path / "data", 8), mcap=AIRBOT), tmp_path / "copy")
    ours = train(mcap=AIRBOT, steps=6)
    theirs = train("--ori", mcap=AIRBOT, steps=6, dataset={"root": str(tmp_path / "copy")})
    assert sorted(rows_of(ours)) == list(range(24)) != rows_of(ours)
    assert any(batch["action_is_pad"].any() for batch, _ in ours)
    for (mine, _), (other, _) in zip(ours, theirs, strict=True):
        assert mine["task"] == other["task"]
        for key in ("index", "action", "action_is_pad", "observation.state", ENV_CAMERA):
            torch.testing.assert_close(mine[key], other[key])


def test_ros_recordings_joined_with_selection_evaluation_and_transforms(tmp_path, train):
    for episode in range(4):
        entries = teleop(6, first=6 * episode)
        for folder, is_own in (("data", False), ("more", True)):
            write_mcap(
                tmp_path / f"{folder}/{episode}.mcap",
                [e for e in entries if (e.topic == "/commands") == is_own],
            )
    dataset = {
        "episodes": [0, "2.mcap", 3],
        "eval_split": 0.3,
        "image_transforms": {"enable": True},
    }
    with pytest.warns(RoboreelWarning, match="a deployed act policy does not resize"):
        steps = train(
            "--roboreel.image_size=32x48",
            repo_id=["data", "more"],
            mcap=TELEOP,
            dataset=dataset,
            eval_steps=2,
        )
    assert sorted(rows_of(steps)) == [*range(6), *range(12, 18)]
    assert steps[0][0]["observation.images.top"].shape == (4, 3, 32, 48)


def test_diffusion_takes_history_from_a_v2_dataset(tmp_path, train):
    build(tmp_path / "data", [12, 12], "v2.1")
    policy = ON_CPU | {
        "type": "diffusion",
        "horizon": 8,
        "n_action_steps": 4,
        "drop_n_last_frames": 3,
        "down_dims": [16, 32],
    }
    batch, _ = train(policy=policy, steps=1, dataset={"use_imagenet_stats": False})[0]
    assert (batch[FRONT].shape, batch["action"].shape) == ((4, 2, 3, 64, 96), (4, 8, 3))
    rows = (batch["observation.state"][..., 0] + 1) / 2 * 23
    torch.testing.assert_close(rows[:, 1], batch["index"].float(), rtol=0, atol=1e-4)
    torch.testing.assert_close(
        rows[:, 1] - rows[:, 0], (batch["index"] % 12 > 0).float(), rtol=0, atol=1e-4
    )


def test_a_v2_dataset_without_names_or_statistics_trains_in_stock_lerobot_once_converted(
    tmp_path, train
):
    set_info(
        build(tmp_path / "old", version="v2.1"),
        {FRONT: {"dtype": "video", "shape": [3, 64, 96], "names": None}},
    )
    convert(Conversion(tmp_path / "old"), tmp_path / "data")
    assert np.isfinite(
        train(
            "--ori", steps=1, dataset={"root": str(tmp_path / "data"), "use_imagenet_stats": False}
        )[0][1]
    )


def test_a_resumed_run_goes_on_with_the_same_samples(tmp_path, train):
    build(tmp_path / "data", [10, 10])
    whole = rows_of(train(steps=4, save_checkpoint=True, save_freq=2))
    saved = tmp_path / "run/checkpoints/000002/pretrained_model/train_config.json"
    assert rows_of(train(f"--config_path={saved}", "--resume=true", steps=4)) == whole[8:]


def test_edits_reach_the_trainer_and_its_checkpoint(tmp_path, train):
    build(tmp_path / "data", [12, 12, 12])
    edits = [{"trim": {"start": 2}}, {"resample": 5}, {"relabel": "tidy"}]
    dataset = {"episodes": [0, 2], "use_imagenet_stats": False}
    steps = train(edits=edits, dataset=dataset, steps=4, save_checkpoint=True, save_freq=2)
    assert set(whole := rows_of(steps)) == {*range(2, 12, 2), *range(26, 36, 2)}
    assert {task for batch, _ in steps for task in batch["task"]} == {"tidy"}
    saved = tmp_path / "run/checkpoints/000002/pretrained_model/train_config.json"
    dataset["root"] = json.loads(saved.read_text())["dataset"]["root"]
    resumed = train(f"--config_path={saved}", "--resume=true", dataset=dataset, steps=4)
    assert rows_of(resumed) == whole[8:]


def test_a_rolling_shuffle_with_echo_feeds_the_trainer_and_resumes(tmp_path, train):
    build(tmp_path / "data", [6, 6])
    section = {"shuffle": "rolling", "shuffle_window": 4, "echo": 2}
    whole = rows_of(train(roboreel=section, steps=8, save_checkpoint=True, save_freq=3))
    sampler = roboreel.Sampler(
        roboreel.Dataset(roboreel.open(tmp_path / "data")), seed=1000, **section
    )
    assert whole == [*sampler, *sampler][:32]
    saved = tmp_path / "run/checkpoints/000003/pretrained_model/train_config.json"
    assert (
        rows_of(train(f"--config_path={saved}", "--resume=true", roboreel=section, steps=8))
        == whole[12:]
    )


def test_ranks_get_the_batches_that_accelerate_would_deal_them_even_when_resumed(tmp_path):
    from accelerate.data_loader import BatchSamplerShard
    from lerobot.datasets import EpisodeAwareSampler, compute_sampler_state

    served = Served(roboreel.Dataset(roboreel.open(build(tmp_path, [12, 2, 13]))), dict)
    for rank, step in itertools.product(range(3), (0, 2)):
        first, second = (EpisodeAwareSampler([0], [27], shuffle=True) for _ in range(2))
        theirs = BatchSamplerShard(torch.utils.data.BatchSampler(first, 4, False), 3, rank)
        second.load_state_dict(compute_sampler_state(step, 27, 4, 3))
        epochs = itertools.islice(epochs_of(second), 2)
        ours = TrainerLoader(served, 4, rank=rank, world_size=3).following(epochs)
        assert [batch["index"].tolist() for batch in ours] == [*theirs, *theirs][step:]


def test_scores_stay_aligned_when_episodes_are_left_out(tmp_path, dataset_for):
    from lerobot.datasets import LeRobotDataset, add_scores, load_scores

    convert(Conversion(build(tmp_path / "old", [3, 4, 5])), tmp_path / "data")
    stock = LeRobotDataset("data", root=tmp_path / "data", video_backend="pyav")
    add_scores(stock, "mine", lambda episode: ([0, 1], {"score": [episode, 9]}), info={})
    weighting = {"type": "rabc", "score_name": "mine", "signal_name": "score"}
    _, dataset = dataset_for(sample_weighting=weighting, dataset={"exclude_episodes": [0]})
    assert load_scores(dataset, "mine", download=False)["index"][:] == [3, 4, 7, 8]
    assert [dataset[row]["index"] for row in range(len(dataset))] == list(range(3, 12))
    with pytest.raises(RoboreelError, match="cannot be used with edits"):
        dataset_for(sample_weighting=weighting, edits=[{"trim": {"start": 1}}])


def test_the_loss_falls_only_if_each_action_has_its_own_image(tmp_path, train):
    rng = np.random.default_rng(0)
    levels = rng.choice([40, 215], 600)
    policy = SMALL_ACT | {
        "chunk_size": 1,
        "n_action_steps": 1,
        "use_vae": False,
        "optimizer_lr": 1e-3,
        "dropout": 0,
    }
    losses = {}
    for name, seen in {"true": levels, "shuffled": rng.permutation(levels)}.items():
        entries = []
        for step, (level, grey) in enumerate(zip(levels.tolist(), seen, strict=True)):
            time, image = START + 100 * MS * step, still(np.full((32, 32, 3), grey, np.uint8))
            entries += [
                as_json("a", time, [level, -level]),
                as_json("s", time, [step % 2, 1]),
                compressed("/cam", time, image),
            ]
        write_mcap(tmp_path / f"{name}/0.mcap", entries)
        mapping = {"states": ["s"], "actions": ["a"], "images": ["/cam"]}
        steps = train(repo_id=name, mcap=mapping, policy=policy, steps=60, batch_size=8)
        losses[name] = np.mean([loss for _, loss in steps[-15:]])
    assert losses["true"] < 0.4 < 0.8 < losses["shuffled"]


PI05 = {
    "type": "pi05",
    "chunk_size": 50,
    "n_action_steps": 50,
    "device": "cpu",
    "push_to_hub": False,
}


def test_pi05s_normalisation_and_prompt(tmp_path, dataset_for):
    from lerobot.configs.types import FeatureType
    from lerobot.policies.pi05.processor_pi05 import Pi05PrepareStateTokenizerProcessorStep
    from lerobot.processor import NormalizerProcessorStep, PolicyProcessorPipeline
    from lerobot.utils.feature_utils import dataset_to_policy_features

    source = roboreel.open(airbot_folder(tmp_path / "data", 60), mcap=AIRBOT)
    config, dataset = dataset_for(
        policy=PI05, mcap=AIRBOT | {"compute_quantiles": True}, roboreel={"image_size": [224, 224]}
    )
    features = dataset_to_policy_features(dataset.meta.features)
    normalise = NormalizerProcessorStep(
        features, config.policy.normalization_mapping, dataset.meta.stats
    )
    batch = torch.utils.data.default_collate(dataset.__getitems__([20]))
    assert features["action"].type == FeatureType.ACTION
    assert not batch[ENV_CAMERA][..., :37, :].any()
    assert batch[ENV_CAMERA][..., 37:186, :].any(dim=-1).any(dim=1).all()
    found = PolicyProcessorPipeline([normalise, Pi05PrepareStateTokenizerProcessorStep()])(batch)

    actions = np.concatenate([episode["action"] for episode in source.episodes])[:, 0].astype(float)
    low, high = np.quantile(actions, [0.01, 0.99])
    np.testing.assert_allclose(
        found["action"][0, :, 0],
        2 * (actions[np.arange(20, 70).clip(max=59)] - low) / (high - low) - 1,
        atol=1e-5,
    )
    assert found["action_is_pad"][0].tolist() == [False] * 40 + [True] * 10
    assert found["task"][0].startswith("Task: stack block 0, State: ")
    assert json.loads((dataset.root / "meta/info.json").read_text())["storage_format"] == "roboreel"


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--mcap.states=[]", "needs observation.state"),
        ("--mcap.task_source=none", "needs a task, but episode 0"),
        ("--mcap.actions=[/lead/arm/pose/postion]", "Did you mean '/lead/arm/pose/position'"),
        ("--mcap.stats=[]", "no setting 'stats'"),
        ("--batch_sise=2", "LeRobot refuses .* Did you mean 'batch_size'"),
        ("--policy.chunk_sise=2", "LeRobot refuses .* Did you mean 'chunk_size'"),
        ("--policy.max_action_dim=6", "has 7 values, but policy.max_action_dim is 6"),
        ("--job.target=cpu-basic", "without roboreel"),
        ("--wandb.enable=false", "logs with trackio"),
        ("--images=[a]", "Indent images under mcap"),
        ("--policy.push_to_hub=true", "Set policy.push_to_hub: false"),
        ("--dataset.repo_id=nowhere", "dataset.root/dataset.repo_id"),
    ],
)
def test_mistakes_are_caught_before_the_model_is_built(tmp_path, dataset_for, argument, message):
    airbot_folder(tmp_path / "data", 3)
    with pytest.raises(RoboreelError, match=message):
        dataset_for(argument, policy=PI05, mcap=AIRBOT)


def test_act_without_a_camera_is_refused(tmp_path, dataset_for):
    airbot_folder(tmp_path / "data", 3)
    with pytest.raises(RoboreelError, match="needs a camera"):
        dataset_for(mcap=AIRBOT | {"images": []})
