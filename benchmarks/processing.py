"""`shape_meta` configs beside LeRobot, and the wait for data in LeRobot's trainer."""

import contextlib
import os
import time

import numpy as np
import yaml

import roboreel
from benchmarks import data
from benchmarks.harness import REPEATS, WORK, Row, empty_cache, isolated, rate
from benchmarks.loading import WORKERS, lerobot_rate


def config_for(root, width):
    def parts(column):
        return [
            {
                "key": key,
                "lerobot_key": column,
                "start_index": start,
                "raw_shape": size,
                "shape": size,
            }
            for key, start, size in (("arm", 0, width - 1), ("gripper", width - 1, 1))
        ]

    slots = {"arm": 15, "gripper": 1}
    meta = {"action": parts("action"), "state": parts("observation.state")}
    config = {
        "robot": {
            "action_size": 32,
            "shape_meta": meta,
            "dataset_groups": [{"dataset_dirs": [str(root)]}],
        },
        "processor": {
            "action_state_transforms": [{"_target_": "RelativeJoints", "keys": ["arm"]}],
            "norm_default_mode": "q01/q99",
            "use_stepwise_action_norm": True,
            "action_state_merger": {
                "_target_": "PaddingMerger",
                "merge": True,
                "max_action_shape_meta": slots,
                "max_state_shape_meta": slots,
            },
        },
    }
    (path := WORK / "robot.yaml").write_text(yaml.safe_dump(config))
    return path


def our_rate(root, width, batch_size):
    dataset = roboreel.from_config(config_for(root, width))
    raw = roboreel.Dataset(roboreel.open(root), ["action"], {"action": range(32)})[77]["action"]
    np.testing.assert_array_equal(dataset[77]["gt_action"][:, : width - 1], raw[:, :-1])
    return max(rate(roboreel.Loader(dataset, batch_size), 3) for _ in range(REPEATS))


def processor():
    root = data.numbers_only()
    peer = max(isolated(lerobot_rate, root, workers, 32, 256) for workers in WORKERS)
    yield Row(
        "full processor, no cameras",
        isolated(our_rate, root, 14, 256),
        "samples/s",
        peer,
        "LeRobot's bare reader",
    )


STEP_S = 0.1


class MeasuredError(Exception):
    pass


def timed(batches, count, step_s=0.0):
    """The mean wait in seconds, once the batches that were made ahead are used up."""
    waited = []
    for _ in range(count):
        start = time.perf_counter()
        batch = next(batches)
        waited.append(time.perf_counter() - start)
        time.sleep(step_s)
    assert (batch["action"].shape[1], batch["task"][0] != "") == (100, True)
    return np.mean(waited[10:])


def waits(root, original, workers):
    """By epoch, the trainer's wait for a batch of 8 with no model, and beside one of `STEP_S`.

    That model is a pause, as a step on a GPU is for the processor.
    """
    from lerobot.scripts import lerobot_train

    from roboreel._integrations.lerobot.arguments import parse_arguments
    from roboreel._integrations.lerobot.train import train

    epoch = -(-roboreel.open(root).num_frames // 8)

    def measure(loader):
        batches, epochs = cycle(loader), []
        for count in [40] if original else [epoch - 40, 300]:
            # The pauses come last, so that no frame is decoded during them for the other figure.
            epochs.append((timed(batches, count), timed(batches, 40, STEP_S)))
        raise MeasuredError(epochs * 2 if original else epochs)  # It keeps nothing between epochs.

    empty_cache()
    os.environ["XDG_DATA_HOME"] = str(WORK / "data-home")
    cycle, lerobot_train.cycle = lerobot_train.cycle, measure
    flags = [
        f"--dataset.root={root}",
        "--dataset.repo_id=local/bench",
        "--dataset.image_transforms.enable=true",
        f"--num_workers={workers}",
        f"--output_dir={WORK}/run",
        "--trackio.enable=false",
        "--policy.type=act",
        "--policy.device=cpu",
        "--policy.pretrained_backbone_weights=null",
    ]
    try:
        train(
            parse_arguments([*flags, "--ori" if original else "--roboreel.image_size=224"]),
            lambda _: contextlib.nullcontext(lambda *_: None),
        )
    except MeasuredError as result:
        return result.args[0]


def trainer():
    root = data.three_cameras()
    theirs = np.min([isolated(waits, root, True, workers) for workers in (0, 2)], axis=0)
    ours = isolated(waits, root, False, 0)
    for name, own, peer in zip(("first epoch", "later epochs"), ours, theirs, strict=True):
        shares = [wait / (wait + STEP_S) for wait in (own[1], peer[1])]
        note = (
            f"with a model of {1e3 * STEP_S:.0f} ms, {shares[0]:.1%} of a step is waiting, against"
            f" {shares[1]:.0%}; ours at 224 pixels, LeRobot at the better of 0 and 2 workers"
        )
        work = f"trainer's wait for an augmented batch of 8, {name}"
        yield Row(work, 1e3 * own[0], "ms", 1e3 * peer[0], "stock LeRobot", note)


SUITES = [processor, trainer]
