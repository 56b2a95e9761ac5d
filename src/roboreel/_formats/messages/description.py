"""What a recording's streams are: types, shapes, rates and clocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.casting import cast
from roboreel._core.errors import DataError
from roboreel._formats.messages.cameras.messages import is_image
from roboreel._formats.messages.cameras.streams import camera_stream
from roboreel._formats.messages.clocks import SECOND, header_path, stamps_of
from roboreel._formats.messages.jumps import describe_steps_back
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.topic import Topic
from roboreel._formats.messages.vectors import all_labels, first_dimensions, read_publishers

_WIDEST = 256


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
    names: list[str] | None = None
    """Those that the messages give to the selector's values."""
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
    if fault := describe_steps_back(topic, "log"):
        summary.problem = f"{topic.name} cannot be aligned on the log clock: {fault}"
    first = topic.decode(topic.first())
    for clock in ("log", "publish", "header") if header_path(first) else ("log", "publish"):
        summary.clocks[clock] = float(np.median(stamps_of(topic, clock) - topic.log_times)) / SECOND
    if is_image(first):
        _describe_camera(recording, summary)
        return
    fields = [
        name
        for name in ("position", "velocity", "effort")
        if isinstance(first, dict) and isinstance(first.get(name), np.ndarray)
    ]
    for path in [(name,) for name in fields] + [()]:
        try:
            dimensions = first_dimensions(topic, path, None)
            if dimensions.are_labels:
                dimensions = first_dimensions(topic, path, all_labels(topic, path))
            summary.shape = [len(dimensions.names)]
            if summary.shape[0] <= _WIDEST:
                for published in read_publishers(topic, path, dimensions):
                    cast(published.values, "float32")
                summary.names = dimensions.names if dimensions.are_labels else None
                summary.selector = ".".join([topic.name, *path])
                return
        except DataError:
            summary.shape = None


def _describe_camera(recording: Recording, summary: StreamSummary) -> None:
    camera = camera_stream(recording, summary.name)
    summary.shape = list(camera.describe()[0].shape)
    summary.is_camera = True
    summary.selector = summary.name
    stamps = camera.stamps("log")
    summary.count = len(stamps)
    _set_rate(summary, stamps)


def _set_rate(summary: StreamSummary, stamps: Ints) -> None:
    summary.span = int(stamps.min()), int(stamps.max())
    duration = summary.span[1] - summary.span[0]
    summary.rate = SECOND * (len(stamps) - 1) / duration if duration else None
