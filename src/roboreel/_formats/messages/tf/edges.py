"""The transforms of a topic, sorted out by their child frame."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints, run_at
from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND, time_parts
from roboreel._formats.messages.columns import read_runs
from roboreel._formats.messages.fields import Shape
from roboreel._formats.messages.tf import poses
from roboreel._formats.messages.topic import Topic

_VALUES = 9
"""Seconds, nanoseconds and the pose."""
_NORM_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Edge:
    """A frame's poses in its parent."""

    child: str
    parent_names: list[str]
    parents: Array
    """For each sample, a place in `parent_names`."""
    messages: Ints
    stamps: Ints
    poses: Array
    """[samples, 7], as recorded."""
    is_static: bool = False

    def only(self, samples: Ints | slice, *, is_static: bool = False) -> Edge:
        columns = self.parents[samples], self.messages[samples], self.stamps[samples]
        return Edge(self.child, self.parent_names, *columns, self.poses[samples], is_static)

    def in_time_order(self) -> Edge:
        """Of samples with one stamp, the first received is kept."""
        if (self.stamps[1:] > self.stamps[:-1]).all():
            return self
        return self.only(np.unique(self.stamps, return_index=True)[1])

    def parents_at(self, times: Ints) -> Array:
        return self.parents.take(run_at(self.stamps, times), mode="clip")

    def at(self, times: Ints) -> Array:
        """[7, times], or [7, 1] if it is static. Before a change of parent, the pose is held."""
        if self.is_static:
            return self._samples(np.zeros(1, np.int64))
        stamps = self.stamps
        if times[0] < stamps[0] or times[-1] > stamps[-1]:
            raise DataError(
                f"the frame {self.child} is known from {stamps[0] / SECOND:,.3f} to"
                f" {stamps[-1] / SECOND:,.3f} s, but is needed from {times[0] / SECOND:,.3f} to"
                f" {times[-1] / SECOND:,.3f} s.",
                "clock",
            )
        before = run_at(stamps, times)
        after = np.minimum(before + 1, len(stamps) - 1)
        share = (times - stamps[before]) / np.maximum(1, stamps[after] - stamps[before])
        if len(self.parent_names) > 1:
            share[self.parents[before] != self.parents[after]] = 0
        low = self._samples(before)
        return poses.between(low, self._samples(after), share) if share.any() else low

    def _samples(self, chosen: Ints) -> Array:
        return poses.normalised(np.ascontiguousarray(self.poses[chosen].T))


def frame_name(written: str) -> str:
    return written.removeprefix("/")


def read_edges(topic: Topic) -> dict[str, Edge]:
    """In the order in which they were recorded, without the transforms that tf2 would refuse."""
    pieces: dict[str, list[tuple[str, Ints, Array]]] = defaultdict(list)
    for messages, values, shape in read_runs(topic, (_pick_transforms,)) if topic.count else ():
        names = list(map(frame_name, shape.context))
        for place, (parent, child) in enumerate(zip(names[::2], names[1::2], strict=True)):
            own = values[:, place * _VALUES : (place + 1) * _VALUES]
            if parent and child and parent != child and (is_sound := _is_sound(own)).any():
                kept = slice(None) if is_sound.all() else is_sound
                pieces[child].append((parent, messages[kept], own[kept]))
    # Messages are numbered channel after channel, and a ROS 1 bag has one for each publisher.
    ranks = np.argsort(topic.recorded_order(), kind="stable") if topic.channels[1:] else None
    return {child: _joined(child, own, ranks) for child, own in pieces.items()}


def _is_sound(values: Array) -> Array:
    squares = np.einsum("ni,ni->n", values[:, 5:], values[:, 5:])
    is_finite = np.isfinite(values[:, 2] + values[:, 3] + values[:, 4])
    return np.asarray(is_finite & (np.abs(squares - 1) < _NORM_TOLERANCE))


def _joined(child: str, pieces: list[tuple[str, Ints, Array]], ranks: Ints | None) -> Edge:
    parents, numbers, parts = zip(*pieces, strict=True)
    names = list(dict.fromkeys(parents))
    messages, values = (np.concatenate(each) if each[1:] else each[0] for each in (numbers, parts))
    seconds, nanoseconds = np.nan_to_num(values[:, :2]).clip(-(2**32), 2**32).astype(np.int64).T
    places = np.array([names.index(parent) for parent in parents], np.min_scalar_type(len(names)))
    places = places.repeat(list(map(len, numbers)))
    edge = Edge(child, names, places, messages, seconds * SECOND + nanoseconds, values[:, 2:])
    order = messages if ranks is None else ranks[messages]
    return edge if (order[1:] >= order[:-1]).all() else edge.only(np.argsort(order, kind="stable"))


def _pick_transforms(message: Any) -> tuple[list[Any], Shape]:
    """Of a TFMessage, or Foxglove's FrameTransform(s). The context is each parent and child."""
    leaves, frames = list[Any](), list[str]()
    try:
        for each in message.get("transforms", [message]):
            header, pose = each.get("header", each), each.get("transform", each)
            frames += [header.get("frame_id", each.get("parent_frame_id")), each["child_frame_id"]]
            leaves += time_parts(header.get("stamp", each.get("timestamp")))
            leaves += [pose["translation"][axis] for axis in "xyz"]
            leaves += [pose["rotation"][axis] for axis in "xyzw"]
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(f"it is not a list of transforms ({error!r}).", "bad-message") from error
    if not all(isinstance(name, str) for name in frames) or any(
        isinstance(leaf, str | list | dict | None) for leaf in leaves
    ):
        raise DataError("its transforms lack names or numbers.", "bad-message")
    return leaves, Shape((), None, tuple(frames))
