"""A made-up robot, so that the demo needs no download: a two-link arm that follows a ball."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from mcap.writer import Writer as McapWriter
from PIL import Image, ImageDraw
from rosbags.typesys import Stores, get_typestore

from roboreel._core.arrays import Array
from roboreel._core.progress import Progress
from roboreel._tools.writing.writer import Writer

FPS, EPISODES, STEPS = 30, 4, 90
HEIGHT, WIDTH = 240, 320
JOINTS = ["shoulder", "elbow", "gripper"]
CAMERAS = {
    "front": (1.0, (226, 222, 210)),
    "side": (0.7, (205, 218, 228)),
    "wrist": (1.6, (214, 226, 208)),
}
"""Each camera's zoom and background."""
_BALLS = ("red", "green", "blue", "orange")
_JOINT_RATE = 200
_START = 1_750_000_000 * 10**9
_MAPPING = """\
mcap:
  states: [/joint_states.position]
  actions: [/commands.position]
  images: [/front/image/compressed]
"""


def record_lerobot(path: Path, progress: Progress) -> None:
    joints = {"dtype": "float32", "shape": [len(JOINTS)], "names": JOINTS}
    camera = {"dtype": "video", "shape": [HEIGHT, WIDTH, 3]}
    features = {"observation.state": joints, "action": joints}
    features |= {f"observation.images.{name}": camera for name in CAMERAS}
    with Writer(path, fps=FPS, features=features, robot_type="demo") as writer:
        for episode in range(EPISODES):
            for step, frame in enumerate(frames(episode), 1):
                writer.add_frame(frame)
                progress(episode * STEPS + step, EPISODES * STEPS)
            writer.save_episode()


def record_mcap(folder: Path, mapping: Path, progress: Progress) -> None:
    """The same robot as ROS 2 would record it, and a mapping for that."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    folder.mkdir(parents=True)
    for episode in range(EPISODES):
        writer = McapWriter(str(folder / f"episode_{episode}.mcap"))
        writer.start("ros2")
        channels: dict[str, int] = {}
        for nanoseconds, topic, kind, fields in sorted(
            _messages(episode), key=lambda each: each[0]
        ):
            if topic not in channels:
                definition = store.generate_msgdef(kind, ros_version=2)[0].encode()
                channels[topic] = writer.register_channel(
                    topic, "cdr", writer.register_schema(kind, "ros2msg", definition)
                )
            time = _START + nanoseconds
            header = store.types["std_msgs/msg/Header"](
                store.types["builtin_interfaces/msg/Time"](*divmod(time, 10**9)), ""
            )
            data = store.serialize_cdr(store.types[kind](header, *fields), kind)
            writer.add_message(channels[topic], time, bytes(data), time)
        writer.add_metadata("task_info", {"task_description": _task(episode)})
        writer.finish()  # type: ignore[no-untyped-call]
        progress(episode + 1, EPISODES)
    mapping.write_text(_MAPPING)


def _messages(episode: int) -> Iterator[tuple[int, str, str, tuple[Any, ...]]]:
    for tick in range(STEPS * _JOINT_RATE // FPS):
        for topic, lead in (("/joint_states", 0), ("/commands", 1 / FPS)):
            position = pose(episode, tick / _JOINT_RATE + lead).astype(np.float64)
            yield (
                tick * 10**9 // _JOINT_RATE,
                topic,
                "sensor_msgs/msg/JointState",
                (JOINTS, position, np.empty(0), np.empty(0)),
            )
    for step in range(STEPS):
        jpeg = simplejpeg.encode_jpeg(np.array(_draw(episode, step, *CAMERAS["front"])))
        yield (
            step * 10**9 // FPS,
            "/front/image/compressed",
            "sensor_msgs/msg/CompressedImage",
            ("jpeg", np.frombuffer(jpeg, np.uint8)),
        )


def _task(episode: int) -> str:
    return f"reach for the {_BALLS[episode]} ball"


def frames(episode: int) -> Iterator[dict[str, Any]]:
    for step in range(STEPS):
        yield {
            "observation.state": pose(episode, step / FPS),
            "action": pose(episode, (step + 1) / FPS),
            **{
                f"observation.images.{name}": _draw(episode, step, *view)
                for name, view in CAMERAS.items()
            },
            "task": _task(episode),
        }


def pose(episode: int, seconds: float) -> Array:
    phase = 1.7 * seconds + episode
    return np.array(
        [1.2 + 0.6 * np.sin(phase), 0.9 * np.cos(1.3 * phase), 0.5 + 0.5 * np.sin(2 * phase)],
        np.float32,
    )


def _draw(episode: int, step: int, zoom: float, background: tuple[int, int, int]) -> Array:
    state = pose(episode, step / FPS)
    image = Image.new("RGB", (WIDTH, HEIGHT), background)
    pen = ImageDraw.Draw(image)
    links = 65 * zoom * np.exp(-1j * np.cumsum(state[:2]))
    points = [(p.real, p.imag) for p in WIDTH / 2 + 1j * (HEIGHT - 20) + np.cumsum([0, *links])]
    pen.line(points, fill=(60, 64, 72), width=round(12 * zoom), joint="curve")
    (x, y), radius = points[-1], (10 + 8 * float(state[2])) * zoom
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=_BALLS[episode])
    return np.asarray(image)
