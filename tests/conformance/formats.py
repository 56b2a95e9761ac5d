"""One small recording, stored in every format by code that is not ours.

It has three episodes at `FPS`. In global row r, `observation.state[j]` is r + j/8, `action` is its
negative, and the camera shows r. A format joins both suites with an entry in `FORMATS`.
"""

import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import roboreel
from tests.conformance import damage
from tests.fixtures import arrays, bags, lerobot, mcap, plugin, rlds
from tests.fixtures.lerobot import FRONT, state
from tests.fixtures.video import numbered, packets_of, still, write_video

FPS = 10
LENGTHS = [8, 13, 10]
EPISODES = [range(*bounds) for bounds in pairwise(np.cumsum([0, *LENGTHS]).tolist())]
ROWS = range(sum(LENGTHS))
TASKS = [lerobot.TASKS[episode % 2].strip() for episode in range(len(LENGTHS))]
"""LeRobot's are stored with a space after them, which is kept. Compare them without it."""
STATE, ACTION, CAMERA = "observation.state", "action", FRONT


@dataclass(frozen=True)
class Format:
    """
    Attributes:
        write: Stores the recording in an empty folder.
        options: What `roboreel.open` needs beside that folder.
        records: By name, the parts below a file that can be damaged, such as rows or messages.
        lists_episodes: Whether metadata says which episodes there are, and how long each is.
        has_checksums: Whether they cover its values. See docs/reference/checking.md.
    """

    write: Callable[[Path], object]
    options: Mapping[str, object] = field(default_factory=dict)
    records: Mapping[str, damage.Unit] = field(default_factory=dict)
    lists_episodes: bool = True
    has_checksums: bool = True

    def open(self, root, **options):
        return roboreel.open(root, **self.options, **options)


def write_lerobot(root, version, **options):
    lerobot.build(root, LENGTHS, version, fps=FPS, **options)
    for path in root.rglob("*.parquet"):
        pq.write_table(pq.read_table(path), path, write_page_checksum=True, row_group_size=8)


def write_mcap(root, camera):
    """`camera(rows, stamps)` gives an episode's messages and attachments."""
    for name, rows, task in zip((1, 2, 10), EPISODES, TASKS, strict=True):
        stamps = [mcap.START + (60 * name * FPS + step) * 10**9 // FPS for step in range(len(rows))]
        messages, attachments = camera(rows, stamps)
        for row, stamp in zip(rows, stamps, strict=True):
            messages.append(mcap.joints("/joint_states", stamp, state(row)))
            messages.append(mcap.float_array("/commands", stamp, -state(row)))
        metadata = {"task_info": {"task_description": json.dumps(task)}}
        mcap.write_mcap(root / f"{name}.mcap", messages, attachments, metadata, chunk_size=2000)


def stills(rows, stamps):
    images = (still(numbered(row), "JPEG") for row in rows)
    return [mcap.compressed("/front", *each) for each in zip(stamps, images, strict=True)], []


def video_messages(rows, stamps, codec):
    with tempfile.TemporaryDirectory() as folder:
        bare = Path(folder, "video.ivf" if codec == "av1" else f"video.{codec}")
        packets = packets_of(write_video(bare, rows, FPS, codec, gop=6))
    return [
        mcap.compressed("/front", *each, codec) for each in zip(stamps, packets, strict=True)
    ], []


def attachment(rows, stamps):
    return [], [("/front", "video/mp4", mcap.stamped_video(map(numbered, rows), stamps, gop=6))]


def write_bags(root, write, suffix):
    for name, rows, task in zip((1, 2, 10), EPISODES, TASKS, strict=True):
        stamps = [mcap.START + (60 * name * FPS + step) * 10**9 // FPS for step in range(len(rows))]
        kind, text = "std_msgs/msg/String", mcap.STORE.types["std_msgs/msg/String"](task)
        data = bytes(mcap.STORE.serialize_cdr(text, kind))
        messages = [
            mcap.Entry("/task", mcap.ros_kind(kind), stamps[0], data),
            *stills(rows, stamps)[0],
        ]
        for row, stamp in zip(rows, stamps, strict=True):
            messages.append(mcap.joints("/joint_states", stamp, state(row)))
            messages.append(mcap.joints("/commands", stamp, -state(row)))
        write(root / f"{name}{suffix}", messages)


def write_npz(root):
    for name, rows, task in zip((1, 2, 10), EPISODES, TASKS, strict=True):
        images = [numbered(row) for row in rows]
        plugin.write_npz(root / f"{name}.npz", state(rows), -state(rows), images, task)


def write_rlds(root):
    episodes = [rlds.recorded(rows, task) for rows, task in zip(EPISODES, TASKS, strict=True)]
    rlds.write_rlds(root / "1.0.0", rlds.RECORDED, {"train": [episodes[:2], episodes[2:]]})


def write_aloha(root, **manner):
    for name, rows, task in zip((1, 2, 10), EPISODES, TASKS, strict=True):
        stated = {"task": np.bytes_(task.encode())}
        arrays.write_aloha(root / f"episode_{name}.hdf5", rows, attributes=stated, **manner)


def write_robomimic(root):
    stated = {"env_args": {"env_kwargs": {"control_freq": FPS}}}
    first, second = {2: EPISODES[0], 10: EPISODES[1]}, {0: EPISODES[2]}
    arrays.write_demos(root / "a.hdf5", first, stated, TASKS, checksums=True)
    arrays.write_demos(root / "b.hdf5", second, stated, TASKS[2:], checksums=True)


def write_zarr_zips(root):
    for name, chosen in ("a", slice(2)), ("b", slice(2, 3)):
        rows = [row for episode in EPISODES[chosen] for row in episode]
        data = {"state": state(rows), "action": -state(rows), "front": arrays.images(rows)}
        stored = arrays.replay_buffer(LENGTHS[chosen], **data) | {"meta/task": TASKS[chosen]}
        with tempfile.TemporaryDirectory() as folder:
            arrays.zipped(arrays.write_zarr(Path(folder), stored), root / f"{name}.zarr.zip")


def _arrays(write, **traits):
    return Format(write, {"options": {"fps": FPS}}, lists_episodes=False, **traits)


def _lerobot(version, **options):
    return Format(partial(write_lerobot, version=version, **options), {}, {"row": damage.row})


def _mcap(camera):
    topics = {"states": ["/joint_states.position"], "actions": ["/commands"], "images": ["/front"]}
    write = partial(write_mcap, camera=camera)
    return Format(write, {"mcap": topics}, {"message": damage.message}, lists_episodes=False)


def _bags(write, suffix, records, **traits):
    topics = mcap.TELEOP | {"images": ["/front"], "task": {"topic": "/task"}}
    write = partial(write_bags, write=write, suffix=suffix)
    return Format(write, {"mcap": topics}, records, lists_episodes=False, **traits)


FORMATS = {
    "lerobot-v2.0": _lerobot("v2.0", codec="av1"),
    "lerobot-v2.1": _lerobot("v2.1", gop=6, b_frames=2),
    "lerobot-v3.0": _lerobot("v3.0", gop=6, per_file=2),
    "mcap-stills": _mcap(stills),
    "mcap-h264-messages": _mcap(partial(video_messages, codec="h264")),
    "mcap-av1-messages": _mcap(partial(video_messages, codec="av1")),
    "mcap-attachments": _mcap(attachment),
    "rlds": Format(write_rlds, {"options": {"fps": FPS}}, {"record": damage.tfrecord}),
    "ros1-bz2": _bags(
        partial(bags.write_bag, compression="bz2", chunk_size=2000),
        ".bag",
        {"message": damage.ros1_message},
    ),
    "ros1-plain": _bags(bags.write_bag, ".bag", {}, has_checksums=False),
    "db3": _bags(bags.write_db3, "", {"message": damage.sqlite_message}, has_checksums=False),
    "hdf5-aloha": _arrays(partial(write_aloha, jpeg=True), has_checksums=False),
    "hdf5-robomimic": _arrays(write_robomimic),
    "zarr-zips": _arrays(write_zarr_zips),
    "npz-example": Format(write_npz, {"options": {"fps": FPS}}, lists_episodes=False),
}
