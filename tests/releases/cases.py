"""Programs whose results a release records, and which must give the same in every later one.

Each takes a copy of the release's inputs, and uses public names only. Add cases, but change none:
the results of earlier releases cannot be made again.
"""

import contextlib
import hashlib
import itertools
import json
import os
import warnings
from pathlib import Path

import numpy as np

import roboreel
from roboreel import Dataset, Loader, Mixture, Sampler, transforms
from tests.fixtures.lerobot import FRONT, WRIST, build
from tests.fixtures.long_recording import JOINTS
from tests.fixtures.mcap import TOP
from tests.fixtures.reading import everything
from tests.fixtures.video import shown
from tests.releases import replay

CASES = {}
RUNS = [(0, 0, 0, 1), (0, 1, 0, 1), (1, 0, 0, 2), (1, 0, 1, 2), (-5, 9, 2, 3), (2**40, 300, 5, 8)]
"""Seed, epoch, rank and number of ranks."""


def case(function):
    CASES[function.__name__] = function
    return function


def results(name, folder):
    """Arrays by path. Those with "pixel" in it are pictures in levels of 255."""
    return dict(_flat(CASES[name](folder)))


def _flat(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}/")
        elif key == "dataset_locator":
            yield f"{prefix}{key}", np.array([Path(path).name for path in value])
        elif (array := np.asarray(value)).dtype == object:
            yield f"{prefix}{key}", np.array(json.dumps(value, sort_keys=True))
        else:
            yield f"{prefix}{key}", array


def textured(number):
    """Coloured tiles, so that a crop which is off by one pixel differs by many levels."""
    y, x = np.mgrid[:48, :64]
    tile = (number + 3 * (y // 7) + 5 * (x // 9) + (y // 7) * (x // 9)) % 11
    return (20 + tile[..., None] * [67, 101, 149] % 216).astype(np.uint8)


def _levels(pictures, mean=0.0, std=1.0):
    if pictures.dtype != np.uint8:
        pictures = np.rint((pictures * std + mean) * 255)
    return pictures.astype(np.int16)


def _in_levels(batch, **normalised):
    pictures = batch["pixel_values"]
    return batch | {
        "pixel_values": {key: _levels(each, **normalised) for key, each in pictures.items()},
        "dtypes": {key: each.dtype.name for key, each in pictures.items()},
    }


def _as_numbers(batch):
    """Lossy pictures as the numbers that they show."""
    return batch | {key: shown(batch[key]) for key in (FRONT, TOP) if key in batch}


def _dataset(folder, name="video", **options):
    return Dataset(roboreel.open(folder / name), **options)


def _mixture(folder, weights=(0.4, 2), **options):
    video = _dataset(folder, image_size=8)
    days = [_dataset(folder, day, image_size=8) for day in ("monday", "tuesday")]
    return Mixture([video, days], weights, **options)


SUBJECTS = {
    "dataset": _dataset,
    "mixture": _mixture,
    "config": lambda folder: roboreel.from_config(folder / "plain.yaml"),
}


def _served(loader):
    """One epoch, as the first action of each sample, which names its row."""
    actions = (batch["action"] for batch in loader)
    rows = [each["grip"][:, 0, 0] if isinstance(each, dict) else each[:, 0] for each in actions]
    return np.concatenate(rows).astype(np.int32)


def _outline(order):
    order = np.asarray(order, "<i8")
    return {"start": order[:16], "whole": hashlib.sha256(order.tobytes()).hexdigest()}


def _runs(make, runs=RUNS):
    for seed, epoch, rank, ranks in runs:
        epochs = make(seed=seed, rank=rank, world_size=ranks)
        epochs.set_epoch(epoch)
        yield f"seed {seed} epoch {epoch} rank {rank} of {ranks}", epochs


def _orders(dataset, shuffle, **options):
    runs = _runs(lambda **run: Loader(dataset, 32, shuffle, **run, **options))
    return {name: np.concatenate([_served(loader), _served(loader)]) for name, loader in runs}


@case
def small_orders(folder):
    dataset = _dataset(folder, keys=["action"])
    samplers = {
        f"sampler {shuffle} {name}": np.array([*sampler, *sampler], np.int32)
        for shuffle in (True, False)
        for name, sampler in _runs(lambda s=shuffle, **run: Sampler(dataset, s, **run))
    }
    return samplers | {
        "exact": _orders(dataset, True),
        "unshuffled": _orders(dataset, False),
        "drop_last": _orders(dataset, True, drop_last=True),
    }


@case
def large_orders(folder):
    """Either side of the size at which the exact shuffle changes its method."""
    found = {}
    for size in (65_536, 65_537, 140_001):
        dataset = Dataset(roboreel.open(build(folder / str(size), [size], cameras=())))
        for name, loader in _runs(lambda d=dataset, **run: Loader(d, 5000, **run), RUNS[1::2]):
            found[f"loader {size} {name}"] = _outline(-_served(loader))
        for name, sampler in _runs(lambda d=dataset, **run: Sampler(d, **run), RUNS[::2]):
            found[f"sampler {size} {name}"] = _outline(list(sampler))
    return found


@case
def block_orders(folder):
    dataset = _dataset(folder, image_size=8)
    return {
        "usual window": _orders(dataset, "blocks"),
        "small window": _orders(dataset, "blocks", shuffle_window=48),
        "no camera": _orders(_dataset(folder, keys=["action"]), "blocks", shuffle_window=48),
    }


@case
def mixture_orders(folder):
    mixtures = {
        "above 1": _mixture(folder, [2, 3]),
        "below 1": _mixture(folder, [0.3, 0.5]),
        "normalized": _mixture(folder, [1.0, 24.0], normalize_weights=True),
        "config": SUBJECTS["config"](folder),
    }
    return {
        f"{name} {shuffle}": _orders(mixture, shuffle, shuffle_window=48)
        for name, mixture in mixtures.items()
        for shuffle in (True, False, "blocks")
    }


@case
def direct_draws(folder):
    """Each call goes on with one generator, so the number of draws counts too."""
    pictures = np.stack([textured(0), textured(1)]).transpose(0, 3, 1, 2)
    chosen = {
        "crop": transforms.RandomCrop(size=(36, 48)),
        "scale crop": transforms.RandomScaleCrop(scale=0.6),
        "jitter": transforms.ColorJitter(brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1),
        "some jitter": transforms.ColorJitter(contrast=(0.5, 1.5), hue=0.2),
    }
    found = {}
    for (name, transform), seed in itertools.product(chosen.items(), (0, 1)):
        rng = np.random.default_rng(seed)
        drawn = [transform(pictures.copy(), rng), transform(pictures[:1].copy(), rng)]
        found[f"{name} seed {seed}"] = {
            "pixels": _levels(np.concatenate(drawn)),
            "next draw": rng.random(),
        }
    return found


@case
def config_draws(folder):
    dataset = roboreel.from_config(folder / "random.yaml")
    reseeded = roboreel.from_config(folder / "random.yaml", seed=8)
    loader = Loader(dataset, 1, seed=2)
    loader.set_epoch(3)
    batches = {
        "epoch 0": dataset.batch([3, 14], 0),
        "epoch 1": dataset.batch([14], 1),
        "seed 8": reseeded.batch([3], 0),
        "loader": next(iter(loader)),
    }
    return {name: _in_levels(batch, mean=0.5, std=0.5) for name, batch in batches.items()}


@case
def batches(folder):
    windows = {"action": range(4), "observation.state": [-2, 0], FRONT: [-1, 0]}
    video = _dataset(folder, "lerobot", windows=windows)
    days = [
        _dataset(folder, "monday", windows=windows),
        _dataset(folder, "tuesday", keys=windows, windows=windows),
    ]
    return {
        "video": _as_numbers(video.batch(range(12))),
        "stills": days[0].batch([0, 4, 5, 7]),
        "mixture": Mixture(days, [2, 0.5]).batch([0, 11, 12, 17], 1),
    }


@case
def config_batches(folder):
    train, val = (roboreel.from_config(folder / "robots.yaml", split) for split in ("train", "val"))
    plain = SUBJECTS["config"](folder).batch([0, 64, 164, 182], 2)
    return {
        "train": _in_levels(train.batch(range(len(train)), 1)),
        "val": _in_levels(val.batch(range(len(val)))),
        "plain": plain | {"images": shown(plain["images"]["head"])},
    }


@case
def loader_states(folder):
    """The rest of the epoch and all of the next, rank after rank."""
    datasets, found = {name: make(folder) for name, make in SUBJECTS.items()}, {}
    for name, state in json.loads((folder / "loader_states.json").read_text()).items():
        for ranks in (1, 2, 3):
            served = []
            for rank in range(ranks):
                dataset = datasets[name.split()[0]]
                loader = Loader(dataset, 32, state["shuffle"], rank=rank, world_size=ranks)
                loader.load_state_dict(state)
                served += [_served(loader), _served(loader)]
            found[f"{name} on {ranks}"] = np.concatenate(served)
    return found


@case
def processors(folder):
    observation = {"observation.state": np.array([0.5, -1.25, 2], np.float32)}
    observation |= {FRONT: textured(3), WRIST: textured(4)}
    found = {}
    for name, width, normalised in (
        ("processor", 3, {"mean": 0.5, "std": 0.5}),
        ("processor-mixed", 4, {}),
    ):
        processor = roboreel.Processor.load(folder / f"{name}.json")
        action = (np.arange(3 * width, dtype=np.float32).reshape(3, width) - 5) / 8
        found[name] = {
            "prepare": _in_levels(processor.prepare(observation), **normalised),
            "restore": processor.restore(action, observation),
        }
    return found


@case
def dataset_stats(folder):
    """On another split than they were measured on. A note that is not understood would warn."""
    overrides = {
        "dataset_stats": str(folder / "dataset_stats.json"),
        "embodiment_datasets.desk.val_set_proportion": 0,
    }
    with warnings.catch_warnings():  # Since 0.2.0 the note says which data was measured.
        warnings.filterwarnings("ignore", ".*was measured on other data")
        dataset = roboreel.from_config(folder / "robots.yaml", overrides=overrides)
    batch = dataset.batch(range(len(dataset)))
    return {key: batch[key] for key in ("action", "proprio")}


@case
def recipes(folder):
    """The one case with a private name: the public way to a recipe needs LeRobot."""
    from roboreel._integrations.lerobot.recipe import Recipe

    found = {}
    with contextlib.ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        for name in ("lerobot", "mcap"):
            recipe = Recipe.stored_in(folder / f"recipe-{name}")
            batch = everything(recipe.open(None), **recipe.dataset_options())
            shapes = {key: batch[key].shape for key in (FRONT, TOP) if key in batch}
            found[name] = _as_numbers(batch) | {"shapes": shapes}
    return found


@case
def written_datasets(folder):
    found = {}
    for version in ("v3.0", "v2.1"):
        source = roboreel.open(folder / f"written-{version}")
        found[version] = _as_numbers(everything(source))
        found[version] |= {"fps": source.fps, "names": source.features["action"].names}
    return found


@case
def resumed_conversions(folder):
    found = {}
    for name, command in json.loads((folder / "conversions.json").read_text()).items():
        result = replay.convert(folder, *command)
        assert result.returncode == 0, result.stderr
        found[name] = _as_numbers(everything(folder / name))
    return found


def shares(folder):
    members = [_dataset(folder, name, image_size=8) for name in ("video", "monday")]
    return Mixture(members, probabilities=[0.8, 0.2], seed=4)


ROLLING = {"shuffle": "rolling", "shuffle_window": 96}


@case
def rolling_orders(folder):
    dataset = _dataset(folder, image_size=8)
    return {
        "usual window": _orders(dataset, "rolling"),
        "small window": _orders(dataset, **ROLLING),
        "echo": _orders(dataset, **ROLLING, echo=3),
        "mixture": _orders(shares(folder), **ROLLING),
    }


@case
def weighted_orders(folder):
    steps = _dataset(folder, keys=["action"], sample_weights=np.arange(330) % 4 / 2)
    return {
        "probabilities": _orders(shares(folder), True),
        "fractions": _orders(_mixture(folder, [1.5, 2.25]), True),
        "sample_weights": _orders(steps, True),
        "steps": _served(Loader(shares(folder), 32, seed=1).steps(25)),
    }


@case
def rolling_state(folder):
    state = json.loads((folder / "rolling_state.json").read_text())
    found = {}
    for rank in range(3):
        loader = Loader(shares(folder), 7, **ROLLING, echo=2, rank=rank, world_size=3)
        loader.load_state_dict(state)
        found[f"rank {rank}"] = _served(loader.steps(40))
    return found


@case
def dataset_draws(folder):
    t = transforms
    chains = {
        "rotation": [t.RandomRotation(degrees=20, interpolation="bilinear")],
        "affine": [t.RandomAffine(degrees=10, translate=(0.2, 0.2), scale=(0.8, 1.2), shear=8)],
        "resized crop": [t.RandomResizedCrop(size=(24, 32))],
        "subset": [
            t.RandomSubsetApply(
                transforms=[t.AdditiveBrightness(max_delta=0.3), t.SharpnessJitter(sharpness=0.9)],
                n_subset=1,
            )
        ],
        "apply": [t.RandomApply(transforms=[t.RandomCrop(size=(48, 64), padding=6)])],
        "shared": [t.SharedDraw(transforms=[t.RandomScaleCrop(scale=0.6)])],
        "dropout": [t.CameraDropout(p=0.5)],
    }
    found = {}
    for name, chain in chains.items():
        options = {"image_transforms": chain, "transform": t.StateDropout(p=0.5), "seed": 5}
        batch = _dataset(folder, "monday", **options).batch([1, 6], 2)
        found[name] = {
            "pixels": _levels(np.concatenate([batch[FRONT], batch[WRIST]])),
            "state": batch["observation.state"],
        }
    return found


@case
def point_draws(folder):
    mapping = JOINTS | {"features": {"cloud": {"topic": "/points", "points": 8}}}
    dataset = Dataset(roboreel.open(folder / "clouds.mcap", mcap=mapping), seed=3)
    return {f"epoch {epoch}": dataset.batch(range(4), epoch)["cloud"] for epoch in (0, 1)}


@case
def splits(folder):
    source = roboreel.open(build(folder / "many", [2] * 40, cameras=()))
    return {
        f"seed {seed} by {by} {name}": [len(part.episodes), *everything(part)["action"][:, 0]]
        for seed, by in itertools.product((0, 1), (None, "task"))
        for name, part in source.split({"train": 0.8, "val": 0.2}, seed=seed, by=by).items()
    }


@case
def dataset_processor(folder):
    processor = roboreel.Processor.load(folder / "processor-dataset.json")
    observation = {"observation.state": np.array([0.5, -1.25, 2], np.float32)}
    observation |= {FRONT: textured(3), WRIST: textured(4)}
    prepared = processor.prepare(observation)
    action = (np.arange(6, dtype=np.float32).reshape(2, 3) - 2) / 8
    return {
        "pixels": _levels(prepared[FRONT][None]),
        "state": prepared["observation.state"],
        "restore": processor.restore(action, observation),
        "fps": processor.fps,
    }
