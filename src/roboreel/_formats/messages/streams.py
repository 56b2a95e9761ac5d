"""A mapping's streams, found in one recording."""

from __future__ import annotations

import functools

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError, UsageError
from roboreel._formats.messages.audio import Sound, is_audio
from roboreel._formats.messages.cameras.streams import CameraStream, camera_stream
from roboreel._formats.messages.clocks import SECOND, require_set, stamps_of
from roboreel._formats.messages.cuts.span import WHOLE, Span
from roboreel._formats.messages.jumps import require_forward
from roboreel._formats.messages.lookup import Field, TopicLookup, is_pose
from roboreel._formats.messages.recording import NoSuchStreamError
from roboreel._formats.messages.selectors import Images, Numbers, Stream
from roboreel._formats.messages.tf.frames import Chain
from roboreel._formats.messages.timing import Timeline
from roboreel._formats.messages.vectors import first_dimensions, read_publishers


class Streams(TopicLookup):
    def field(self, numbers: Numbers) -> Field | None:
        """None for a held topic that never spoke, where `initial` can stand in."""
        try:
            field = self.topic_field(numbers)
        except NoSuchStreamError:
            if numbers.initial:
                return None
            raise
        return None if numbers.initial and not field.topic.count else field

    def chain(self, numbers: Numbers, span: Span) -> Chain:
        return Chain(self.frames(numbers), numbers, span, self.from_log)

    def sound(self, numbers: Numbers) -> Sound | None:
        """None unless the selector asks for the last samples of an audio topic."""
        if not numbers.last or numbers.tf:
            return None
        topic, path = self.topic_field(numbers)
        if not numbers.sample_format and (path or not is_audio(topic)):
            return None
        return self.once(("sound", id(numbers)), lambda: Sound(topic, numbers, self.topics))

    def camera(self, camera: Stream) -> CameraStream:
        stream, path = self.resolve(camera)
        if path:
            raise UsageError(
                f"A camera is a whole topic, so write {stream}, not {camera.selector}."
            )
        order = camera.channel_order if isinstance(camera, Images) else None
        topic = self.topics.get(stream)
        return self.once(
            (stream, order), lambda: camera_stream(self.recording, stream, order, topic)
        )

    def whole_timeline(self, spec: Stream) -> Timeline:
        """That of all the messages of one of the mapping's own streams."""
        return self.once(("timeline", id(spec)), lambda: self.timeline(spec))

    def timeline(self, spec: Stream, messages: Ints | None = None) -> Timeline:
        """The stamps of a stream; with `messages`, of those alone."""
        stream, _ = self.resolve(spec)
        clock = spec.clock or self.mapping.clock
        is_camera = isinstance(spec, Images) or stream not in self.topics
        is_held = isinstance(spec, Numbers) and spec.hold
        if is_camera:
            stamps = self.camera(spec).stamps(clock)
        else:
            topic = self.topics[stream]
            topic.require_messages()
            is_all = messages is None or len(messages) == topic.count
            stamps = self.times_of(topic, spec.clock) if is_held else stamps_of(topic, clock)
            stamps = stamps[slice(None) if is_all else messages]
        if len(stamps) == 0 or not 0 <= stamps.min() <= stamps.max() < 2**62:
            raise DataError(
                f"{stream} has no stamps, or impossible ones, on the {clock} clock.", "clock"
            )
        if not is_held:
            require_set(stream, clock, np.sort(stamps))
            if stream in self.topics:
                is_video = is_camera and self.camera(spec).is_video
                require_forward(self.topics[stream], clock, messages, is_video=is_video)
        label = clock if stream in self.topics else "video's own"
        stamps = stamps + round(spec.offset * SECOND) if spec.offset else stamps
        return Timeline.of(stream, label, stamps, is_held=is_held)

    def paced(self, span: Span = WHOLE) -> Timeline:
        """The timeline of `pace`, without the messages of other publishers on its topic."""
        pace = self.pace
        if not isinstance(pace, Numbers):
            return self.whole_timeline(pace)
        if not pace.tf:
            return self.once("pace", lambda: self.timeline(pace, self._own_messages(pace)))
        if not (edges := self.chain(pace, span).timelines):
            raise DataError(f"{pace.selector} is static, so it cannot set the steps.", "rate")
        return edges[0]

    def _own_messages(self, numbers: Numbers) -> Ints | None:
        """Those of the first value's publisher, or None for all of the topic's."""
        field = self.field(numbers)
        if field is None or numbers.points or self.sound(numbers):
            return None
        if not (numbers.names or field.topic.varies_in_size):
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
        topic = self.topics.get(self.resolve(spec)[0])
        if topic is None or (clock := spec.clock or self.mapping.clock) == "log":
            return 0
        recorded = topic.recorded_order(messages)
        logged = recorded[np.argsort(topic.log_times[recorded], kind="stable")]
        is_held = isinstance(spec, Numbers) and spec.hold
        stamps = self.times_of(topic, spec.clock) if is_held else stamps_of(topic, clock)
        return min(int(-np.diff(stamps[order]).min(initial=0)) for order in (recorded, logged))

    @functools.cached_property
    def pace(self) -> Stream:
        """The stream that sets the rate: the anchor, the first camera or the first action."""
        mapping = self.mapping
        if isinstance(mapping.anchor, Numbers):
            return mapping.anchor
        if mapping.anchor is None:
            return next(filter(self._moves, self.running), self.running[0])
        for key, camera in mapping.cameras.items():
            if key in (
                mapping.anchor,
                Images(topic=".", name=mapping.anchor.replace("/", "_")).key,
            ):
                return camera
        anchor = Stream(topic=mapping.anchor)
        plain = (stream for stream in self.running if not is_pose(stream))
        return next((s for s in plain if self.resolve(s)[0] == self.resolve(anchor)[0]), anchor)

    def _moves(self, spec: Stream) -> bool:
        return not (isinstance(spec, Numbers) and spec.tf) or bool(
            self.chain(spec, WHOLE).timelines
        )
