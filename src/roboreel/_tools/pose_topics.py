"""The topics that are derived from one recording's positions and orientations."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._formats.messages.float_arrays import Series, is_float_array
from roboreel._formats.messages.recording import NoSuchStreamError, Recording
from roboreel.transforms import convert_rotation, relative_pose

_ENDINGS = ("position", "orientation", "rotation_6d", "_rela")
_WIDTHS = {"orientation": 4, "rotation_6d": 6}
_HALVES = (("position", "orientation"), ("translation", "rotation"))
"""The fields of a pose, and of a transform."""


class PoseTopics:
    """Named values, such as joints, keep the order that they have in the first recording."""

    def __init__(self, keys: Sequence[str], targets: Collection[str]) -> None:
        self._keys, self._targets = keys, targets
        self._names: dict[str, list[str]] = {}

    def of(self, recording: Recording) -> dict[str, Series]:
        return {
            name: series
            for key in _expanded(recording, self._keys)
            for name, series in self._derive(recording, key)
            if name not in recording.topics
        }

    def _derive(self, recording: Recording, key: str) -> Iterator[tuple[str, Series]]:
        stream, path = recording.resolve(key)
        topic, name = recording.topics[stream], "/".join([stream, *map(_spelt, path)])
        is_relative, plain = name.endswith("_rela"), name.removesuffix("_rela")
        names = self._names.setdefault(key, _ordered(recording.column(key).names))
        kind = _kind(plain, names)
        values = _read(recording, key, kind, names)
        order = np.argsort(topic.log_times, kind="stable")
        if len(values) != len(order):
            raise DataError(
                f"{topic.identity}: only {len(values)} of its {len(order)} messages have {names}.",
                "missing-name",
            )
        series = Series(topic.log_times[order], topic.publish_times[order], values)
        stem = re.sub(r"(orientation|rotation_6d|rotation)$", "", plain)
        six = f"{stem}rotation_6d" if stem != plain else f"{plain}/rotation_6d"
        if kind == "orientation" and "rotation_6d" in self._targets:
            yield six + "_rela" * is_relative, series._replace(values=_six(values))
        if "rela" not in self._targets or is_relative:
            return
        observed = _observed(recording, key)
        first = (values if observed is None else _read(recording, observed, kind, names))[:1]
        if kind == "position":
            yield f"{name}_rela", series._replace(values=values - first)
            return
        poses = (np.pad(each, [(0, 0), (3, 0)]) for each in (values, first))
        turned = relative_pose(*poses, frame="world")[:, 3:]
        if kind == "orientation":
            yield f"{name}_rela", series._replace(values=turned)
        if kind == "rotation_6d" or "rotation_6d" in self._targets:
            yield f"{six}_rela", series._replace(values=_six(turned))


def _expanded(recording: Recording, keys: Sequence[str]) -> Iterator[str]:
    """Selectors of positions and orientations. A whole pose stands for both of its own."""
    everything = [
        name
        for name, topic in recording.topics.items()
        if topic.count
        and ("Pose" in topic.type or "Odometry" in topic.type or is_float_array(topic))
    ]
    for key in keys or everything:
        if key == "log_stamps":
            continue
        stream, path = recording.resolve(key)
        if is_float_array(topic := recording.topic(stream)):
            yield from [key] if keys or key.endswith(_ENDINGS) else []
            continue
        value = topic.decode(topic.first())
        for step in path:
            value = value.get(step) if isinstance(value, dict) and isinstance(step, str) else None
        while isinstance(value, dict) and (inner := value.keys() & {"pose", "transform"}):
            key, value = f"{key}.{min(inner)}", value[min(inner)]
        fields = value.keys() if isinstance(value, dict) else set[str]()
        if halves := next((each for each in _HALVES if fields >= set(each)), None):
            yield from (f"{key}.{half}" for half in halves)
        elif keys:
            yield key


def _spelt(step: object) -> str:
    return f"{step.start or 0}_{step.stop or 'end'}" if isinstance(step, slice) else str(step)


def _axes(names: list[str]) -> str:
    return " ".join(sorted(name.rpartition(".")[2] for name in names))


def _ordered(names: list[str]) -> list[str]:
    """A vector's or quaternion's fields as x, y, z, w, whatever their order in the message."""
    if _axes(names) not in ("x y z", "w x y z"):
        return names
    return sorted(names, key=lambda name: "xyzw".index(name[-1]))


def _kind(name: str, names: list[str]) -> str:
    if _axes(names) == "w x y z":
        return "orientation"
    return next((kind for kind in _WIDTHS if name.endswith(kind)), "position")


def _observed(recording: Recording, key: str) -> str | None:
    """An action is measured from where the robot was, if that is recorded."""
    if not key.lstrip("/").startswith("action/"):
        return None
    with contextlib.suppress(NoSuchStreamError):
        recording.resolve(observed := key.lstrip("/").removeprefix("action"))
        return observed
    return None


def _read(recording: Recording, key: str, kind: str, names: list[str]) -> Array:
    """The values by log time. Rotations come as quaternions."""
    values = recording.column(key, names=names).values.astype(np.float64)
    where = f"{recording.file_sets[0].path}, {key}"
    if values.shape[1] != _WIDTHS.get(kind, values.shape[1]):
        raise DataError(
            f"{where}: a {kind} has {_WIDTHS[kind]} values, but this has {values.shape[1]}.",
            "width",
        )
    if kind == "position":
        return values
    axes = values if kind == "orientation" else np.cross(values[:, :3], values[:, 3:])
    if (bad := np.flatnonzero(~(np.linalg.norm(axes, axis=1) > 1e-8))).size:
        raise DataError(
            f"{where}: step {bad[0]} is {values[bad[0]].tolist()}, which is no rotation (a zero"
            " quaternion).",
            "zero-rotation",
        )
    if kind == "rotation_6d":
        return convert_rotation(values, "rotation_6d", "quaternion", layout_6d="columns")
    return values


def _six(quaternions: Array) -> Array:
    return convert_rotation(quaternions, "quaternion", "rotation_6d", layout_6d="columns")
