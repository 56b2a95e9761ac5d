"""What a release stores: datasets, configs, and the files that it wrote for later ones to read."""

import json

import numpy as np
import yaml

import roboreel
from roboreel import transforms
from tests.fixtures import long_recording as long
from tests.fixtures.configs import embodiment, part
from tests.fixtures.lerobot import FRONT, WRIST, build, state
from tests.fixtures.mcap import TELEOP, teleop, write_mcap
from tests.fixtures.video import HEIGHT, WIDTH, numbered
from tests.releases import replay
from tests.releases.cases import ROLLING, SUBJECTS, shares, textured

MAPPING = TELEOP | {
    "actions": [{"topic": "/commands", "field": "position", "align": "linear", "offset": 0.005}],
    "fps": 25,
    "task_source": "config",
    "task": "öffne die Tür",
}
CONVERSIONS = {
    "unfinished-lerobot": ["lerobot"],
    "unfinished-encoded": ["lerobot", "--to", "v2.1", "--codec", "h264", "--drop-keys", "action"],
    "unfinished-mcap": ["mcap", "-c", "mapping.yaml"],
}
_VECTOR = {"dtype": "float32", "shape": [3], "names": ["a", "b", "c"]}
_NUMBERS = {"observation.state": _VECTOR, "action": _VECTOR}
_STILL = {"dtype": "image", "shape": [48, 64, 3]}


def write_datasets(folder):
    build(folder / "video", (130, 57, 143), gop=40)
    build(folder / "lerobot", (4, 3, 5))
    for episode in range(3):
        write_mcap(folder / f"mcap/{episode}.mcap", teleop(4, first=4 * episode))
    points = [[[k, n, 0] for n in range(30)] for k in range(5)]
    clouds = [long.cloud(long.at(k / 10), cloud) for k, cloud in enumerate(points)]
    write_mcap(folder / "clouds.mcap", long.arm(0, 0.5) + clouds)
    _write_stills(folder / "monday", "v3.0", [range(1000, 1005), range(1005, 1008)])
    _write_stills(folder / "tuesday", "v2.1", [range(2000, 2003), range(2003, 2007)])
    features = _NUMBERS | {FRONT: {"dtype": "video", "shape": [HEIGHT, WIDTH, 3]}, WRIST: _STILL}
    for version, codec in (("v3.0", None), ("v2.1", "h264")):
        path = folder / f"written-{version}"
        with roboreel.Writer(path, 10, features, version, codec=codec) as writer:
            add_episode(writer, range(3), "stack")
            add_episode(writer, range(3, 5), "öffne die Tür")


def add_episode(writer, rows, task):
    for row in rows:
        numbers = {"observation.state": state(row), "action": -state(row)}
        writer.add_frame(numbers | {FRONT: numbered(row), WRIST: textured(row), "task": task})
    writer.save_episode()


def _write_stills(path, version, episodes):
    """An action starts with the number of its row."""
    with roboreel.Writer(path, 10, _NUMBERS | {FRONT: _STILL, WRIST: _STILL}, version) as writer:
        for rows in episodes:
            for row in rows:
                values = np.random.default_rng(row).integers(-256, 256, 5) / 64
                numbers = {"observation.state": values[:3], "action": [row, *values[3:]]}
                pictures = {FRONT: textured(row), WRIST: textured(row + 100)}
                writer.add_frame(numbers | pictures | {"task": f"task {rows[0]}"})
            writer.save_episode()


def _robot(cameras, shape, *groups, arm=2, **settings):
    meta = {
        "action": [part("arm", "observation.state", 0, arm, time_offset=1)],
        "state": [part("arm", "observation.state", 0, arm)],
        "images": [{"key": key, "lerobot_key": cameras[key], "shape": shape} for key in cameras],
    }
    meta["action"].append(part("grip", "action", 2, 1))
    listed = [{"weight": weight, "dataset_dirs": folders} for weight, folders in groups]
    return {"action_size": 3, "shape_meta": meta, "dataset_groups": listed} | settings


def write_configs(folder):
    cameras = {"head": FRONT, "wrist": WRIST}
    relative = {"action_state_transforms": [{"_target_": "RelativeJoints", "keys": ["arm"]}]}
    jitter = {"_target_": "ColorJitter", "brightness": 0.4, "contrast": 0.4, "saturation": 0.4}
    rest = [jitter | {"hue": 0.1}, {"_target_": "Normalize", "mean": 0.5, "std": 0.5}]
    random = {
        "head": [{"_target_": "RandomCrop", "size": [40, 56]}, *rest],
        "wrist": [{"_target_": "RandomScaleCrop", "scale": 0.7}, *rest],
    }
    days = (1.0, ["monday", "tuesday"])
    weighted = [(0.5, ["video"]), (2, ["lerobot"])]
    groups = [{"weight": weight, "dataset_dirs": folders} for weight, folders in weighted]
    configs = {
        "random": {
            "seed": 7,
            "desk": _robot(cameras, [3, 48, 64], days, obs_size=2, obs_stride_second=0.2),
            "processor": relative | {"norm_default_mode": "q01/q99", "train_transforms": random},
        },
        "robots": {
            "embodiment_datasets": {
                "desk": _robot(cameras, [3, 12, 16], (2, ["monday"]), val_set_proportion=0.5),
                "mobile": _robot({"head": FRONT}, [3, 12, 16], (0.75, ["tuesday"]), arm=3),
            },
            "processors": {
                "desk": relative | {"norm_default_mode": "z-score"},
                "mobile": {"norm_default_mode": "min/max", "use_stepwise_action_norm": True},
            },
        },
        "plain": {"desk": embodiment(dataset_groups=groups)},
        "mapping": MAPPING,
    }
    for name, config in configs.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def write_processors(folder):
    roboreel.from_config(folder / "random.yaml").processor.save(folder / "processor.json")
    robots = roboreel.from_config(folder / "robots.yaml")
    robots.processors["mobile"].save(folder / "processor-mixed.json")
    robots.save_statistics(folder / "dataset_stats.json")
    source, options = roboreel.open(folder / "monday"), {"windows": {"action": range(2)}}
    relative = transforms.RelativeActions(exclude=["c"])
    measured = roboreel.statistics(roboreel.Dataset(source, transform=relative, **options))
    recipe = [relative, transforms.NormalizeFeatures(statistics=measured)]
    dataset = roboreel.Dataset(source, image_size=(12, 16), transform=recipe, **options)
    roboreel.Processor.from_dataset(dataset).save(folder / "processor-dataset.json")


def write_loader_states(folder):
    """In the middle of epoch 1 on two ranks, and again after going on with three."""
    states = {}
    for subject, make in SUBJECTS.items():
        dataset = make(folder)
        for shuffle in (True, "blocks"):
            first, second = (
                roboreel.Loader(dataset, 5, shuffle, 3, rank=0, world_size=n, shuffle_window=48)
                for n in (2, 3)
            )
            first.set_epoch(1)
            second.load_state_dict(saved := _after_three_batches(first))
            states[f"{subject} {shuffle} once"] = saved
            states[f"{subject} {shuffle} twice"] = _after_three_batches(second)
    _write_json(folder / "loader_states.json", states)
    loader = roboreel.Loader(shares(folder), 5, seed=3, echo=2, rank=0, world_size=2, **ROLLING)
    list(loader.steps(80))
    _write_json(folder / "rolling_state.json", loader.state_dict())


def _after_three_batches(loader):
    batches = iter(loader)
    for _ in range(3):
        next(batches)
    return loader.state_dict()


def write_recipes(folder):
    from roboreel._integrations.lerobot.recipe import Recipe

    recipes = {
        "lerobot": {"paths": ["lerobot"], "loading": {"image_size": [32, 48], "resize": "crop"}},
        "mcap": {"paths": ["mcap"], "mcap": MAPPING},
    }
    for name, recipe in recipes.items():
        (meta := folder / f"recipe-{name}/meta").mkdir(parents=True)
        (meta / "roboreel.json").write_text(Recipe(**recipe).model_dump_json(indent=4), "utf-8")


def write_unfinished_conversions(folder):
    commands = {name: [first, name, *rest] for name, (first, *rest) in CONVERSIONS.items()}
    for command in commands.values():
        result = replay.convert(folder, *command, kill_after=1)
        assert result.returncode == replay.KILLED, result.stderr
    _write_json(folder / "conversions.json", commands)


def _write_json(path, content):
    path.write_text(json.dumps(content, indent=1) + "\n")
