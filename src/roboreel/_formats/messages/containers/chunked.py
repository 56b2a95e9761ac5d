"""Channels of the containers that keep whole messages in chunks: MCAP and ROS 1 bags."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._core.threads import core_count, map_ahead
from roboreel._formats.messages.containers.blocks import Block, read_block
from roboreel._formats.messages.containers.channel import Schema
from roboreel._formats.messages.containers.ragged import Ragged
from roboreel._formats.messages.containers.slabs import Slabs
from roboreel._formats.messages.containers.stack import Stack, gather
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache
from roboreel._storage.spill import Spill

T = TypeVar("T")
_SMALL_MESSAGE = 4096
_BLOCKS_AT_ONCE = 4

set_aside: MemoryCache[dict[int, Stack | Ragged]] = MemoryCache(
    96 << 20, lambda kept: 512 + sum(m.nbytes for m in kept.values())
)
"""Small messages, set aside while indexing so that their chunk is unpacked once."""
_slabs = Slabs()


class Places(NamedTuple):
    """Messages in the file's order. Offsets and sizes are of their data."""

    log_time: Array
    publish_time: Array
    block: Array
    offset: Array
    size: Array


@dataclass(eq=False)
class ChunkedChannel:
    file: File
    number: int
    topic: str
    encoding: str
    schema: Schema | None
    blocks: Array
    """The fields of each `Block` of the file."""
    log_times: Ints
    publish_times: Ints
    chunks: Ints
    offsets: Ints
    sizes: Ints

    @staticmethod
    def restored(
        file: File,
        number: int,
        topic: str,
        encoding: str,
        schema: Schema | None,
        arrays: Mapping[str, Array],
    ) -> ChunkedChannel:
        """From the result of `PlaceTable.stored`."""
        places = (arrays[f"{number} {name}"] for name in Places._fields)
        return ChunkedChannel(file, number, topic, encoding, schema, arrays["blocks"], *places)

    @property
    def positions(self) -> Ints:
        return (self.chunks.astype(np.int64) << 32) + self.offsets

    @property
    def compressed_chunks(self) -> Ints:
        offsets, _, _, compressions = self.blocks[self.chunks].T
        return np.where(compressions > 0, offsets, -1)

    def payload(self, message: int) -> bytes:
        block = self._block(self.chunks[message])
        offset, size = int(self.offsets[message]), int(self.sizes[message])
        if not block.compression:
            return self.file.read(block.offset + offset, size)
        return read_block(self.file, block)[offset : offset + size].tobytes()

    def stack(self, messages: Ints) -> Stack:
        chunk, size = self.chunks[messages[0]], int(self.sizes[messages[0]])
        kept = self._kept(chunk)
        if isinstance(kept, Stack) and kept.count == len(messages):
            return kept
        if isinstance(kept, Ragged):
            starts = kept.bounds[messages - self.chunks.searchsorted(chunk)]
            return Stack(gather(kept.data, starts, size))
        records = read_block(self.file, self._block(chunk))
        return Stack(gather(records, self.offsets[messages], size))

    def ragged(self, messages: Ints) -> Ragged:
        chunk = self.chunks[messages[0]]
        if (kept := self._kept(chunk)) is not None and kept.count == len(messages):
            return kept if isinstance(kept, Ragged) else Ragged.of_rows(kept.cut(0, kept.size))
        records, starts = read_block(self.file, self._block(chunk)), self.offsets[messages]
        return Ragged.cut(records, starts, starts + self.sizes[messages])

    def _kept(self, chunk: int) -> Stack | Ragged | None:
        return (set_aside.peek((self.file, int(chunk))) or {}).get(self.number)

    def _block(self, chunk: int) -> Block:
        return Block(*self.blocks[chunk].tolist())


class PlaceTable(Spill):
    """Collects a file's `Places`, block after block."""

    def __init__(self, file: File) -> None:
        super().__init__(f"The index of {file.path}")
        self._path, self._channels = file.path, set[int]()
        self.count = 0

    def add(self, found: Mapping[int, Places]) -> None:
        for channel, places in found.items():
            self._channels.add(channel)
            self.count += len(places.size)
            for name, column in zip(Places._fields, places, strict=True):
                self.append(f"{channel} {name}", column)

    def stored(self, blocks: Sequence[Block], channels: Collection[int]) -> dict[str, Array]:
        if unknown := self._channels - set(channels):
            raise DataError(
                f"{self._path} has messages on channel {min(unknown)}, which it never defines.",
                "damaged",
            )
        none = Places(*np.empty((2, 0), np.int64), *np.empty((3, 0), np.int32))
        self.add(dict.fromkeys(set(channels) - self._channels, none))
        return {"blocks": np.array(blocks, np.int64).reshape(-1, 4)} | self.arrays()


def define(kind: str, known: dict[int, T], number: int, definition: T) -> None:
    if known.setdefault(number, definition) != definition:
        raise DataError(f"{kind} {number} is defined twice, differently.", "damaged")


def gaps_between(starts: Ints, ends: Ints, size: int) -> Iterator[tuple[int, int]]:
    """What some records leave of a block. Where they overlap, a gap ends before it starts."""
    if starts[0]:
        yield 0, int(starts[0])
    for place in np.flatnonzero(ends[:-1] != starts[1:]).tolist():
        yield int(ends[place]), int(starts[place + 1])
    if ends[-1] != size:
        yield int(ends[-1]), size


def scan_blocks(scan: Callable[[int], T], count: int) -> Iterator[T]:
    """`scan` of each block's number, in order, on as many threads as are of use."""
    batches = [range(count)[at : at + _BLOCKS_AT_ONCE] for at in range(0, count, _BLOCKS_AT_ONCE)]
    threads = min(core_count(), 8) if len(batches) > 1 else 0
    for batch in map_ahead(lambda b: list(map(scan, b)), batches, threads=threads, ahead=16):
        yield from batch


def by_channel(
    file: File, block: int, records: Array, channels: Array, columns: Sequence[Array]
) -> dict[int, Places]:
    """Sort out a block's messages. `columns` are their log and publish times, offsets and sizes."""
    log_times, publish_times, offsets, sizes = columns
    offsets, sizes = offsets.astype(np.int32), sizes.astype(np.int32)
    found, small = {}, dict[int, Stack | Ragged]()
    for channel in np.flatnonzero(np.bincount(channels)).tolist():
        own = np.flatnonzero(channels == channel)
        blocks = np.full(len(own), block, np.int32)
        places = found[channel] = Places(
            log_times[own], publish_times[own], blocks, offsets[own], sizes[own]
        )
        if (size := int(places.size.max())) > _SMALL_MESSAGE:
            continue
        if places.size.min() == size:
            small[channel] = Stack(gather(records, places.offset, size), _slabs.copy)
        else:
            small[channel] = Ragged.cut(records, places.offset, places.offset + places.size)
    set_aside.get((file, block), lambda: small)
    return found
