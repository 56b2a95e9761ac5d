"""One pass over a file's top-level records, which reads no chunk and no attachment.

The summary section only confirms what is found, so files with and without one take the same path.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.blocks import COMPRESSIONS, Block, most_unpacked
from roboreel._formats.messages.containers.channel import AttachmentPlace
from roboreel._formats.messages.containers.window import WINDOW, Window
from roboreel._formats.messages.mcap.records import MAGIC, PREFIX, Fields, Opcode, parse_metadata
from roboreel._storage.files import File

_LOOSE_BLOCK = 1 << 20
"""Records outside chunks are taken together, up to about this many bytes."""
_LOOSE = (Opcode.MESSAGE, Opcode.SCHEMA, Opcode.CHANNEL)
_UNKNOWN = 2**64 - 1
"""The sizes of a chunk that the Rust writer has begun and not closed."""
_PADDING = 16
_COUNTED = {Opcode.CHUNK: "chunks", Opcode.ATTACHMENT: "attachments", Opcode.METADATA: "metadata"}
_INDEXED: dict[int, int] = {
    Opcode.CHUNK_INDEX: Opcode.CHUNK,
    Opcode.ATTACHMENT_INDEX: Opcode.ATTACHMENT,
    Opcode.METADATA_INDEX: Opcode.METADATA,
}


@dataclass
class PendingBlock:
    block: Block
    crc: int = 0
    is_chunk: bool = False
    is_cut: bool = False
    indexes: list[Callable[[], bytes]] = field(default_factory=list)
    """The content of each message index that follows it."""

    def take_hints(self) -> Ints:
        """Where its indexes say that messages start."""
        hints = [np.empty(0, np.int64)]
        for read in self.indexes:
            content = read()
            count = min(int.from_bytes(content[2:6], "little"), len(content) - 6) // 16
            hints.append(np.frombuffer(content, "<i8", 2 * count, 6)[1::2])
        self.indexes.clear()
        return np.concatenate(hints)


class Outline:
    def __init__(self, file: File) -> None:
        self._file, self._window = file, Window(file)
        self._read = self._window.read
        self.blocks: list[PendingBlock] = []
        self.attachments: list[AttachmentPlace] = []
        self.metadata: dict[str, dict[str, str]] = {}
        self.cut_at: int | None = None
        """Where the whole records end, if the file has no proper end."""
        self.declared_count: int | None = None
        """Of messages, by the summary."""
        self._declared = Counter[int]()
        self._found = Counter[int]()
        file.require_content()
        if self._read(0, len(MAGIC)) != MAGIC:
            raise DataError(
                f"{file.path} is not an MCAP file: it does not start with {MAGIC!r}.", "damaged"
            )
        self._walk()

    def require_count(self, messages: int) -> None:
        """Refuse a file that holds less than its own summary counts."""
        counts = {kind: (self._declared[op], self._found[op]) for op, kind in _COUNTED.items()}
        for kind, (declared, found) in {
            "messages": (self.declared_count or 0, messages),
            **counts,
        }.items():
            if found < declared:
                raise DataError(
                    f"{self._file.path}: its summary counts {declared:,} {kind}, but it holds"
                    f' {found:,}. Copy it again, or keep what is left with "mcap recover".',
                    "damaged",
                )

    def _walk(self) -> None:
        at, size = len(MAGIC), self._file.size
        while at + PREFIX.size <= size:
            opcode, length = PREFIX.unpack(self._read(at, PREFIX.size))
            if opcode == Opcode.FOOTER and length >= 20:
                self._require_end(at, at + PREFIX.size + length)
                return
            if not opcode or at + PREFIX.size + length > size:
                self._require_cut_off(at)
                if opcode == Opcode.CHUNK and at + PREFIX.size + 48 < size:
                    self._chunk(at + PREFIX.size, size - at - PREFIX.size, is_cut=True)
                break
            try:
                self._record(opcode, at + PREFIX.size, length)
            except DataError as error:
                raise error.at(f"{self._file.path}, byte {at:,}") from error
            at += PREFIX.size + length
        else:
            self._require_cut_off(at)
        self.cut_at = at

    def _require_end(self, footer: int, at: int) -> None:
        rest = self._read(min(at, self._file.size), 2 * len(MAGIC))
        if at > self._file.size:
            self._require_cut_off(footer)
        elif rest == 2 * MAGIC or not MAGIC.startswith(rest[: len(MAGIC)].rstrip(b"\0")):
            raise DataError(
                f"{self._file.path} ends at byte {footer:,}, but has {self._file.size:,}. It is"
                ' damaged, or several files end to end: join those with "mcap merge".',
                "damaged",
            )

    def _require_cut_off(self, at: int) -> None:
        if (
            min(at, self._file.size) > len(MAGIC)
            and self._read(self._file.size - len(MAGIC), len(MAGIC)) == MAGIC
        ):
            raise DataError(
                f"{self._file.path}: the record at byte {at:,} is damaged, though the file has its "
                "end. Copy it again.",
                "damaged",
            )

    def _record(self, opcode: int, at: int, length: int) -> None:
        if opcode in _LOOSE:
            self._loose(at - PREFIX.size, PREFIX.size + length)
            return
        self._found[opcode] += 1
        if opcode in _INDEXED:
            self._declared[_INDEXED[opcode]] += 1
        elif opcode == Opcode.STATISTICS:
            self.declared_count = Fields(self._read(at, min(length, 8))).integer(8)
        elif opcode == Opcode.CHUNK:
            self._chunk(at, length, is_cut=False)
        elif (
            opcode == Opcode.MESSAGE_INDEX
            and self.blocks
            and self.blocks[-1].is_chunk
            and length >= 6
        ):
            self.blocks[-1].indexes.append(self._window.for_later(at, length))
        elif opcode == Opcode.ATTACHMENT:
            self._attachment(at, length)
        elif opcode == Opcode.METADATA:
            name, values = parse_metadata(self._read(at, length))
            self.metadata[name] = values

    def _loose(self, at: int, size: int) -> None:
        last = self.blocks[-1] if self.blocks else None
        if (
            last
            and not last.is_chunk
            and last.block.offset + last.block.size == at
            and last.block.size < _LOOSE_BLOCK
        ):
            at, size = last.block.offset, last.block.size + size
            self.blocks.pop()
        self.blocks.append(PendingBlock(Block(at, size, size, 0)))

    def _chunk(self, at: int, length: int, *, is_cut: bool) -> None:
        self._file.prefetch(at, 4 * length)
        fields = Fields(self._read(at, min(length, 128)))
        fields.take(16)
        size = fields.integer(8)
        crc = fields.integer(4)
        compression = fields.text()
        stored = fields.integer(8)
        if compression not in COMPRESSIONS:
            raise DataError(
                f"a chunk is compressed with {compression!r}; only zstd, lz4 and bz2 are known.",
                "damaged",
            )
        is_blank = not stored and length - fields.at > _PADDING
        if (stored > length - fields.at or is_blank) and not is_cut:
            raise DataError(f"a chunk of {length:,} bytes claims to hold {stored:,}.", "damaged")
        stored = min(stored, length - fields.at)
        if is_cut and size == _UNKNOWN:
            size = most_unpacked(stored, compression)
        block = Block(at + fields.at, stored, size, COMPRESSIONS.index(compression))
        self.blocks.append(PendingBlock(block, crc, is_chunk=True, is_cut=is_cut))

    def _attachment(self, at: int, length: int) -> None:
        fields = Fields(self._read(at, min(length, WINDOW)))
        fields.take(16)
        name, media_type, size = fields.text(), fields.text(), fields.integer(8)
        if fields.at + size + 4 > length:
            raise DataError(
                f"an attachment of {length:,} bytes claims to hold {size:,}.", "damaged"
            )
        self.attachments.append(AttachmentPlace(name, media_type, at + fields.at, size, at))
