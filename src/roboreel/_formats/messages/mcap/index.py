"""A file's index: every message's times and place."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from roboreel._core.arrays import Array
from roboreel._formats.messages.mcap.blocks import Block, read_block
from roboreel._formats.messages.mcap.contents import gather
from roboreel._formats.messages.mcap.outline import AttachmentPlace
from roboreel._formats.messages.mcap.records import (
    ChannelRecord,
    Schema,
)
from roboreel._formats.messages.mcap.stack import Stack
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache

set_aside: MemoryCache[dict[int, Stack]] = MemoryCache(
    96 << 20, lambda kept: 512 + sum(m.nbytes for m in kept.values())
)
"""Small messages of one size, set aside while indexing so that their chunk is unpacked once."""


class Places(NamedTuple):
    """One channel's messages, in the file's order. Offsets and sizes are of their data."""

    log_time: Array
    publish_time: Array
    block: Array
    offset: Array
    size: Array


@dataclass(frozen=True, eq=False)
class FileIndex:
    file: File
    schemas: dict[int, Schema]
    channels: dict[int, ChannelRecord]
    blocks: Array
    """The fields of each `Block`."""
    places: dict[int, Places]
    attachments: list[AttachmentPlace]
    metadata: dict[str, dict[str, str]]
    cut_at: int | None
    declared_count: int | None
    """Of messages, by the file's summary."""

    @property
    def count(self) -> int:
        return sum(len(places.size) for places in self.places.values())

    def block(self, number: int) -> Block:
        return Block(*self.blocks[number].tolist())

    def payload(self, channel: int, message: int) -> bytes:
        places = self.places[channel]
        block = self.block(places.block[message])
        offset = int(places.offset[message])
        size = int(places.size[message])
        if not block.compression:
            return self.file.read(block.offset + offset, size)
        return read_block(self.file, block)[offset : offset + size].tobytes()

    def stack(self, channel: int, messages: Array) -> Stack:
        """Messages of one size and block."""
        places = self.places[channel]
        number = int(places.block[messages[0]])
        kept = (set_aside.peek((self.file, number)) or {}).get(channel)
        if kept is not None and kept.count == len(messages):
            return kept
        records = read_block(self.file, self.block(number))
        return Stack(gather(records, places.offset[messages], int(places.size[messages[0]])))

    @property
    def nbytes(self) -> int:
        return 4096 + sum(column.nbytes for places in self.places.values() for column in places)
