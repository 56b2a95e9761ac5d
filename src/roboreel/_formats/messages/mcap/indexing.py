"""An MCAP file's index: every message's times and place."""

from __future__ import annotations

import base64

import numpy as np

from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.blocks import unpack
from roboreel._formats.messages.containers.channel import AttachmentPlace, FileIndex, Schema
from roboreel._formats.messages.containers.chunked import (
    ChunkedChannel,
    Places,
    PlaceTable,
    by_channel,
    define,
    scan_blocks,
)
from roboreel._formats.messages.mcap.contents import Contents, list_contents
from roboreel._formats.messages.mcap.outline import Outline, PendingBlock
from roboreel._formats.messages.mcap.records import (
    MESSAGE_HEAD,
    PREFIX,
    ChannelRecord,
    Opcode,
    parse_channel,
    parse_schema,
)
from roboreel._storage.files import File
from roboreel._storage.records import Record


def scan(file: File) -> Record:
    outline = Outline(file)
    with PlaceTable(file) as table:
        schemas, channels = _scan_blocks(file, outline.blocks, table)
        arrays = table.stored([each.block for each in outline.blocks], channels)
    outline.require_count(table.count)
    facts = {
        "schemas": [
            (n, s.name, s.encoding, base64.b64encode(s.data).decode()) for n, s in schemas.items()
        ],
        "channels": [(number, *channel) for number, channel in channels.items()],
        "attachments": outline.attachments,
        "metadata": outline.metadata,
        "cut_at": outline.cut_at,
        "declared_count": outline.declared_count,
    }
    return Record(facts, arrays)


def load(file: File, record: Record) -> FileIndex:
    facts, arrays = record
    schemas = {
        n: Schema(name, encoding, base64.b64decode(data))
        for n, name, encoding, data in facts["schemas"]
    }
    channels = [
        ChunkedChannel.restored(file, n, topic, encoding, schemas.get(s), arrays)
        for n, topic, encoding, s in facts["channels"]
    ]
    attachments = [AttachmentPlace(*fields) for fields in facts["attachments"]]
    return FileIndex(
        file, channels, facts["cut_at"], facts["declared_count"], attachments, facts["metadata"]
    )


def _scan_blocks(
    file: File, blocks: list[PendingBlock], table: PlaceTable
) -> tuple[dict[int, Schema], dict[int, ChannelRecord]]:
    schemas: dict[int, Schema] = {}
    channels: dict[int, ChannelRecord] = {}
    for contents, found in scan_blocks(lambda n: _scan(file, n, blocks[n]), len(blocks)):
        for opcode, content in contents.definitions:
            try:
                if opcode == Opcode.SCHEMA:
                    define("schema", schemas, *parse_schema(content))
                else:
                    define("channel", channels, *parse_channel(content))
            except DataError as error:
                raise error.at(file.path) from error
        table.add(found)
    return schemas, channels


def _scan(file: File, number: int, pending: PendingBlock) -> tuple[Contents, dict[int, Places]]:
    records = unpack(file, pending.block, crc=pending.crc, is_cut=pending.is_cut)
    hints = pending.take_hints()
    try:
        contents = list_contents(records, hints, is_cut=pending.is_cut)
    except DataError as error:
        raise error.at(f"{file.path}, the chunk at byte {pending.block.offset:,}") from error
    heads = contents.heads
    offsets = contents.offsets + MESSAGE_HEAD.itemsize
    sizes = heads["length"].astype(np.int32) - (MESSAGE_HEAD.itemsize - PREFIX.size)
    columns = heads["log_time"], heads["publish_time"], offsets, sizes
    return contents, by_channel(file, number, records, heads["channel"].copy(), columns)
