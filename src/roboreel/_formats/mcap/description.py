"""What a recording's streams are, and a mapping to start from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roboreel._formats.mcap.clocks import SECOND, header_path, stamps_of
from roboreel._formats.mcap.columns import read_one
from roboreel._formats.mcap.pictures.feeds import feed_of
from roboreel._formats.mcap.pictures.messages import is_picture
from roboreel._formats.mcap.recording import Recording
from roboreel._formats.mcap.topic import Topic
from roboreel._formats.mcap.vectors import first_dimensions, read_vectors
from roboreel._model.casting import cast
from roboreel._model.errors import DataError
from roboreel._model.source import Ints

_COMMANDING = re.compile(r"lead|command|cmd|action|target|goal|desired|teleop", re.IGNORECASE)
_NOT_ROBOT = re.compile(
    r"rosout|parameter_events|_service_event|camera_info|diagnostics|^/?(tf|tf_static|clock)$"
)
_WIDEST = 256
_MOST_SUGGESTED = 8


@dataclass
class StreamSummary:
    name: str
    type: str
    encoding: str
    count: int
    rate: float | None = None
    shape: list[int] | None = None
    is_camera: bool = False
    selector: str | None = None
    """What to write in a mapping, if it can be read."""
    clocks: dict[str, float] = field(default_factory=dict)
    """Each clock's usual distance from the log clock, in seconds."""
    problem: str | None = None
    span: tuple[int, int] | None = None


def describe_streams(recording: Recording) -> Iterator[StreamSummary]:
    for name, topic in recording.topics.items():
        yield _guarded(
            recording, StreamSummary(name, topic.type, topic.encoding, topic.count), topic
        )
    for name, attachment in recording.attachments.items():
        summary = StreamSummary(name, "attachment", attachment.media_type, 1)
        yield _guarded(recording, summary, None) if attachment.is_video else summary


def _guarded(recording: Recording, summary: StreamSummary, topic: Topic | None) -> StreamSummary:
    try:
        if topic is None:
            _describe_camera(recording, summary)
        elif topic.count:
            _describe_topic(recording, summary, topic)
    except DataError as error:
        summary.problem = str(error)
    return summary


def _describe_topic(recording: Recording, summary: StreamSummary, topic: Topic) -> None:
    _set_rate(summary, topic.log_times)
    first = topic.decode(topic.first())
    for clock in ("log", "publish", "header") if header_path(first) else ("log", "publish"):
        summary.clocks[clock] = float(np.median(stamps_of(topic, clock) - topic.log_times)) / SECOND
    if is_picture(first):
        _describe_camera(recording, summary)
        return
    fields = [
        name
        for name in ("position", "velocity", "effort")
        if isinstance(first, dict) and isinstance(first.get(name), np.ndarray)
    ]
    for path in [(name,) for name in fields] + [()]:
        try:
            summary.shape = [read_one(topic, topic.first(), path).values.shape[1]]
            if 0 < summary.shape[0] <= _WIDEST:
                _, values = read_vectors(topic, path, first_dimensions(topic, path, None))
                cast(values, "float32")
                summary.selector = ".".join([topic.name, *path])
                return
        except DataError:
            summary.shape = None


def _describe_camera(recording: Recording, summary: StreamSummary) -> None:
    feed = feed_of(recording, summary.name)
    summary.shape = list(feed.describe()[0].shape)
    summary.is_camera = True
    summary.selector = summary.name
    stamps = feed.stamps("log")
    summary.count = len(stamps)
    _set_rate(summary, stamps)


def _set_rate(summary: StreamSummary, stamps: Ints) -> None:
    summary.span = int(stamps.min()), int(stamps.max())
    duration = summary.span[1] - summary.span[0]
    summary.rate = SECOND * (len(stamps) - 1) / duration if duration else None


def suggest_mapping(streams: Sequence[StreamSummary]) -> dict[str, Any] | None:
    """Commands as actions; joints, or else all steady numbers, as states; and every camera."""
    usable = [s for s in streams if s.selector and not _NOT_ROBOT.search(s.name)]
    if not usable:
        return None
    lead = max(usable, key=lambda s: (s.is_camera and s.count > 1, s.count))
    usable = [s for s in usable if s is lead or _runs_beside(s, lead)]
    if joints := [s for s in usable if s.selector != s.name]:
        usable = [s for s in usable if s in joints or s.is_camera or _COMMANDING.search(s.name)]
    vectors = [s for s in usable if not s.is_camera]
    cameras = [s for s in usable if s.is_camera]
    actions = [s.selector for s in vectors if _COMMANDING.search(s.name)][:_MOST_SUGGESTED]
    states = [s.selector for s in vectors if not _COMMANDING.search(s.name)][:_MOST_SUGGESTED]
    firsts = [s.name.strip("/").split("/")[0] for s in cameras]
    images = [
        s.name if firsts.count(first) == 1 else {re.sub(r"\W+", "_", s.name).strip("_"): s.name}
        for s, first in zip(cameras, firsts, strict=True)
    ]
    mapping: dict[str, Any] = {
        "states": states,
        "actions": actions or list(states),
        "images": images,
    }
    pace = next(
        s for s in [*cameras, *vectors] if s.is_camera or s.selector == (actions or states)[0]
    )
    if not 0.5 < (pace.rate or 0) < 1e5:
        mapping["fps"] = 1
    return {key: value for key, value in mapping.items() if value}


def _runs_beside(stream: StreamSummary, lead: StreamSummary) -> bool:
    """Whether a stream covers most of the lead's time, so that choosing it keeps the episode."""
    assert stream.span is not None
    assert lead.span is not None
    shared = min(stream.span[1], lead.span[1]) - max(stream.span[0], lead.span[0])
    return shared >= 0.6 * (lead.span[1] - lead.span[0])
