"""H.264, HEVC, AV1 and VP9 messages as an index of packets."""

from __future__ import annotations

import functools
import io
from fractions import Fraction

import av
import numpy as np

from roboreel._formats.messages.cameras.video_survey import MessagePackets, survey_video
from roboreel._formats.messages.topic import Topic
from roboreel._media.bitstream import as_stream
from roboreel._media.packets import Codec, PacketIndex
from roboreel._storage.records import remembered

_FORMAT = 4
_TEMPLATE_PACKETS = 8


class MessageVideo:
    """The messages of a topic that decode to what was recorded, as packets in decoding order.

    Attributes:
        stamped: The messages that stand for a moment of the video.
        frames: The frame for each of those moments, in time order. After a lost message, that is
            the last true frame.
        losses: The first message after each loss that keeps frames from being decoded.
    """

    def __init__(self, topic: Topic, codec: str) -> None:
        self._codec, self.label = codec, topic.identity
        facts, arrays = remembered(
            f"video index of {self.label}",
            f"{_FORMAT} {topic.version}",
            lambda: survey_video(topic, codec),
        )
        parameters = [bytes.fromhex(each) for each in facts["parameters"]]
        self._packets = MessagePackets(topic, codec, arrays["messages"], arrays["sets"], parameters)
        self._size, self._resumptions, self._order = facts["size"], facts["starts"], arrays["order"]
        self.stamped, self.frames = arrays["stamped"], arrays["frames"]
        self.losses: list[int] = facts["losses"]

    @functools.cached_property
    def index(self) -> PacketIndex:
        none = np.zeros(len(self._order), np.int64)
        extradata = self._packets.parameters[0] if self._codec != "av1" else b""
        return PacketIndex(
            Codec(self._codec, extradata, *self._size),
            Fraction(1),
            none,
            none,
            self._order,
            self._packets.sets >= 0,
            self._order >= 0,
            resumptions=frozenset(self._resumptions[1:]),
        )

    def packets(self, start: int, stop: int) -> list[bytes]:
        return [self._packets.read(number) for number in range(len(self._order))[start:stop]]

    def open(self) -> av.container.InputContainer:
        data, demuxer = as_stream(self.index.codec, self.packets(0, _TEMPLATE_PACKETS))
        return av.open(io.BytesIO(data), "r", demuxer)
