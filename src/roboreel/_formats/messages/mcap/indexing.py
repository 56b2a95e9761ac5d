"""Building a file's index once, and keeping it in the cache."""

from __future__ import annotations

import base64
from collections import defaultdict
from typing import TypeVar

import numpy as np

from roboreel._core.errors import DataError
from roboreel._core.threads import core_count, map_ahead
from roboreel._formats.messages.mcap.blocks import unpack
from roboreel._formats.messages.mcap.contents import Contents, gather, list_contents
from roboreel._formats.messages.mcap.index import FileIndex, Places, set_aside
from roboreel._formats.messages.mcap.outline import AttachmentPlace, Outline, PendingBlock
from roboreel._formats.messages.mcap.records import (
    MESSAGE_HEAD,
    PREFIX,
    ChannelRecord,
    Opcode,
    Schema,
    parse_channel,
    parse_schema,
)
from roboreel._formats.messages.mcap.stack import Stack
from roboreel._formats.messages.mcap.unpacked import UnpackedFile
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache
from roboreel._storage.records import Record, load_record, save_record

T = TypeVar("T")
_FORMAT = 2
_SMALL_MESSAGE = 4096
_BLOCKS_AT_ONCE = 4
_indexes: MemoryCache[FileIndex] = MemoryCache(128 << 20, lambda index: index.nbytes)


def index_of(file: File) -> FileIndex:
    def load_or_build() -> FileIndex:
        data, version = f"mcap index of {file.path}", f"{_FORMAT} {file.version}"
        if (record := load_record(data, version)) is not None:
            return _from_record(file, record)
        index = _build(_content(file))
        save_record(data, version, _to_record(index))
        return index

    return _indexes.get(file, load_or_build)


def _content(file: File, size: int | None = None) -> File:
    return UnpackedFile.of(file, size) if file.path.lower().endswith((".zstd", ".zst")) else file


def _build(file: File) -> FileIndex:
    outline = Outline(file)
    numbered = list(enumerate(outline.blocks))
    batches = [
        numbered[first : first + _BLOCKS_AT_ONCE]
        for first in range(0, len(numbered), _BLOCKS_AT_ONCE)
    ]
    scanned = map_ahead(
        lambda batch: [_scan(file, *each) for each in batch],
        batches,
        threads=min(core_count(), 8) if len(batches) > 1 else 0,
        ahead=16,
    )
    schemas: dict[int, Schema] = {}
    channels: dict[int, ChannelRecord] = {}
    pieces: dict[int, list[Places]] = defaultdict(list)
    for contents, found in (each for batch in scanned for each in batch):
        for opcode, content in contents.definitions:
            try:
                if opcode == Opcode.SCHEMA:
                    _define("schema", schemas, *parse_schema(content))
                else:
                    _define("channel", channels, *parse_channel(content))
            except DataError as error:
                raise error.at(file.path) from error
        for channel, places in found.items():
            pieces[channel].append(places)
    if unknown := pieces.keys() - channels:
        raise DataError(
            f"{file.path} has messages on channel {min(unknown)}, which it never defines.",
            "damaged",
        )
    none = [Places(*np.empty((2, 0), np.int64), *np.empty((3, 0), np.int32))]
    places_of = {
        c: Places(*map(np.concatenate, zip(*pieces.get(c, none), strict=True))) for c in channels
    }
    blocks = np.array([pending.block for pending in outline.blocks], np.int64).reshape(-1, 4)
    outline.require_count(sum(len(places.size) for places in places_of.values()))
    return FileIndex(
        file,
        schemas,
        channels,
        blocks,
        places_of,
        outline.attachments,
        outline.metadata,
        outline.cut_at,
        outline.declared_count,
    )


def _define(kind: str, known: dict[int, T], number: int, definition: T) -> None:
    if known.setdefault(number, definition) != definition:
        raise DataError(f"{kind} {number} is defined twice, differently.", "damaged")


def _scan(file: File, number: int, pending: PendingBlock) -> tuple[Contents, dict[int, Places]]:
    records = unpack(file, pending.block, crc=pending.crc, is_cut=pending.is_cut)
    hints = np.concatenate(pending.hints) if pending.hints else np.empty(0, np.int64)
    try:
        contents = list_contents(records, hints, is_cut=pending.is_cut)
    except DataError as error:
        raise error.at(f"{file.path}, the chunk at byte {pending.block.offset:,}") from error
    heads, found, small = contents.heads, {}, {}
    offsets = (contents.offsets + MESSAGE_HEAD.itemsize).astype(np.int32)
    sizes = heads["length"].astype(np.int32) - (MESSAGE_HEAD.itemsize - PREFIX.size)
    channels = heads["channel"].copy()
    log_times = heads["log_time"]
    publish_times = heads["publish_time"]
    for channel in np.flatnonzero(np.bincount(channels)).tolist():
        own = np.flatnonzero(channels == channel)
        blocks = np.full(len(own), number, np.int32)
        places = found[channel] = Places(
            log_times[own], publish_times[own], blocks, offsets[own], sizes[own]
        )
        if (size := int(places.size[0])) <= _SMALL_MESSAGE and (places.size == size).all():
            small[channel] = Stack(gather(records, places.offset, size))
    set_aside.get((file, number), lambda: small)
    return contents, found


def _to_record(index: FileIndex) -> Record:
    facts = {
        "size": index.file.size,
        "schemas": [
            (n, s.name, s.encoding, base64.b64encode(s.data).decode())
            for n, s in index.schemas.items()
        ],
        "channels": [(number, *channel) for number, channel in index.channels.items()],
        "attachments": index.attachments,
        "metadata": index.metadata,
        "cut_at": index.cut_at,
        "declared_count": index.declared_count,
    }
    arrays = {
        f"{c} {name}": v
        for c, places in index.places.items()
        for name, v in places._asdict().items()
    }
    return Record(facts, {"blocks": index.blocks, **arrays})


def _from_record(file: File, record: Record) -> FileIndex:
    facts, arrays = record
    channels = {number: ChannelRecord(*fields) for number, *fields in facts["channels"]}
    return FileIndex(
        _content(file, facts["size"]),
        {
            n: Schema(name, encoding, base64.b64decode(data))
            for n, name, encoding, data in facts["schemas"]
        },
        channels,
        arrays["blocks"],
        {c: Places(*(arrays[f"{c} {name}"] for name in Places._fields)) for c in channels},
        [AttachmentPlace(*fields) for fields in facts["attachments"]],
        facts["metadata"],
        facts["cut_at"],
        facts["declared_count"],
    )
