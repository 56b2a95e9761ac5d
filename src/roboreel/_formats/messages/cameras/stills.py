"""Image messages as a `Clip`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.clip import Clip, Frame, Workspace
from roboreel._core.errors import DataError
from roboreel._formats.messages.cameras.messages import (
    ChannelOrder,
    decode_image,
    labelled_order,
    plain_still,
)
from roboreel._formats.messages.cameras.realsense import in_known_unit
from roboreel._formats.messages.containers.channel import Channel
from roboreel._formats.messages.topic import Topic
from roboreel._media.depth import convert_depth, natural_unit, zero_invalid
from roboreel._media.resize import swap_red_and_blue
from roboreel._storage.cache_home import digest


def read_image(
    topic: Topic, message: int, order: ChannelOrder | None = None
) -> tuple[Frame, str | None]:
    """A message's image, and its unit if it is depth. An `order` overrules its label."""
    decoded = topic.decode(message)
    try:
        image = decode_image(decoded)
    except DataError as error:
        raise error.at(topic.label(message)) from error
    is_depth = (
        isinstance(image, np.ndarray)
        and image.shape[2] == 1
        and image.itemsize > 1
        and "shape" not in decoded
    )
    if is_depth:
        image = in_known_unit(image, decoded, topic)
        return zero_invalid(image), natural_unit(image)
    return swap_red_and_blue(image) if order and order != labelled_order(decoded) else image, None


class MessageClip(Clip):
    """Frame i is the image in `messages[i]`. A group is the images of one compressed chunk."""

    def __init__(
        self,
        topic: Topic,
        messages: Ints,
        dataset: str,
        unit: str | None,
        siblings: Mapping[str, MessageClip],
        order: ChannelOrder | None,
    ) -> None:
        """`messages` rise. `siblings` are the episode's clips of this kind, by key."""
        self._topic, self._messages, self._unit, self._siblings = topic, messages, unit, siblings
        self.dataset, self.version = dataset, topic.version
        self._order = order
        self.name = f"{topic.identity}:{unit}:{order}:{digest(messages.tobytes())}"
        self._chunks = np.concatenate(list(map(_chunk_numbers, topic.channels)))[messages]
        """For each frame a number for its chunk, or -1 if that needs no unpacking."""

    def group(self, frame: int) -> range:
        if self._chunks[frame] < 0:
            return range(frame, frame + 1)
        same = np.flatnonzero(self._chunks == self._chunks[frame])
        is_run = same[-1] - same[0] + 1 == len(same)
        return range(same[0], same[-1] + 1) if is_run else range(frame, frame + 1)

    def decode(self, frames: Sequence[int], workspace: Workspace) -> Iterator[tuple[int, Frame]]:
        for frame in frames:
            image, unit = read_image(self._topic, int(self._messages[frame]), self._order)
            yield frame, convert_depth(image, unit, self._unit or unit) if unit else image

    def encoded(self, frame: int) -> bytes | None:
        if self._order == "bgr":
            return None
        return plain_still(self._topic.decode(int(self._messages[frame])))

    def companions(self, group: range) -> Iterator[tuple[str, Clip, int]]:
        if (chunk := self._chunks[group.start]) < 0:
            return
        for key, other in list(self._siblings.items()):
            if other is not self and (same := np.flatnonzero(other._chunks == chunk)).size:
                yield key, other, int(same[0])


def _chunk_numbers(channel: Channel) -> Ints:
    """Of a file's name and a chunk's offset, so that they compare between topics."""
    offsets = channel.compressed_chunks
    return np.where(offsets >= 0, (int(digest(channel.file.path)[:5], 16) << 40) + offsets, -1)
