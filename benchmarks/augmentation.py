"""A training recipe on cached frames, beside LeRobot with torchvision and albumentations."""

import os
import time

import numpy as np
import yaml

import roboreel
from benchmarks import data
from benchmarks.harness import WORK, Row, empty_cache, in_turns, isolated, rate
from benchmarks.loading import SIZE, WORKERS, lerobot_dataset, torch_rate
from roboreel import transforms as T

JITTER = {"brightness": 0.3, "contrast": 0.4, "saturation": 0.5, "hue": 0.08}
NORMALIZE = T.Normalize(mean=0.5, std=0.5)
CHAIN = [
    T.RandomScaleCrop(scale=0.95),
    T.RandomRotation(degrees=5, interpolation="bilinear"),
    T.ColorJitter(**JITTER),
    NORMALIZE,
]


def dataset(root, chain, episodes=None):
    source = roboreel.open(root, episodes=episodes)
    return roboreel.Dataset(source, None, {"action": range(16)}, SIZE, image_transforms=chain)


def two_directories(root):
    """A config that lists the dataset twice, with Normalize alone."""
    part = {"key": "arm", "raw_shape": 7, "shape": 7}
    meta = {
        "action": [part | {"lerobot_key": "action"}],
        "state": [part | {"lerobot_key": "observation.state"}],
        "images": [{"key": key, "lerobot_key": key, "shape": [3, *SIZE]} for key in data.CAMERAS],
    }
    robot = {
        "action_size": 16,
        "shape_meta": meta,
        "dataset_groups": [{"dataset_dirs": [str(root)] * 2}],
    }
    chains = {key: [{"_target_": "Normalize", "mean": 0.5, "std": 0.5}] for key in data.CAMERAS}
    config = {"robot": robot, "processor": {"train_transforms": chains}}
    (path := WORK / "two.yaml").write_text(yaml.safe_dump(config))
    return roboreel.from_config(path)


def cached_rates(root):
    """They take turns, so that a slow spell hits all."""
    halves = range(data.EPISODES // 2), range(data.EPISODES // 2, data.EPISODES)
    datasets = {
        "bare": dataset(root, None),
        "chain": dataset(root, CHAIN),
        "normalize": dataset(root, [NORMALIZE]),
        "bare mixture": roboreel.Mixture([dataset(root, None, half) for half in halves]),
        "mixture": roboreel.Mixture([dataset(root, [NORMALIZE], half) for half in halves]),
        "config": two_directories(root),
    }
    loaders = {name: roboreel.Loader(each, 32) for name, each in datasets.items()}
    rounds = [[rate(each.steps(150), skip=10) for each in loaders.values()] for _ in range(5)]
    return dict(zip(loaders, np.max(rounds, axis=0), strict=True))


def first_epoch(root, chain):
    empty_cache()
    start = time.perf_counter()
    loader = roboreel.Loader(dataset(root, chain), 32)
    rate(loader)
    return len(loader.dataset) / (time.perf_counter() - start)


def torchvision_chain():
    import torch
    from torchvision.transforms import v2

    return [
        v2.RandomResizedCrop(SIZE, scale=(0.95**2, 1), ratio=(1, 1)),
        v2.RandomRotation(5, v2.InterpolationMode.BILINEAR),
        v2.ColorJitter(**JITTER),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.5], [0.5]),
    ]


def lerobot_rate(root, workers):
    from torchvision.transforms import v2

    chain = v2.Compose([v2.Resize(SIZE, antialias=True), *torchvision_chain()])
    return torch_rate(lerobot_dataset(root, 16, chain), workers)


def frame_microseconds():
    """One thread, draws included. Ours writes a batch's memory; the peers make an array each."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations
    import cv2
    import torch
    from torchvision.transforms import v2

    from roboreel._core.clip import FrameSpec
    from roboreel._media.buffers import BufferPool
    from roboreel.transforms._pipeline import ImagePipeline

    cv2.setNumThreads(1), torch.set_num_threads(1)
    footage = data.footage(0, 400, 640)
    images = np.stack([roboreel.resize(next(footage), SIZE) for _ in range(96)])
    planar = np.ascontiguousarray(images.transpose(0, 3, 1, 2))[:, None]
    out, seeds = BufferPool().empty(planar.shape, "float32"), [(0, 0, n) for n in range(96)]

    def ours(chain):
        pipeline = ImagePipeline(chain, "camera", FrameSpec(*SIZE))
        return lambda: pipeline.run(planar, seeds, out, range(96))

    peer = albumentations.Compose(
        [
            albumentations.RandomResizedCrop(SIZE, scale=(0.95**2, 1), ratio=(1, 1)),
            albumentations.Rotate(5, p=1),
            albumentations.ColorJitter(**JITTER, p=1),
            albumentations.Normalize(0.5, 0.5),
        ]
    )
    vision = v2.Compose(torchvision_chain())
    works = {
        "chain": ours(CHAIN),
        "normalize": ours([NORMALIZE]),
        "fill": lambda: out.fill(1),
        "albumentations": lambda: sum(peer(image=image)["image"].size for image in images),
        "torchvision": lambda: sum(vision(torch.from_numpy(image)).numel() for image in planar),
    }
    best = dict.fromkeys(works, np.inf)
    for _ in range(8):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            best[name] = min(best[name], 1e6 * (time.perf_counter() - start) / 96)
    return best


def one_frame():
    found = isolated(frame_microseconds)
    note = (
        f"torchvision: {found['torchvision']:,.0f}; Normalize alone: {found['normalize']:.0f};"
        f" NumPy filling the floats: {found['fill']:.0f}"
    )
    work = "one frame through the chain, one thread"
    yield Row(work, found["chain"], "µs", found["albumentations"], "albumentations", note)


def recipe():
    root = data.three_cameras()
    peer, workers = max((isolated(lerobot_rate, root, workers), workers) for workers in WORKERS)
    first, bare = map(max, in_turns((first_epoch, root, CHAIN), (first_epoch, root, None)))
    ours = isolated(cached_rates, root)
    name = f"LeRobot, torchvision, {workers} workers"
    yield Row("cached cameras, the chain", ours["chain"], "samples/s", peer, name)
    for work, key, beside in (
        ("cached cameras, Normalize", "normalize", "bare"),
        ("a Mixture, bare", "bare mixture", "bare"),
        ("a Mixture, Normalize", "mixture", "normalize"),
        ("a config of two directories, Normalize", "config", "normalize"),
    ):
        yield Row(work, ours[key], "samples/s", ours[beside], f"one Dataset, {beside}")
    yield Row("first epoch, the chain", first, "samples/s", bare, "the same, bare")


SUITES = [one_frame, recipe]
