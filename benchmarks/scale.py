"""Large datasets, object stores, and the check."""

import itertools
import json
import multiprocessing
import os
import shutil
import time
from pathlib import Path

import fsspec
import numpy as np
import pyarrow.parquet as pq

import roboreel
from benchmarks import data
from benchmarks.harness import (
    CORES,
    REPEATS,
    WORK,
    Row,
    empty_cache,
    in_turns,
    isolated,
    on_all_cores,
    rate,
    seconds,
)
from benchmarks.loading import SIZE, decoder_rate, our_loader
from roboreel._tools.check.run import check_source
from tests.fixtures import servers


def private_megabytes(dataset, pipe):
    rate(dataset.batch(np.random.randint(len(dataset), size=256)) for _ in range(200))
    status = Path("/proc/self/status").read_text()
    pipe.send(int(status.split("RssAnon:")[1].split()[0]) / 1e3)


def first_time_seconds(root):
    assert all([roboreel.Loader, roboreel.Dataset, roboreel.open])  # Imports are not timed.
    empty_cache()
    start = time.perf_counter()
    dataset = roboreel.Dataset(roboreel.open(root), windows={"action": range(50)})
    next(batches := iter(roboreel.Loader(dataset, 256)))
    first = time.perf_counter() - start
    batches.close()
    return first


def parquet_seconds(root):
    """Every core reads the files' footers and the three columns that place their rows."""

    def work(path):
        with pq.ParquetFile(path, pre_buffer=False) as file:
            file.read(["episode_index", "frame_index", "task_index"], use_threads=False)

    return seconds(on_all_cores, work, sorted(root.glob("data/*/*.parquet")))


def opening_figures(root):
    assert all([roboreel.Loader, roboreel.Dataset, roboreel.open])  # Imports are not timed.
    start = time.perf_counter()
    source = roboreel.open(root)
    opened = time.perf_counter() - start
    dataset = roboreel.Dataset(source, windows={"action": range(50)})
    batches = iter(roboreel.Loader(dataset, 256))
    batch = next(batches)
    first = time.perf_counter() - start
    np.testing.assert_array_equal(batch["action"][:, 0], -batch["observation.state"])
    rate(itertools.islice(batches, 100))
    hundred = time.perf_counter() - start
    # The worker gets a dataset of its own, so that it is the one who reads all the rows.
    dataset = roboreel.Dataset(source, windows={"action": range(50)})
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=private_megabytes, args=(dataset, theirs)).start()
    return opened, first, hundred, ours.recv()


def rows():
    for episodes in (10_000, 100_000):
        root = data.numbers_only(episodes, 300)
        unseen, bare = map(min, in_turns((first_time_seconds, root), (parquet_seconds, root)))
        opened, first, hundred, worker = np.min(*in_turns((opening_figures, root)), axis=0)
        size = f"{episodes:,} episodes, {episodes * 300 / 1e6:.0f}M rows"
        yield Row(f"{size}: open", opened, "s")
        limit = f"pyarrow reading where the episodes lie: {bare:.2f} s"
        yield Row(f"{size}: first batch, first time", unseen, "s", note=limit)
        yield Row(f"{size}: first batch, later times", first, "s")
        yield Row(f"{size}: 100 batches, by when all rows are read", hundred, "s")
        yield Row(f"{size}: each further worker", worker, "MB")


def first_epoch(path, options=None):
    assert all([roboreel.Loader, roboreel.open, fsspec.get_filesystem_class("s3")])  # Not timed.
    empty_cache()
    start = time.perf_counter()
    dataset = roboreel.Dataset(
        roboreel.open(path, storage_options=options), None, {"action": range(16)}, SIZE
    )
    rate(roboreel.Loader(dataset))
    return len(dataset) / (time.perf_counter() - start)


def streaming_epoch(root, path, options, workers):
    """LeRobot takes the metadata from the local copy, and builds its index anew."""
    home = WORK / "lerobot"
    shutil.rmtree(home, ignore_errors=True)
    os.environ.update(HF_LEROBOT_HOME=str(home), FSSPEC_S3=json.dumps(options))
    fsspec.config.conf["s3"] = options
    from lerobot.datasets.streaming_dataset import StreamingLeRobotDataset
    from torch.utils.data import DataLoader
    from torchvision.transforms import v2

    start = time.perf_counter()
    dataset = StreamingLeRobotDataset(
        "local/bench",
        root,
        data_root=path,
        image_transforms=v2.Resize(SIZE, antialias=True),
        delta_timestamps={"action": [step / 30 for step in range(16)]},
        return_uint8=True,
    )
    context = "spawn" if workers else None
    loader = DataLoader(dataset, 32, num_workers=workers, multiprocessing_context=context)
    return sum(len(batch["action"]) for batch in loader) / (time.perf_counter() - start)


def s3():
    root = data.three_cameras()
    stored = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
    with (
        servers.s3_server() as port,
        servers.serving(servers.forwarding(port), delay=0.03) as proxy,
    ):
        remote = servers.upload(port, root, "bench"), servers.s3_options(proxy.url)
        ours, local = map(max, in_turns((first_epoch, *remote), (first_epoch, root)))
        fetched = sum(size for _, size in proxy.sent) / stored / REPEATS
        peer, workers = max((isolated(streaming_epoch, root, *remote, w), w) for w in (0, CORES))
    work, note = "first epoch from S3, 30 ms away", f"{fetched:.2f}x the stored bytes fetched"
    yield Row(work, ours, "samples/s", local, "local files", note)
    yield Row(work, ours, "samples/s", peer, f"LeRobot's streaming, {workers} workers")


def hub_epoch(settings):
    os.environ.update(settings)  # Before huggingface_hub is imported, which reads them once.
    return first_epoch("hf://datasets/team/robot")


def hub():
    root = data.three_cameras()
    stored = sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
    with servers.serving(servers.hub_of(root), delay=0.03) as server:
        isolated(hub_epoch, servers.hub_settings(server, WORK / "hub"))
    work, note = "first epoch from a stand-in for the Hub", f"{stored / 1e6:,.0f} MB stored"
    yield Row(work, sum(size for _, size in server.sent) / stored, "x the bytes", note=note)
    yield Row(work, len(server.sent) / stored * 2**30, "requests a GiB", note=note)


def from_disk(root):
    loader = our_loader(root)
    rate(loader)
    os.sync()
    for path in WORK.glob("cache/*/frames/*/*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return rate(loader)


def disk():
    yield Row(
        "later epochs, cache read from disk", isolated(from_disk, data.three_cameras()), "samples/s"
    )


def check_seconds(root):
    empty_cache()
    source = roboreel.open(root)
    return seconds(check_source, source)


def check():
    root = data.three_cameras()
    ours, rates = in_turns((check_seconds, root), (decoder_rate, root))
    bare = 3 * data.EPISODES * data.LENGTH / max(rates)
    yield Row("check of three AV1 cameras", min(ours), "s", bare, "bare decoder")


SUITES = [rows, s3, hub, disk, check]
