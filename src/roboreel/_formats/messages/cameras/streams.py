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
from roboreel._formats.messages.cameras.messages import (
    ChannelOrder,
    ambiguous_label,
    data_of,
    video_codec,
)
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
    ) -> ClipFrames:
        """`frames` are places among its stamps."""

    def notes(self) -> list[tuple[str, str]]:
        """What the user should know of how it is read: a code, and words to follow its name."""
        return []

    def lacks_any(self, frames: Ints) -> bool:
        """Whether one of these was lost, so that an earlier frame stands in for it."""
        return False


def camera_stream(
    recording: Recording, stream: str, order: ChannelOrder | None = None, topic: Topic | None = None
) -> CameraStream:
    """An `order` says how colours are stored, whatever the messages' labels say.

    A `topic` stands in for the recording's own of that name.
    """
    if stream not in recording.topics:
        return _AttachmentStream(recording, recording.attachments[stream], order)
    topic = topic or recording.topics[stream]
    first = topic.decode(topic.first())
    try:
        data_of(first)
    except DataError as error:
        raise error.at(topic.label(topic.first())) from error
    codec = video_codec(first)
    return _StillStream(topic, order) if codec is None else _MessageVideoStream(topic, codec, order)


class _StillStream(CameraStream):
    is_video = False

    def __init__(self, topic: Topic, order: ChannelOrder | None) -> None:
        self._topic, self._order = topic, order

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
        return ClipFrames(
            MessageClip(self._topic, messages, dataset, unit, siblings, self._order), numbers
        )

    def notes(self) -> list[tuple[str, str]]:
        if self._order or not (label := ambiguous_label(self._topic.decode(self._topic.first()))):
            return []
        text = (
            f"has the ambiguous format {label!r}, and is read as ordinary images. If red and blue"
            " look swapped, give the camera channel_order: bgr in the mapping; if not,"
            " channel_order: rgb."
        )
        return [("channel-order", text)]


class _VideoStream(CameraStream):
    def __init__(self, video: Video, name: str, version: str, order: ChannelOrder | None) -> None:
        self._is_bgr = order == "bgr"
        self._video, self._name, self._version = video, name, version

    def describe(self) -> tuple[FrameSpec, str | None]:
        return FrameSpec(*self._video.index.codec.upright_size), None

    def clip_frames(
        self, frames: Ints, dataset: str, unit: str | None, siblings: Siblings
    ) -> ClipFrames:
        clip = VideoClip(
            self._video,
            dataset=dataset,
            name=self._name,
            version=self._version,
            is_bgr=self._is_bgr,
        )
        return ClipFrames(clip, frames)


class _MessageVideoStream(_VideoStream):
    def __init__(self, topic: Topic, codec: str, order: ChannelOrder | None) -> None:
        self._topic, self._messages = topic, MessageVideo(topic, codec)
        super().__init__(self._messages, topic.identity, topic.version, order)

    def stamps(self, clock: Clock) -> Ints:
        """The k-th frame shown has the k-th stamp, whichever message carried it."""
        return np.sort(stamps_of(self._topic, clock)[self._messages.stamped])

    def clip_frames(
        self, frames: Ints, dataset: str, unit: str | None, siblings: Siblings
    ) -> ClipFrames:
        return super().clip_frames(self._messages.frames[frames], dataset, unit, siblings)

    def lacks_any(self, frames: Ints) -> bool:
        shown = self._messages.frames
        return bool(((shown[frames] == shown[frames - 1]) & (frames > 0)).any())

    def notes(self) -> list[tuple[str, str]]:
        if not (losses := self._messages.losses):
            return []
        seconds = (self._topic.log_times[losses[0]] - self._topic.log_times.min()) / SECOND
        places = "one place," if len(losses) == 1 else f"{len(losses)} places, the first"
        held = len(self._messages.frames) - len(self._messages.index)
        text = (
            f"has lost video messages in {places} at {seconds:.2f} s, so {held} later frames cannot"
            " be decoded. The last true frame is held until the next keyframe."
        )
        return [("lost-frames", text)]


class _AttachmentStream(_VideoStream):
    def __init__(
        self, recording: Recording, attachment: Attachment, order: ChannelOrder | None
    ) -> None:
        self._recording = recording
        super().__init__(attachment.video(), str(attachment), attachment.file.version, order)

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
