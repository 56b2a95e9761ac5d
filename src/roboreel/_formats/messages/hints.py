"""What in a recording looks like episode marks, a task, a tool's pose or a fast signal."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.cuts.marks import has_buttons, press_times
from roboreel._formats.messages.cuts.span import WHOLE
from roboreel._formats.messages.jumps import steps_back
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.scalars import read_scalars
from roboreel._formats.messages.tf.frames import Frames
from roboreel._formats.messages.tf.tree import Tree
from roboreel._formats.messages.topic import Topic

_START = re.compile(r"(?i)(^|[\W_])(start(ed)?|begin|go|record(ing)?)($|[\W_])")
_STOP = re.compile(r"(?i)stop|(^|[\W_])end|succe|fail|done|abort|discard|finish|save|cancel|idle")
_SWITCH = re.compile(r"(?i)episode|record|demo|trial|rollout|collect")
_TASK = re.compile(r"(?i)task|instruction|prompt|language")
_TOOLS = ("tool0", "tcp", "tool", "eef?($|_)", "end_?effector", "flange", "hand$", "gripper")
_MOST_MARKS = 16
_PAUSE = 5


@dataclass
class Hints:
    tree: list[str] = field(default_factory=list)
    marks: list[dict[str, Any]] = field(default_factory=list)
    """Ways to cut it, as the mapping's `episodes`, the likeliest first."""
    task: dict[str, Any] | None = None
    features: dict[str, dict[str, Any]] = field(default_factory=dict)


def find_hints(recording: Recording) -> Hints:
    """A topic that cannot be decoded gives none: its own row says what is wrong."""
    hints, topics = Hints(), [topic for topic in recording.topics.values() if topic.count]
    for topic in topics:
        with contextlib.suppress(DataError):
            _examine(topic, topic.decode(topic.first()), hints)
    hints.marks.sort(key=lambda cuts: (is_weak(cuts), "stop" not in cuts))  # Texts tell outcomes.
    if topics:
        hints.marks += _breaks(topics)
    with contextlib.suppress(DataError):
        tree = Frames("/tf", recording.topic).tree(WHOLE)
        hints.tree = tree.lines()
        if pose := _tool_pose(tree, recording.topic("/tf")):
            hints.features = {"ee": pose} | hints.features
    return hints


def is_weak(cuts: dict[str, Any]) -> bool:
    """Whether it is by buttons or gaps, which have other uses too."""
    return "gap" in cuts or isinstance(cuts.get("start"), int)


def _examine(topic: Topic, first: Any, hints: Hints) -> None:
    data = first.get("data") if isinstance(first, dict) and len(first) <= 2 else None
    name = re.sub(r"\W+", "_", topic.name).strip("_")
    if isinstance(data, str):
        if cuts := _text_marks(topic):
            hints.marks.append(cuts)
        elif _TASK.search(topic.name):
            hints.task = hints.task or {"topic": topic.name}
    elif isinstance(data, bool) and _SWITCH.search(topic.name):
        if len(read_scalars(topic, ()).values) == 2:
            hints.marks.append({"topic": topic.name})
    elif has_buttons(first):
        hints.marks += itertools.islice(_button_marks(topic, len(first["buttons"])), 1)
    elif (
        topic.type.endswith("WrenchStamped")
        and topic.count > 200 * np.ptp(topic.log_times) / SECOND > 0
    ):
        hints.features[name] = {"topic": topic.name, "field": "wrench", "last": 20}


def _text_marks(topic: Topic) -> dict[str, Any] | None:
    values, codes = read_scalars(topic, ())
    words = {text.strip() for text in values if len(text.split()) <= 2}
    stops = sorted(filter(_STOP.search, words))
    starts = sorted(word for word in words if _START.search(word) and word not in stops)
    if not (starts and stops and len(values) <= _MOST_MARKS):
        return None
    cuts = {"topic": topic.name, "start": starts if starts[1:] else starts[0], "stop": stops}
    return cuts | {"repeated": True} if (np.diff(codes) == 0).sum() > len(codes) * 0.75 else cuts


def _button_marks(topic: Topic, count: int) -> Iterator[dict[str, Any]]:
    """A button whose presses take turns with those of one or two others."""
    presses = {n: press_times(topic, topic.log_times, n) for n in range(min(count, 32))}
    presses = {button: times for button, times in presses.items() if len(times)}
    for start, size in itertools.product(presses, (1, 2)):
        for stops in itertools.combinations(sorted(presses.keys() - {start}), size):
            ends = np.sort(np.concatenate([presses[stop] for stop in stops]))
            if len(ends) != len(presses[start]) or len(ends) < 2:
                continue
            if (np.diff(np.stack([presses[start], ends], axis=1).ravel()) > 0).all():
                yield {"topic": topic.name, "start": start, "stop": list(stops)}


def _breaks(topics: list[Topic]) -> list[dict[str, Any]]:
    densest = max(topics, key=lambda topic: topic.count)
    times = densest.log_times[densest.recorded_order()]
    if steps_back(times).size:
        return [{"clock_reset": True}]
    intervals = np.diff(np.sort(times))
    has_pause = len(times) > 9 and intervals.max() > max(_PAUSE * SECOND, 50 * np.median(intervals))
    return [{"topic": densest.name, "gap": _PAUSE}] if has_pause else []


def _tool_pose(tree: Tree, topic: Topic) -> dict[str, Any] | None:
    """A frame that is named like a tool, or else the farthest, if it moves all the time."""
    ancestries = {frame: tree.ancestry(frame) for frame in tree.edges}

    def rank(frame: str) -> tuple[int, int]:
        places = (n for n, word in enumerate(_TOOLS) if re.search(f"(?i)(^|[_/]){word}", frame))
        return next(places, len(_TOOLS)), -len(ancestries[frame])

    first, last = int(topic.log_times.min()), int(topic.log_times.max())
    for frame in sorted(tree.edges, key=rank):
        base = "base_link" if "base_link" in ancestries[frame][1:] else ancestries[frame][-1]
        moving = [edge for edge in tree.edges_between(frame, base) if not edge.is_static]
        if moving and all(np.ptp(edge.stamps) > 0.9 * (last - first) for edge in moving):
            is_on_time = all(abs(edge.stamps[0] - first) < SECOND for edge in moving)
            return {"tf": frame, "in": base} | ({} if is_on_time else {"clock": "log"})
    return None
