"""Shuffled batches from a LeRobot dataset, beside LeRobot with torchcodec and on a Lance copy."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import xxhash
from av.video.reformatter import VideoReformatter
from numpy.lib.stride_tricks import sliding_window_view

import roboreel
from benchmarks import data
from benchmarks.harness import (
    CORES,
    WORK,
    Row,
    best_seconds,
    empty_cache,
    in_turns,
    isolated,
    on_all_cores,
    once,
    peak_megabytes,
    rate,
)
from roboreel._media.pyav import ONE_THREAD

SIZE = (224, 224)
WORKERS = sorted({0, CORES, CORES + 1})


def lerobot_dataset(root, steps=16, transforms=None):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from torchvision.transforms import v2

    deltas = {"action": [step / 30 for step in range(steps)]}
    transforms = transforms or v2.Resize(SIZE, antialias=True)
    return LeRobotDataset(
        "local/bench", root, delta_timestamps=deltas, image_transforms=transforms, return_uint8=True
    )


def torch_rate(dataset, workers, batch_size=32, method="fork"):
    """The steady rate: start-up is not counted."""
    from torch.utils.data import DataLoader

    context = method if workers else None
    loader = DataLoader(
        dataset, batch_size, True, num_workers=workers, multiprocessing_context=context
    )
    return rate(loader, 6, skip=2 * max(1, workers))


def lerobot_rate(root, workers, steps=16, batch_size=32):
    method = "spawn" if (root / "frames.lance").exists() else "fork"
    return torch_rate(lerobot_dataset(root, steps), workers, batch_size, method)


def lance_copy(root):
    command = [Path(sys.executable).with_name("lerobot-lance-convert"), "--root", root, "--out"]
    return once(
        f"{root.name}-lance",
        lambda out: subprocess.run([*command, out], check=True, capture_output=True),
    )


def our_loader(root, cache=True):
    dataset = roboreel.Dataset(roboreel.open(root), None, {"action": range(16)}, SIZE, cache=cache)
    return roboreel.Loader(dataset, 32)


def our_rates(root):
    """Cache off; the first epoch, counted from `open`; a later epoch; and the peak memory."""
    uncached = rate(our_loader(root, cache=False), 6)
    empty_cache()
    start = time.perf_counter()
    loader = our_loader(root)
    rate(loader)
    first = len(loader.dataset) / (time.perf_counter() - start)
    return uncached, first, max(rate(loader) for _ in range(5)), peak_megabytes()


def memory_over_epochs(root):
    empty_cache()
    loader = our_loader(root)
    rate(loader), rate(loader)
    return peak_megabytes()


def decode_all(path, size=None):
    reformatter = VideoReformatter()
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_count, stream.codec_context.options = 1, {"max_frame_delay": "1"}
        frames = container.decode(stream)
        if size:  # Planar RGB, with the flags that are quickest on every PyAV.
            options = {"format": "gbrp", "interpolation": 0x2002, **ONE_THREAD}
            frames = (reformatter.reformat(frame, *size[::-1], **options) for frame in frames)
        return sum(1 for _ in frames)


def decoder_rate(root, size=None):
    """Frames a second when every core decodes in order, scales to `size`, and does nothing else."""
    paths = sorted(root.rglob("*.mp4"))

    def work(_):
        return sum(decode_all(path, size) for path in paths)

    start = time.perf_counter()
    frames = sum(on_all_cores(work, range(CORES)))
    return frames / (time.perf_counter() - start)


def cache_rate():
    """Frames a second when every core reads and checksums cached frames, and does nothing else."""
    paths = [path for path in WORK.glob("cache/*/frames/*/*") if not path.suffix]
    slot, rounds = 8 + 3 * SIZE[0] * SIZE[1], 300

    def work(seed):
        rng, batches = np.random.default_rng(seed), np.ones((6, 32, slot), np.uint8)
        for turn in range(rounds):
            with paths[turn % len(paths)].open("rb") as file:
                frames = rng.integers(os.fstat(file.fileno()).st_size // slot, size=32).tolist()
                for frame, target in zip(frames, batches[turn % 6], strict=True):
                    os.preadv(file.fileno(), [target], frame * slot)
                    xxhash.xxh3_64_digest(target)

    return CORES * rounds * 32 / best_seconds(on_all_cores, work, range(CORES))


def gather_rate(root):
    """Samples a second of NumPy alone, taking the window and the state from columns in memory."""
    table = pq.read_table(root / "data", columns=["action"])
    actions = table["action"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    batches = np.random.default_rng(0).integers(len(actions) - 50, size=(125, 2048))
    windows = sliding_window_view(actions.ravel(), actions[:50].size)[:: actions.shape[1]]

    def work(rows):
        windows[rows], actions.take(rows, axis=0)

    return batches.size / best_seconds(on_all_cores, work, batches)


def check_agreement(*roots):
    ours = our_loader(roots[0], cache=False).dataset
    for root in roots:
        theirs = lerobot_dataset(root)
        for index in range(0, len(ours), len(ours) // 10 - 1):
            np.testing.assert_array_equal(ours[index]["action"], theirs[index]["action"])
            for key in ours.cameras:
                assert (
                    np.abs(ours[index][key].astype(int) - theirs[index][key].numpy()).mean() < 2.5
                )


def numbers_rate(root):
    dataset = roboreel.Dataset(roboreel.open(root), windows={"action": range(50)})
    return rate(roboreel.Loader(dataset, 256))


def repeated(root, times):
    def make(folder):
        for number in range(times):
            shutil.copytree(root, folder / str(number))

    return sorted(once(f"{root.name}-x{times}", make).iterdir())


def cameras():
    root = data.three_cameras()
    peers = {"LeRobot, torchcodec": root, "LeRobot, Lance": lance_copy(root)}
    isolated(check_agreement, *peers.values())
    found, name, path, workers = max(
        (isolated(lerobot_rate, path, workers), name, path, workers)
        for name, path in peers.items()
        for workers in WORKERS
    )
    ours, copies, theirs, bare = in_turns(
        (our_rates, root), (cache_rate,), (lerobot_rate, path, workers), (decoder_rate, root)
    )
    uncached, first, later, memory = np.max(ours, axis=0)
    peer, name = max(found, *theirs), f"{name}, {workers} workers"
    limit = f"bare decoder, in order: {max(bare) / 3:,.0f}"
    yield Row("three AV1 cameras, cache off", uncached, "samples/s", peer, name, limit)
    yield Row("three AV1 cameras, first epoch", first, "samples/s", peer, name, limit)
    limit = f"cache in RAM; reads and checksums alone: {max(copies) / 3:,.0f}"
    yield Row("three AV1 cameras, later epochs", later, "samples/s", peer, name, limit)
    yield Row("peak memory, 3,000 steps", memory, "MB")


def memory():
    yield Row(
        "peak memory, 30,000 steps",
        isolated(memory_over_epochs, repeated(data.three_cameras(), 10)),
        "MB",
    )
    empty_cache()


def numbers():
    root = data.numbers_only()
    isolated(check_agreement, root)
    peer, workers = max((isolated(lerobot_rate, root, w, 50, 256), w) for w in WORKERS)
    work = "no cameras, 1M rows, 50-step window"
    ours, bare = map(max, in_turns((numbers_rate, root), (gather_rate, root)))
    limit = f"NumPy's gather alone: {bare:,.0f}"
    yield Row(work, ours, "samples/s", peer, f"LeRobot, {workers} workers", limit)


def start_up():
    for name, arguments in [
        ("import roboreel", ["-c", "import roboreel"]),
        ("roboreel --help", ["-m", "roboreel", "--help"]),
    ]:
        yield Row(name, best_seconds(subprocess.check_output, [sys.executable, *arguments]), "s")


SUITES = [cameras, memory, numbers, start_up]
