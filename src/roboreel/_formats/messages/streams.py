"""A mapping's streams, found in one recording."""

from __future__ import annotations

import contextlib
import functools
import json
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError, UsageError
from roboreel._formats.messages.cameras.streams import CameraStream, camera_stream
from roboreel._formats.messages.clocks import SECOND, require_set, stamps_of
from roboreel._formats.messages.fields import FieldPath
from roboreel._formats.messages.jumps import require_forward
from roboreel._formats.messages.mapping import ACTION, Images, McapMapping, Numbers, Stream
from roboreel._formats.messages.recording import NoSuchStreamError, Recording
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.topic import Topic
from roboreel._formats.messages.vectors import first_dimensions, read_publishers


class Field(NamedTuple):
    topic: Topic
    path: FieldPath


class Streams:
    def __init__(self, recording: Recording, mapping: McapMapping) -> None:
        self.recording, self.mapping = recording, mapping
        self._camera_streams: dict[tuple[str, str | None], CameraStream] = {}

    def field(self, numbers: Numbers) -> Field | None:
        """None for a held topic that never spoke, where `initial` can stand in."""
        try:
            stream, path = self._resolve(numbers)
        except NoSuchStreamError:
            if numbers.initial:
                return None
            raise
        if stream not in self.recording.topics:
            raise UsageError(f"{stream} is a video, not numbers. List it under images.")
        topic = self.recording.topics[stream]
        return None if numbers.initial and not topic.count else Field(topic, path)

    def camera(self, camera: Stream) -> CameraStream:
        stream, path = self._resolve(camera)
        if path:
            raise UsageError(
                f"A camera is a whole topic, so write {stream}, not {camera.selector}."
            )
        order = camera.channel_order if isinstance(camera, Images) else None
        if (stream, order) not in self._camera_streams:
            self._camera_streams[stream, order] = camera_stream(self.recording, stream, order)
        return self._camera_streams[stream, order]

    def timeline(self, spec: Stream, messages: Ints | None = None) -> Timeline:
        """The stamps of a stream; with `messages`, of those alone."""
        stream, _ = self._resolve(spec)
        clock = spec.clock or self.mapping.clock
        is_camera = isinstance(spec, Images) or stream not in self.recording.topics
        if is_camera:
            stamps = self.camera(spec).stamps(clock)
        else:
            topic = self.recording.topics[stream]
            topic.require_messages()
            stamps = stamps_of(topic, clock)[slice(None) if messages is None else messages]
        if len(stamps) == 0 or not 0 <= stamps.min() <= stamps.max() < 2**62:
            raise DataError(
                f"{stream} has no stamps, or impossible ones, on the {clock} clock.", "clock"
            )
        is_held = isinstance(spec, Numbers) and spec.hold
        if not is_held:
            require_set(stream, clock, np.sort(stamps))
            if stream in self.recording.topics:
                is_video = is_camera and self.camera(spec).is_video
                require_forward(self.recording.topics[stream], clock, messages, is_video=is_video)
        label = clock if stream in self.recording.topics else "video's own"
        return Timeline.of(stream, label, stamps + round(spec.offset * SECOND), is_held=is_held)

    def paced(self) -> Timeline:
        """The timeline of `pace`, without the messages of other publishers on its topic."""
        pace = self.pace
        return self.timeline(pace, self._own_messages(pace) if isinstance(pace, Numbers) else None)

    def _own_messages(self, numbers: Numbers) -> Ints | None:
        """Those of the first value's publisher, or None for all of the topic's."""
        field = self.field(numbers)
        if field is None or not (numbers.names or field.topic.varies_in_size):
            return None
        try:
            dimensions = first_dimensions(*field, numbers.names)
            return (
                read_publishers(*field, dimensions)[0].messages if dimensions.are_labels else None
            )
        except DataError:
            if numbers.names:
                raise
            return None  # Aligning reports it. The episode still counts towards the rate.

    def setback(self, spec: Stream, messages: Ints | None = None) -> int:
        """The most nanoseconds by which a topic's chosen clock runs backwards."""
        topic = self.recording.topics.get(self._resolve(spec)[0])
        if topic is None or (clock := spec.clock or self.mapping.clock) == "log":
            return 0
        recorded = topic.recorded_order(messages)
        logged = recorded[np.argsort(topic.log_times[recorded], kind="stable")]
        stamps = stamps_of(topic, clock)
        return min(int(-np.diff(stamps[order]).min(initial=0)) for order in (recorded, logged))

    @functools.cached_property
    def pace(self) -> Stream:
        """The stream that sets the rate: the anchor, the first camera or the first action."""
        mapping = self.mapping
        vectors = sorted(mapping.vectors.items(), key=lambda item: item[0] != ACTION)
        chosen: list[Stream] = [
            *mapping.images,
            *(s for _, each in vectors for s in each if not s.hold),
        ]
        if mapping.anchor is None:
            return chosen[0]
        for key, camera in mapping.cameras.items():
            if key in (
                mapping.anchor,
                Images(topic=".", name=mapping.anchor.replace("/", "_")).key,
            ):
                return camera
        anchor = Stream(topic=mapping.anchor)
        return next((s for s in chosen if self._resolve(s)[0] == self._resolve(anchor)[0]), anchor)

    def task(self) -> str:
        mapping = self.mapping
        if mapping.task_source != "metadata":
            return mapping.task.strip() if mapping.task_source == "config" else ""
        for part in self.recording.file_sets:
            record = Recording([part], quiet=True).metadata.get(mapping.task_metadata_name, {})
            text = record.get(mapping.task_field, "")
            with contextlib.suppress(ValueError, RecursionError):
                decoded = json.loads(text)
                if isinstance(decoded, str | None):
                    text = decoded or ""
            if text.strip():
                return text.strip()
        return mapping.task.strip()

    def _resolve(self, spec: Stream) -> tuple[str, FieldPath]:
        stream, path = self.recording.resolve(spec.selector)
        if len(holders := self.recording.roots_with(stream)) > 1:
            raise DataError(
                f"{stream} is in both {holders[0]} and {holders[1]}, so it is unclear which to"
                " read. A joined root must add other topics; to add episodes, list the roots"
                " instead.",
                "ambiguous-topic",
            )
        attachment = self.recording.attachments.get(stream)
        if stream in self.recording.topics and attachment is not None and attachment.is_video:
            raise DataError(f"{stream} is both a topic and a video attachment.", "ambiguous-topic")
        return stream, path
