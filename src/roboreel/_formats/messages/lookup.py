"""The topics of a recording, on the one timeline that its episodes are cut from."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError, UsageError
from roboreel._formats.messages import timing
from roboreel._formats.messages.cameras.messages import is_image, video_codec
from roboreel._formats.messages.clocks import Clock, header_path, stamps_of
from roboreel._formats.messages.cuts.resets import Resets, UnwrappedTopic
from roboreel._formats.messages.fields import FieldPath
from roboreel._formats.messages.mapping import ACTION, McapMapping
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.selectors import Numbers, Stream
from roboreel._formats.messages.tf.frames import Frames
from roboreel._formats.messages.topic import Topic

T = TypeVar("T")


class Field(NamedTuple):
    topic: Topic
    path: FieldPath


class TopicLookup:
    def __init__(self, recording: Recording, mapping: McapMapping) -> None:
        self.recording, self.mapping = recording, mapping
        self._kept: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """A result, or a fault, that all the recording's episodes share."""
        if key not in self._kept:
            try:
                self._kept[key] = make()
            except DataError as error:
                self._kept[key] = copy.copy(error)  # Without the traceback, which holds all this.
        if isinstance(found := self._kept[key], DataError):
            raise copy.copy(found)
        result: T = found
        return result

    @functools.cached_property
    def topics(self) -> dict[str, Topic]:
        """Where the mapping cuts at resets of the clock, with times that run on."""
        recorded, resets = self.recording.topics, self.resets
        if resets is None or len(resets.runs) == 1:
            return recorded
        return {name: UnwrappedTopic(topic, resets) for name, topic in recorded.items()}

    @functools.cached_property
    def resets(self) -> Resets | None:
        if self.mapping.episodes is None or not self.mapping.episodes.clock_reset:
            return None
        topic = self.recording.topic(self.resolve(self.leader)[0])
        first, clock = topic.decode(topic.first()), self.leader.clock or self.mapping.clock
        return Resets(topic, clock, self.recording.files, is_video=is_video(first))

    @functools.cached_property
    def running(self) -> list[Stream]:
        """The streams that are not held: cameras, then actions, then the rest."""
        vectors = sorted(self.mapping.vectors.items(), key=lambda item: item[0] != ACTION)
        found = [*self.mapping.images, *(s for _, each in vectors for s in each if not s.hold)]
        anchor = self.mapping.anchor
        return found or [anchor if isinstance(anchor, Numbers) else Stream(topic=str(anchor))]

    def topic_field(self, spec: Stream) -> Field:
        stream, path = self.resolve(spec)
        if stream not in self.topics:
            raise UsageError(f"{stream} is a video, not numbers. List it under images.")
        return Field(self.topics[stream], path)

    def frames(self, numbers: Numbers) -> Frames:
        def find(name: str) -> Topic:
            return self.topic_field(Stream(topic=name)).topic

        name, clock = numbers.topic, numbers.clock or "header"
        return self.once(("tf", name, clock), lambda: Frames(name, find, clock))

    def times_of(self, topic: Topic, clock: Clock | None = None) -> Ints:
        """Those of marks, tasks and held values on the mapping's clock. Few have a header."""
        if clock is None and self.mapping.clock == "header":
            has_header = header_path(topic.decode(topic.first())) is not None
            if not has_header or not stamps_of(topic, "header").any():
                return self.from_log(topic.log_times)
        return stamps_of(topic, clock or self.mapping.clock)

    def from_log(self, times: Ints) -> Ints:
        """Log times on the mapping's clock, by how far apart the two are in the nearest message."""
        if self.mapping.clock == "log":
            return times
        logged, stamps = self.once("clocks", self._both_clocks)
        nearest = timing.choose(logged, times.clip(logged[0]), "nearest")
        return np.asarray(times - logged[nearest] + stamps[nearest])

    def resolve(self, spec: Stream) -> tuple[str, FieldPath]:
        selector = spec.topic if is_pose(spec) else spec.selector
        return self.once(("selector", selector), lambda: self._resolve(selector))

    @functools.cached_property
    def leader(self) -> Stream:
        """The first topic that runs on the mapping's clock, or else the first running stream."""
        plain = (
            s for s in self.running if not is_pose(s) and s.clock in (None, self.mapping.clock)
        )
        topics = (s for s in plain if self.resolve(s)[0] in self.recording.topics)
        return next(topics, self.running[0])

    def _both_clocks(self) -> tuple[Ints, Ints]:
        leader = self.leader
        if isinstance(leader, Numbers) and leader.tf and self.mapping.clock == "header":
            logged, stamps = self.frames(leader).both_clocks()
        else:
            topic = self.topic_field(leader).topic
            topic.require_messages()
            logged, stamps = topic.log_times, stamps_of(topic, self.mapping.clock)
        order = np.argsort(logged, kind="stable")
        return logged[order], stamps[order]

    def _resolve(self, selector: str) -> tuple[str, FieldPath]:
        stream, path = self.recording.resolve(selector)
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


def is_video(message: Any) -> bool:
    return is_image(message) and video_codec(message) is not None


def is_pose(spec: Stream) -> bool:
    return isinstance(spec, Numbers) and spec.tf is not None
