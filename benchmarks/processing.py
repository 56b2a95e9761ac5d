"""`shape_meta` configs beside LeRobot, and the wait for data in LeRobot's trainer."""

import contextlib
import itertools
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


class MeasuredError(Exception):
    pass


def waits(root, original, workers):
    """Milliseconds for a batch from the trainer's own loader, with no model to hide behind."""
    from lerobot.scripts import lerobot_train

    from roboreel._integrations.lerobot.arguments import parse_arguments
    from roboreel._integrations.lerobot.train import train

    def measure(*arguments):
        loader, _ = make(*arguments)
        epochs = []
        for _ in range(2):
            stamps = [
                time.perf_counter() for _ in itertools.islice(loader, 50 if original else None)
            ]
            epochs.append(1e3 * np.diff(stamps[10:]).mean())
        raise MeasuredError(epochs)

    empty_cache()
    os.environ["XDG_DATA_HOME"] = str(WORK / "data-home")
    make, lerobot_train.make_dataloaders = lerobot_train.make_dataloaders, measure
    flags = [
        f"--dataset.root={root}",
        "--dataset.repo_id=local/bench",
        f"--num_workers={workers}",
        f"--output_dir={WORK}/run",
        "--trackio.enable=false",
    ]
    flags += [
        "--policy.type=act",
        "--policy.device=cpu",
        "--policy.push_to_hub=false",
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
    ours, theirs = (
        np.transpose([isolated(waits, data.three_cameras(), original, w) for w in (0, 2)])
        for original in (False, True)
    )
    for name, own, peer in zip(("first epoch", "later epochs"), ours, theirs, strict=True):
        work = f"trainer's data wait for a batch of 8, {name}"
        note = f"each at the better of 0 and 2 workers; ours with 2: {own[1]:.1f} ms"
        yield Row(work, own.min(), "ms", peer.min(), "stock LeRobot", note)


SUITES = [processor, trainer]
