"""A camera's stream, whichever way it is stored: its frames' stamps, its format and its clip."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod

import av
import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.errors import DataError
from roboreel._formats.messages.attachment import Attachment
from roboreel._formats.messages.cameras.messages import data_of, video_codec
from roboreel._formats.messages.cameras.stills import MessageClip, read_image
from roboreel._formats.messages.cameras.video import MessageVideo
from roboreel._formats.messages.clocks import SECOND, Clock, stamps_of
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.topic import Topic
from roboreel._media.decoder import Video
from roboreel._media.video_clip import VideoClip

_BASE_STAMP = re.compile(r"""["']base_stamp["']\s*:\s*([0-9]{1,19})""")

Siblings = dict[str, MessageClip]


class CameraStream(ABC):
    is_video = True
    guessed_start = False
    """Whether the stream does not say when it began."""

    @abstractmethod
    def stamps(self, clock: Clock) -> Ints:
        """One for each frame, by its number."""

    @abstractmethod
    def describe(self) -> tuple[FrameSpec, str | None]:
        """What its images are, and their unit if they are depth."""

    @abstractmethod
    def clip_frames(
        self, frames: Ints, dataset: str, unit: str | None, siblings: Siblings
    ) -> ClipFrames: ...


def camera_stream(recording: Recording, stream: str) -> CameraStream:
    if stream not in recording.topics:
        return _AttachmentStream(recording, recording.attachments[stream])
    topic = recording.topics[stream]
    first = topic.decode(topic.first())
    try:
        data_of(first)
    except DataError as error:
        raise error.at(topic.label(topic.first())) from error
    codec = video_codec(first)
    return _StillStream(topic) if codec is None else _MessageVideoStream(topic, codec)


class _StillStream(CameraStream):
    is_video = False

    def __init__(self, topic: Topic) -> None:
        self._topic = topic

    def stamps(self, clock: Clock) -> Ints:
        return stamps_of(self._topic, clock)

    def describe(self) -> tuple[FrameSpec, str | None]:
        image, unit = read_image(self._topic, self._topic.first())
        if not isinstance(image, np.ndarray):
            return FrameSpec(image.height, image.width), None
        return FrameSpec.of(image.astype(np.float32) if unit else image), unit

    def clip_frames(
        self, frames: Ints, dataset: str, unit: str | None, siblings: Siblings
    ) -> ClipFrames:
        messages, numbers = np.unique(frames, return_inverse=True)
        return ClipFrames(MessageClip(self._topic, messages, dataset, unit, siblings), numbers)


class _VideoStream(CameraStream):
    def __init__(self, video: Video, name: str, version: str) -> None:
        self._video, self._name, self._version = video, name, version

    def describe(self) -> tuple[FrameSpec, str | None]:
        codec = self._video.index.codec
        return FrameSpec(codec.height, codec.width), None

    def clip_frames(
        self, frames: Ints, dataset: str, unit: str | None, siblings: Siblings
    ) -> ClipFrames:
        return ClipFrames(
            VideoClip(self._video, dataset=dataset, name=self._name, version=self._version), frames
        )


class _MessageVideoStream(_VideoStream):
    def __init__(self, topic: Topic, codec: str) -> None:
        self._topic, self._messages = topic, MessageVideo(topic, codec)
        super().__init__(self._messages, topic.identity, topic.version)

    def stamps(self, clock: Clock) -> Ints:
        """The k-th frame shown has the k-th stamp, whichever message carried it."""
        return np.sort(stamps_of(self._topic, clock)[self._messages.shown_messages])


class _AttachmentStream(_VideoStream):
    def __init__(self, recording: Recording, attachment: Attachment) -> None:
        self._recording = recording
        super().__init__(attachment.video(), str(attachment), attachment.file.version)

    def stamps(self, clock: Clock) -> Ints:
        """The video's own, from the `base_stamp` in its comment. It has no other clock."""
        index = self._video.index
        ticks = index.pts[index.packet_of]
        ticks = (ticks - ticks[:1]).astype(object)
        try:
            with self._video.open() as container:
                base = _BASE_STAMP.search(container.metadata.get("comment", ""))
        except av.FFmpegError as error:
            raise DataError(
                f"{self._name} is not a readable video ({error.strerror}).", "undecodable"
            ) from error
        tick = index.time_base * SECOND
        start = int(base[1]) if base else 0
        stamps = np.minimum((start + ticks) * tick.numerator // tick.denominator, 2**62).astype(
            np.int64
        )
        steps = self._recording.log_stamps if not start else stamps[:0]
        if not len(steps) or steps[0] == 0:
            return np.asarray(stamps)
        if "log_stamps" in self._recording.attachments and len(steps) == len(stamps):
            return steps
        self.guessed_start = True
        return np.asarray(stamps + steps[0])
