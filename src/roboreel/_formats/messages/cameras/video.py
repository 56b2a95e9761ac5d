"""H.264, HEVC and AV1 messages as an index of packets."""

from __future__ import annotations

import functools
import io
from fractions import Fraction

import av
import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.cameras.messages import data_of
from roboreel._formats.messages.topic import Topic
from roboreel._media.bitstream import inspect_packet, with_parameters
from roboreel._media.decoder import make_packet, open_decoder
from roboreel._media.packets import Codec, PacketIndex
from roboreel._storage.records import Record, remembered

_FORMAT = 2
_DEMUXERS = {"h264": "h264", "hevc": "hevc", "av1": "obu"}
_TEMPLATE_PACKETS = 8
_AMPLE_REORDER_DEPTH = 8


class MessageVideo:
    """Each message with an image is a packet, in the file's order, from the first keyframe on.

    Every keyframe is given the parameter sets that were sent last, so decoding can start there.
    """

    def __init__(self, topic: Topic, codec: str) -> None:
        self._topic, self._codec = topic, codec
        self.label = topic.identity
        record = remembered(
            f"video index of {self.label}", f"{_FORMAT} {topic.version}", self._survey
        )
        self._parameters = [bytes.fromhex(each) for each in record.facts["parameters"]]
        self._messages, self._sets = record.arrays["messages"], record.arrays["sets"]
        self._size, self._order = record.facts["size"], record.arrays["order"]

    @functools.cached_property
    def index(self) -> PacketIndex:
        none = np.zeros(len(self._order), np.int64)
        codec = Codec(
            self._codec, self._parameters[0] if self._codec != "av1" else b"", *self._size
        )
        return PacketIndex(
            codec, Fraction(1), none, none, self._order, self._sets >= 0, self._order >= 0
        )

    @property
    def shown_messages(self) -> Ints:
        return self._messages[self._order >= 0]

    def packets(self, start: int, stop: int) -> list[bytes]:
        packets = []
        for message, chosen in zip(
            self._messages[start:stop].tolist(), self._sets[start:stop].tolist(), strict=True
        ):
            data = self._data(message)
            lacks = chosen >= 0 and self._parameters[chosen] not in data
            packets.append(
                with_parameters(self._codec, data, self._parameters[chosen]) if lacks else data
            )
        return packets

    def open(self) -> av.container.InputContainer:
        delimiter = b"\x12\0" if self._codec == "av1" else b""
        packets = (
            delimiter + each.removeprefix(delimiter) for each in self.packets(0, _TEMPLATE_PACKETS)
        )
        return av.open(io.BytesIO(b"".join(packets)), "r", _DEMUXERS[self._codec])

    def _data(self, message: int) -> bytes:
        return data_of(self._topic.decode(message)).tobytes()

    def _survey(self) -> Record:
        known: dict[bytes, int] = {}
        messages, sets = list[int](), list[int]()
        latest, follows_image, is_bidirectional = b"", True, False
        for message in range(self._topic.count):
            try:
                facts = inspect_packet(self._codec, self._data(message))
            except DataError as error:
                raise error.at(self._topic.label(message)) from error
            # The sets may come in messages of their own, one each.
            if facts.parameters and follows_image and (facts.is_key or not facts.has_image):
                latest = facts.parameters
            elif facts.parameters not in latest:
                latest += facts.parameters
            follows_image = facts.has_image
            is_key = facts.is_key and bool(latest)
            if facts.has_image and (messages or is_key):
                messages.append(message)
                sets.append(known.setdefault(latest, len(known)) if is_key else -1)
                is_bidirectional |= facts.is_bidirectional
        if not messages:
            raise DataError(
                f"{self.label} has no {self._codec} keyframe with its parameter sets.",
                "undecodable",
            )
        self._parameters = list(known)
        self._messages = np.array(messages)
        self._sets = np.array(sets)
        try:
            size, order = self._display_order(is_bidirectional)
        except av.FFmpegError as error:
            raise DataError(
                f"{self.label} cannot be decoded ({error.strerror}).", "undecodable"
            ) from error
        facts_kept = {"parameters": [each.hex() for each in known], "size": size}
        return Record(facts_kept, {"messages": self._messages, "sets": self._sets, "order": order})

    def _display_order(self, is_bidirectional: bool) -> tuple[tuple[int, int], Ints]:
        """The image size, and each packet's frame or -1.

        Stamps cannot be trusted to tell the order, so a stream that reorders is decoded once.
        """
        depth = _AMPLE_REORDER_DEPTH if is_bidirectional else 0
        context = open_decoder(Codec(self._codec, b"", 0, 0), depth, strict=False)
        count = len(self._messages)
        order, shown, size = np.full(count, -1), 0, None
        for number in range(count + 1):
            packet = make_packet(self.packets(number, number + 1)[0]) if number < count else None
            if packet is not None:
                packet.pts = number
            for image in context.decode(packet):
                size = size or (image.height, image.width)
                if number == 0 and not is_bidirectional:
                    return size, np.arange(count)
                order[image.pts], shown = shown, shown + 1
        if size is None:
            raise DataError(f"{self.label} decodes to no images.", "undecodable")
        return size, order
