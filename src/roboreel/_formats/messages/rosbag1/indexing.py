"""A ROS 1 bag's index: every message's time and place."""

from __future__ import annotations

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.blocks import unpack
from roboreel._formats.messages.containers.channel import FileIndex, Schema
from roboreel._formats.messages.containers.chunked import (
    ChunkedChannel,
    Places,
    PlaceTable,
    by_channel,
    define,
    scan_blocks,
)
from roboreel._formats.messages.rosbag1.contents import list_contents
from roboreel._formats.messages.rosbag1.outline import REMEDY, Chunk, Outline
from roboreel._formats.messages.rosbag1.records import Connection
from roboreel._storage.files import File
from roboreel._storage.records import Record


def scan(file: File) -> Record:
    outline = Outline(file)
    chunks, defined = outline.chunks, list(outline.connections)
    connections: dict[int, Connection] = {}
    with PlaceTable(file) as table:
        for own, found in scan_blocks(lambda n: _scan(file, n, chunks[n]), len(chunks)):
            defined += own
            table.add(found)
        for connection in sorted(defined):
            define(f"{file.path}: connection", connections, connection.number, connection)
        arrays = table.stored([chunk.block for chunk in chunks], connections)
    if table.count < outline.declared_count:
        raise DataError(
            f"{file.path}: its index counts {outline.declared_count:,} messages, but it holds"
            f" {table.count:,}. {REMEDY}",
            "damaged",
        )
    facts = {
        "connections": list(connections.values()),
        "cut_at": outline.cut_at,
        "declared_count": outline.declared_count,
    }
    return Record(facts, arrays)


def load(file: File, record: Record) -> FileIndex:
    facts, arrays = record
    channels = [
        ChunkedChannel.restored(
            file, number, topic, "ros1", Schema(kind, "ros1msg", definition.encode()), arrays
        )
        for number, topic, kind, definition in facts["connections"]
    ]
    return FileIndex(file, channels, facts["cut_at"], facts["declared_count"])


def _scan(file: File, number: int, chunk: Chunk) -> tuple[list[Connection], dict[int, Places]]:
    records = unpack(file, chunk.block, is_cut=chunk.is_cut)
    try:
        channels, times, offsets, sizes, connections = list_contents(records, chunk)
        limits.enforce("The number of a connection", channels.max(initial=0), limits.CHANNELS)
    except DataError as error:
        raise error.at(f"{file.path}, the chunk at byte {chunk.block.offset:,}") from error
    return connections, by_channel(file, number, records, channels, (times, times, offsets, sizes))
