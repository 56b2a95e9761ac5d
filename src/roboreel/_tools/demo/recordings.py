"""The demo's robot as ROS 2 would record it: a file for each episode, or all in one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from mcap.writer import Writer as McapWriter
from rosbags.typesys import Stores, get_typestore

from roboreel._core.progress import Progress
from roboreel._tools.demo.robot import CAMERAS, EPISODES, FPS, JOINTS, STEPS, draw, pose, task

_SECOND = 10**9
_START = 1_750_000_000 * _SECOND
_JOINT_RATE, _TF_RATE, _FORCE_RATE = 200, 50, 1000
_PAUSE_STEPS = 30
"""In the long recording the robot moves for so long before each episode starts."""
_LINK = 0.3
_FAILED_EPISODE = 2
_MAPPING = """\
mcap:
  states: [/joint_states.position]
  actions: [/commands.position]
  images: [/front/image/compressed]
"""
_LONG_MAPPING = """\
  episodes: {topic: /episode, start: start, stop: [success, failure]}
  task: {topic: /task}
  features:
    ee: [{tf: tool0, in: base_link}]
    wrench: [{topic: /wrench, field: wrench.force, last: 20}]
"""
_STORE = get_typestore(Stores.ROS2_HUMBLE)


class _Message(NamedTuple):
    time: int
    topic: str
    value: Any


def record_mcap(folder: Path, mapping: Path, progress: Progress) -> None:
    folder.mkdir(parents=True)
    for episode in range(EPISODES):
        metadata = {"task_info": {"task_description": task(episode)}}
        _write(folder / f"episode_{episode}.mcap", _arm(episode, _START, STEPS), metadata)
        progress(episode + 1, EPISODES)
    mapping.write_text(_MAPPING)


def record_long(folder: Path, mapping: Path, progress: Progress) -> None:
    """With its episodes marked, its task on a topic, its tool in /tf and a fast force sensor."""
    folder.mkdir(parents=True)
    tool = _transforms(_START, ("forearm", "tool0", _LINK, 0.0))
    messages, steps = [_Message(_START, "/tf_static", tool)], _PAUSE_STEPS + STEPS
    for episode in range(EPISODES):
        first = _START + episode * steps * _SECOND // FPS
        start, stop = (first + step * _SECOND // FPS for step in (_PAUSE_STEPS, steps))
        outcome = "failure" if episode == _FAILED_EPISODE else "success"
        texts = (
            (first, "/task", task(episode)),
            (start, "/episode", "start"),
            (stop, "/episode", outcome),
        )
        messages += [_Message(t, topic, _made("std_msgs/msg/String", s)) for t, topic, s in texts]
        messages += [*_arm(episode, first, steps), *_sensors(episode, first, steps)]
        progress(episode + 1, EPISODES)
    _write(folder / "day.mcap", messages, {})
    mapping.write_text(_MAPPING + _LONG_MAPPING)


def _arm(episode: int, first: int, steps: int) -> Iterator[_Message]:
    for time, seconds in _ticks(first, steps, _JOINT_RATE):
        for topic, lead in (("/joint_states", 0), ("/commands", 1 / FPS)):
            values = pose(episode, seconds + lead).astype(np.float64), np.empty(0), np.empty(0)
            joints = _made("sensor_msgs/msg/JointState", _header(time), JOINTS, *values)
            yield _Message(time, topic, joints)
    for step, (time, _) in enumerate(_ticks(first, steps, FPS)):
        jpeg = simplejpeg.encode_jpeg(np.array(draw(episode, step, *CAMERAS["front"])))
        fields = _header(time), "jpeg", np.frombuffer(jpeg, np.uint8)
        yield _Message(
            time, "/front/image/compressed", _made("sensor_msgs/msg/CompressedImage", *fields)
        )


def _sensors(episode: int, first: int, steps: int) -> Iterator[_Message]:
    for time, seconds in _ticks(first, steps, _TF_RATE):
        shoulder, elbow, _ = pose(episode, seconds).tolist()
        edges = ("base_link", "upper_arm", 0.0, shoulder), ("upper_arm", "forearm", _LINK, elbow)
        yield _Message(time, "/tf", _transforms(time, *edges))
    for time, seconds in _ticks(first, steps, _FORCE_RATE):
        force = _vector(*np.sin(np.array([3, 5, 40]) * seconds + episode))
        wrench = _made("geometry_msgs/msg/Wrench", force, _vector(0, 0, 0))
        yield _Message(
            time, "/wrench", _made("geometry_msgs/msg/WrenchStamped", _header(time), wrench)
        )


def _ticks(first: int, steps: int, rate: int) -> Iterator[tuple[int, float]]:
    return ((first + tick * _SECOND // rate, tick / rate) for tick in range(steps * rate // FPS))


def _transforms(time: int, *edges: tuple[str, str, float, float]) -> Any:
    """An edge is a parent, a child, its distance along x and its turn about z."""
    stamped = []
    for parent, child, distance, angle in edges:
        turn = _made("geometry_msgs/msg/Quaternion", 0, 0, np.sin(angle / 2), np.cos(angle / 2))
        moved = _made("geometry_msgs/msg/Transform", _vector(distance, 0, 0), turn)
        stamped.append(
            _made("geometry_msgs/msg/TransformStamped", _header(time, parent), child, moved)
        )
    return _made("tf2_msgs/msg/TFMessage", stamped)


def _header(time: int, frame: str = "") -> Any:
    stamp = _made("builtin_interfaces/msg/Time", *divmod(time, _SECOND))
    return _made("std_msgs/msg/Header", stamp, frame)


def _vector(*values: float) -> Any:
    return _made("geometry_msgs/msg/Vector3", *values)


def _made(kind: str, *fields: Any) -> Any:
    return _STORE.types[kind](*fields)


def _write(
    path: Path, messages: Iterable[_Message], metadata: Mapping[str, dict[str, str]]
) -> None:
    writer, channels = McapWriter(str(path)), dict[str, int]()
    writer.start("ros2")
    for time, topic, value in sorted(messages, key=lambda message: message.time):
        kind = value.__msgtype__
        if topic not in channels:
            definition = _STORE.generate_msgdef(kind, ros_version=2)[0].encode()
            schema = writer.register_schema(kind, "ros2msg", definition)
            channels[topic] = writer.register_channel(topic, "cdr", schema)
        writer.add_message(channels[topic], time, bytes(_STORE.serialize_cdr(value, kind)), time)
    for name, values in metadata.items():
        writer.add_metadata(name, values)
    writer.finish()  # type: ignore[no-untyped-call]
