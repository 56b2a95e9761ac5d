"""Statistics, recording and conversion, beside LeRobot."""

import itertools
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pyarrow.parquet as pq

import roboreel
from benchmarks import data
from benchmarks.harness import (
    REPEATS,
    WORK,
    Row,
    best_seconds,
    isolated,
    on_all_cores,
    once,
    seconds,
)

EPISODES, LENGTH = 2, 200


def scratch():
    for name in ("scratch", "scratch_old", "scratch_out"):
        shutil.rmtree(WORK / name, ignore_errors=True)
    return WORK / "scratch"


def our_statistics(root):
    def measure():
        return roboreel.statistics(roboreel.open(root), cache=False)

    return best_seconds(measure), measure()["action"]["mean"]


def sorting_seconds(root):
    """Every core reads the two vectors, then sorts as many values, which exact quantiles need."""

    def read(path):
        return pq.ParquetFile(path).read(["action", "observation.state"], use_threads=False)

    paths = sorted(root.glob("data/*/*.parquet"))
    columns = data.motion(sum(len(read(path)) for path in paths), 2 * 14).T.copy()
    return best_seconds(on_all_cores, read, paths) + best_seconds(on_all_cores, np.sort, columns)


def their_statistics(root):
    from lerobot.datasets.dataset_tools import recompute_stats
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/bench", shutil.copytree(root, scratch()))
    return seconds(recompute_stats, dataset), dataset.meta.stats["action"]["mean"]


def statistics():
    (ours, our_mean), (peer, their_mean) = (
        isolated(f, data.numbers_only()) for f in (our_statistics, their_statistics)
    )
    np.testing.assert_allclose(our_mean, their_mean, rtol=1e-4)
    limit = f"reading and sorting alone: {isolated(sorting_seconds, data.numbers_only()):.2f} s"
    yield Row("statistics of 1M rows", ours, "s", peer, "LeRobot's recompute_stats", limit)


def frames():
    camera_streams = [
        list(itertools.islice(data.footage(number, 400, 640), LENGTH)) for number in range(3)
    ]
    return [
        {"observation.state": values, "action": -values, "task": "pick"}
        | dict(zip(data.CAMERAS, images, strict=True))
        for values, *images in zip(data.motion(LENGTH, 7), *camera_streams, strict=True)
    ]


def record_with(make, finish):
    episode, start = frames(), time.perf_counter()
    writer = make()
    for _ in range(EPISODES):
        for frame in episode:
            writer.add_frame(dict(frame))
        writer.save_episode()
    getattr(writer, finish)()
    elapsed = time.perf_counter() - start
    assert len(roboreel.open(WORK / "scratch").episodes[-1][data.CAMERAS[0]]) == LENGTH
    return elapsed


def our_recording():
    return record_with(
        lambda: roboreel.Writer(scratch(), 30, data.features(7, data.CAMERAS)), "close"
    )


def their_recording():
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    options = {"streaming_encoding": True, "encoder_drop_on_full": False}
    return record_with(
        lambda: LeRobotDataset.create(
            "local/bench", 30, data.features(7, data.CAMERAS), scratch(), **options
        ),
        "finalize",
    )


def bare_encoding():
    def encode(key):
        for _ in range(EPISODES):
            with av.open(WORK / f"{key}.mp4", "w") as container:
                stream = container.add_stream(
                    "libsvtav1", 30, {"g": "2", "crf": "30", "preset": "12"}
                )
                stream.height, stream.width = 400, 640
                for frame in episode:
                    container.mux(
                        stream.encode(av.VideoFrame.from_ndarray(frame[key], format="rgb24"))
                    )
                container.mux(stream.encode())

    episode = frames()
    with ThreadPoolExecutor() as pool:
        return seconds(list, pool.map(encode, data.CAMERAS))


def recording():
    runs = [
        [isolated(f) for f in (our_recording, their_recording, bare_encoding)]
        for _ in range(REPEATS)
    ]
    ours, peer, bare = np.min(runs, axis=0)
    yield Row(
        "recording 400 steps of three cameras",
        ours,
        "s",
        peer,
        "LeRobot, streaming",
        f"bare encoder: {bare:.3g} s",
    )


def saving():
    times = []
    with roboreel.Writer(scratch(), 30, data.features(7)) as writer:
        for _ in range(1010):
            writer.add_frame(
                {"observation.state": np.zeros(7), "action": np.zeros(7), "task": "pick"}
            )
            times.append(seconds(writer.save_episode))
    yield Row(
        "saving the 1,000th episode",
        1e3 * np.median(times[-20:]),
        "ms",
        note=f"the 10th: {1e3 * np.median(times[:20]):.3g} ms",
    )


def run(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, capture_output=True)


def converting():
    old = once(
        "three-cameras-v21",
        lambda out: run("roboreel", "convert", data.three_cameras(), out, "--to", "v2.1"),
    )
    theirs = [
        "lerobot.scripts.convert_dataset_v21_to_v30",
        "--repo-id=local/bench",
        "--push-to-hub=false",
        "--root",
    ]
    ours, peer = [], []
    for _ in range(REPEATS):
        peer.append(seconds(run, *theirs, shutil.copytree(old, scratch())))
        ours.append(seconds(run, "roboreel", "convert", old, WORK / "scratch_out"))
    samples = [
        roboreel.Dataset(roboreel.open(WORK / name), cache=False)[2999]
        for name in ("scratch", "scratch_out")
    ]
    np.testing.assert_equal(*samples)
    imports = best_seconds(run, theirs[0], "--help")
    yield Row(
        "v2.1 to v3.0, the whole command",
        min(ours),
        "s",
        min(peer),
        "LeRobot",
        f"LeRobot's start-up is {imports:.2g} s of that",
    )


SUITES = [statistics, recording, saving, converting]
