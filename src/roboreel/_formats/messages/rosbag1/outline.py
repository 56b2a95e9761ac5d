"""One pass over a bag's top-level records, which reads no chunk.

The index at the end only confirms what is found, so unfinished bags take the same path.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from roboreel._core import limits
from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.blocks import COMPRESSIONS, Block, most_unpacked
from roboreel._formats.messages.containers.window import Window
from roboreel._formats.messages.rosbag1.records import (
    INDEX_ENTRY,
    LENGTH,
    MAGIC,
    Connection,
    Header,
    Op,
    parse_connection,
)
from roboreel._storage.files import File

REMEDY = 'Copy the bag again, or keep what is left with "rosbag reindex".'
_COMPRESSIONS = {"none": "", "lz4": "lz4", "bz2": "bz2"}


@dataclass
class Chunk:
    block: Block
    is_cut: bool
    indexes: list[tuple[int, Callable[[], bytes]]] = field(default_factory=list)
    """Connections with the data of their index records, which follow the chunk."""

    def take_entries(self) -> list[tuple[int, Array]]:
        """Connections with their `INDEX_ENTRY`s."""
        found = [(connection, read()) for connection, read in self.indexes]
        self.indexes.clear()
        return [
            (connection, np.frombuffer(data, INDEX_ENTRY, len(data) // INDEX_ENTRY.itemsize))
            for connection, data in found
        ]


class Outline:
    def __init__(self, file: File) -> None:
        self._file, self._window = file, Window(file)
        self._read = self._window.read
        self.chunks: list[Chunk] = []
        self.connections: list[Connection] = []
        self.cut_at: int | None = None
        self.declared_count = 0
        """Of messages, by the chunk infos."""
        self._index_at = self._declared_chunks = self._chunk_infos = 0
        self._require_magic()
        self._walk()

    @property
    def _has_index(self) -> bool:
        return 0 < self._index_at <= self._file.size

    def _require_magic(self) -> None:
        self._file.require_content()
        if (start := self._read(0, len(MAGIC))) == MAGIC:
            return
        if start.startswith((b"#ROSRECORD V1", b"#ROSLOG V1")):
            raise DataError(
                f'{self._file.path} has bag format 1, not 2.0. Convert it with "rosbag fix".',
                "damaged",
            )
        raise DataError(
            f"{self._file.path} is not a ROS 1 bag: it does not start with {MAGIC!r}.", "damaged"
        )

    def _walk(self) -> None:
        at = len(MAGIC)
        try:
            while at < self._file.size and (end := self._record(at)) is not None:
                if self._has_index and at < self._index_at < end:
                    raise DataError(f"the record runs into the index. {REMEDY}", "damaged")
                at = end
            if self._has_index and at < self._index_at:
                raise DataError(f"a record should start here. {REMEDY}", "damaged")
        except DataError as error:
            raise error.at(f"{self._file.path}, byte {at:,}") from error
        if self._has_index and len(self.chunks) != self._declared_chunks:
            raise DataError(
                f"{self._file.path}: its header counts {self._declared_chunks:,} chunks, but it"
                f" holds {len(self.chunks):,}. {REMEDY}",
                "damaged",
            )
        if not self._has_index or at < self._file.size or self._chunk_infos < len(self.chunks):
            self.cut_at = at

    def _record(self, at: int) -> int | None:
        """Note a record and return its end, or None if it is not whole."""
        header_size = int.from_bytes(self._read(at, LENGTH.size), "little")
        if not header_size or (start := at + header_size + 2 * LENGTH.size) > self._file.size:
            return None
        limits.enforce("The size of a record's header", header_size, limits.HEADER_BYTES)
        header = Header(self._read(at + LENGTH.size, header_size))
        (size,) = LENGTH.unpack(self._read(start - LENGTH.size, LENGTH.size))
        is_whole = start + size <= self._file.size
        if (header.op == Op.BAG_HEADER) != (at == len(MAGIC)):
            raise DataError(f"a bag has one header, as its first record. {REMEDY}", "damaged")
        if header.op == Op.CHUNK:
            # A recorder writes a chunk's sizes when it closes it.
            is_whole = is_whole and (size > 0 or self._has_index)
            self._chunk(header, start, size if is_whole else None)
        elif is_whole and header.op == Op.INDEX and self.chunks:
            index = header.integer(b"conn", 4), self._window.for_later(start, size)
            self.chunks[-1].indexes.append(index)
        elif is_whole:
            self._note(header, self._read(start, size))
        return start + size if is_whole else None

    def _chunk(self, header: Header, at: int, stored: int | None) -> None:
        if (compression := _COMPRESSIONS.get(name := header.text(b"compression"))) is None:
            raise DataError(
                f"a chunk is compressed with {name!r:.40}; only bz2 and lz4 are known.", "damaged"
            )
        size, is_cut = header.integer(b"size", 4), stored is None
        if stored is None:
            stored = self._file.size - at
            size = size or most_unpacked(stored, compression)
        self._file.prefetch(at, 4 * stored)
        self.chunks.append(Chunk(Block(at, stored, size, COMPRESSIONS.index(compression)), is_cut))

    def _note(self, header: Header, data: bytes) -> None:
        if header.op == Op.BAG_HEADER:
            if b"encryptor" in header.ends and "NoEncryptor" not in header.text(b"encryptor"):
                raise DataError('it is encrypted. Run "rosbag decrypt" first.', "damaged")
            self._index_at = header.integer(b"index_pos", 8)
            self._declared_chunks = header.integer(b"chunk_count", 4)
        elif header.op == Op.CONNECTION:
            self.connections.append(parse_connection(header, data))
        elif header.op == Op.CHUNK_INFO:
            self._chunk_infos += 1
            self.declared_count += int(np.frombuffer(data, "<u4", len(data) // 4)[1::2].sum())
        else:
            raise DataError(f"a record has the op {header.op} outside a chunk. {REMEDY}", "damaged")
