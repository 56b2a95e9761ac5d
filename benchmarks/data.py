"""The datasets that the benchmarks read."""

import itertools
import json
import os
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import roboreel
from benchmarks.harness import once

FOOTAGE = (
    Path(os.environ.get("ROBOREEL_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    / "footage"
)
CAMERAS = [f"observation.images.{name}" for name in ("front", "side", "wrist")]
EPISODES, LENGTH = 10, 300


def footage(camera, height, width):
    """Endless images: a real camera's if they are there, else a drifting texture."""
    clips = sorted(FOOTAGE.glob("*.mp4"))
    while clips:
        with av.open(clips[camera % len(clips)]) as container:
            for frame in container.decode(video=0):
                yield frame.to_ndarray(format="rgb24")[:height, :width].copy()
    noise = np.random.default_rng(camera).integers(0, 256, (60, 80, 3), np.uint8)
    texture = np.asarray(Image.fromarray(noise).resize((2 * width, 2 * height), Image.BICUBIC))
    for step in itertools.count():
        top, left = (
            int(side * (1 + np.sin(step / period)) / 2)
            for side, period in ((height, 50), (width, 70))
        )
        yield texture[top : top + height, left : left + width].copy()


def motion(rows, width, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, (rows, width)).cumsum(axis=0).astype("f")


def features(width, cameras=()):
    vectors = {
        key: {"dtype": "float32", "shape": (width,), "names": None}
        for key in ("observation.state", "action")
    }
    camera = {"dtype": "video", "shape": (400, 640, 3), "names": ["height", "width", "channels"]}
    return vectors | {key: dict(camera) for key in cameras}


def record(folder, episodes=EPISODES, length=LENGTH, cameras=CAMERAS, **options):
    camera_streams = {key: footage(number, 400, 640) for number, key in enumerate(cameras)}
    with roboreel.Writer(folder, 30, features(7, cameras), **options) as writer:
        for episode in range(episodes):
            for values in motion(length, 7, episode):
                images = {key: next(feed) for key, feed in camera_streams.items()}
                writer.add_frame(
                    {"observation.state": values, "action": -values, "task": "pick", **images}
                )
            writer.save_episode()


def three_cameras():
    """3,000 steps of three 640x400 AV1 cameras at LeRobot's default encoding."""
    return once("three-cameras", record)


def numbers_only(episodes=2000, length=500):
    """14 values of state and of action, in files of 500,000 rows with a row group an episode."""
    return once(
        f"numbers-{episodes}x{length}", lambda folder: _write_numbers(folder, episodes, length)
    )


def _write_numbers(folder, episodes, length):
    with roboreel.Writer(folder, 30, features(14)) as writer:
        writer.add_frame(
            {"observation.state": np.zeros(14), "action": np.zeros(14), "task": "pick"}
        )
        writer.save_episode()
    per_file = 500_000 // length
    for file, first in enumerate(range(0, episodes, per_file)):
        index = np.arange(first * length, min(episodes, first + per_file) * length)
        values = motion(len(index), 14, file).ravel()
        columns = {
            "observation.state": pa.FixedSizeListArray.from_arrays(values, 14),
            "action": pa.FixedSizeListArray.from_arrays(-values, 14),
            "timestamp": (index % length / 30).astype("f"),
            "frame_index": index % length,
            "episode_index": index // length,
            "index": index,
            "task_index": 0 * index,
        }
        pq.write_table(
            pa.table(columns), folder / f"data/chunk-000/file-{file:03d}.parquet", length
        )
    number = np.arange(episodes)
    listing = {
        "episode_index": number,
        "tasks": [["pick"]] * episodes,
        "length": 0 * number + length,
        "dataset_from_index": number * length,
        "dataset_to_index": (number + 1) * length,
        "data/chunk_index": 0 * number,
        "data/file_index": number // per_file,
        "meta/episodes/chunk_index": 0 * number,
        "meta/episodes/file_index": 0 * number,
    }
    pq.write_table(pa.table(listing), folder / "meta/episodes/chunk-000/file-000.parquet")
    info = json.loads((folder / "meta/info.json").read_text())
    info |= {"total_episodes": episodes, "total_frames": episodes * length}
    (folder / "meta/info.json").write_text(json.dumps(info))
