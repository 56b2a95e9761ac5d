"""An SQLite bag's index: its topics, their definitions, and every message's time and place."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from roboreel._core.arrays import Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import FileIndex, Schema
from roboreel._formats.messages.containers.ragged import Ragged
from roboreel._formats.messages.containers.stack import Stack, gather
from roboreel._formats.messages.encodings.ros_interfaces import interface_of
from roboreel._formats.messages.sqlite import tables
from roboreel._formats.messages.sqlite.pages import Pages, open_pages
from roboreel._storage.files import File
from roboreel._storage.records import Record
from roboreel._storage.spill import Spill

_CHUNK_BYTES = 2 << 20
_TABLES = {
    "topics": ["id", "name", "type", "serialization_format"],
    "messages": ["id", "topic_id", "timestamp", "data"],
    "message_definitions": ["id", "topic_type", "encoding", "encoded_message_definition"],
}
"""The first columns of each, which every version of rosbag2 has kept."""
_COLUMNS = {
    "log_times": "i8",
    "positions": "i8",
    "chunks": "i4",
    "sizes": "i4",
    "leaves": "u4",
    "offsets": "u2",
    "local_sizes": "u2",
}


@dataclass(eq=False)
class SqliteChannel:
    """A chunk is a run of the table's leaves, and a position is a row's id."""

    file: File
    topic: str
    encoding: str
    schema: Schema | None
    pages: Pages
    publish_times: Ints
    log_times: Ints
    positions: Ints
    chunks: Ints
    sizes: Ints
    leaves: Ints
    offsets: Ints
    local_sizes: Ints

    @property
    def compressed_chunks(self) -> Ints:
        return np.full(len(self.sizes), -1)

    def payload(self, message: int) -> bytes:
        leaf, start = self.pages.page(int(self.leaves[message])), int(self.offsets[message])
        local_size, size = int(self.local_sizes[message]), int(self.sizes[message])
        return tables.whole(self.pages, leaf, start, local_size, size)

    def ragged(self, messages: Ints) -> Ragged:
        return Ragged.of([self.payload(message) for message in messages.tolist()])

    def stack(self, messages: Ints) -> Stack:
        size = int(self.sizes[messages[0]])
        if (self.local_sizes[messages] != size).any():
            data = b"".join(map(self.payload, messages.tolist()))
            return Stack(np.frombuffer(data, np.uint8).reshape(-1, size))
        leaves = self.leaves[messages]
        is_new = np.append(True, leaves[1:] != leaves[:-1])
        offsets = (np.cumsum(is_new) - 1) * self.pages.size + self.offsets[messages]
        return Stack(gather(self.pages.read(leaves[is_new]).ravel(), offsets, size))


def scan(file: File) -> Record:
    pages, is_cut = open_pages(file)
    if not (roots := _roots(pages)):  # The recorder was killed before it made the tables.
        topics, arrays, is_cut = [], {}, True
    else:
        topics = _topics(pages, roots)
        with Spill(f"The index of {file.path}") as spill:
            _add_messages(spill, pages, roots["messages"], [topic[0] for topic in topics], is_cut)
            arrays = spill.arrays()
    facts = {
        "pages": (pages.size, pages.usable, pages.count),
        "topics": topics,
        "cut_at": file.size if is_cut else None,
    }
    return Record(facts, arrays | {"logged": pages.logged, "log offsets": pages.log_offsets})


def load(file: File, record: Record) -> FileIndex:
    facts, arrays = record
    size, usable, count = facts["pages"]
    pages = Pages(file, size, usable, count, arrays["logged"], arrays["log offsets"])
    channels = []
    for number, topic, kind, encoding, schema_encoding, definition in facts["topics"]:
        columns = [arrays[f"{number} {name}"] for name in _COLUMNS]
        schema = Schema(kind, schema_encoding, definition.encode())
        channels.append(SqliteChannel(file, topic, encoding, schema, pages, columns[0], *columns))
    return FileIndex(file, channels, facts["cut_at"])


def _roots(pages: Pages) -> dict[str, int]:
    listed, roots = [row for row in tables.read_table(pages, 1) if len(row) == 6], {}
    for _, kind, name, _, root, sql in listed:
        if kind == "table" and name in _TABLES and isinstance(root, int):
            columns = re.findall(r"""[(,]\s*["'`\[]?(\w+)""", str(sql).lower())
            if columns[:4] == _TABLES[name]:
                roots[name] = root
    if listed and (missing := {"topics", "messages"} - roots.keys()):
        raise DataError(
            f"{pages.file.path} is not a ROS 2 bag: it has no table {min(missing)} with the columns"
            f" {', '.join(_TABLES[min(missing)])}.",
            "damaged",
        )
    return roots


def _topics(pages: Pages, roots: dict[str, int]) -> list[list[Any]]:
    """Each one's id, name, type and encoding, and the encoding and text of its definition."""

    def rows(table: str) -> list[list[Any]]:
        found = tables.read_table(pages, roots[table]) if table in roots else ()
        kept = [[row[0], *row[2:5]] for row in found]
        if any([*map(type, row)] != [int, str, str, str] for row in kept):
            raise pages.damaged(f"a row of {table} lacks one of {', '.join(_TABLES[table])}")
        return kept

    definitions = {kind: rest for _, kind, *rest in rows("message_definitions")}

    def definition(kind: str) -> list[str]:
        """rosbag2 lists that of a service's events under the service's own name."""
        listed = kind if kind in definitions or "/msg/" in kind else interface_of(kind)
        return definitions.get(listed, ["", ""])

    return [[*topic, *definition(topic[2])] for topic in rows("topics")]


def _add_messages(spill: Spill, pages: Pages, root: int, topics: list[int], is_cut: bool) -> None:
    leaves, step = tables.leaves_of(pages, root), _CHUNK_BYTES // pages.size
    for topic in topics:
        for name, dtype in _COLUMNS.items():
            spill.append(f"{topic} {name}", np.empty(0, dtype))
    last = np.empty(0, np.int64)
    for chunk, first in enumerate(range(0, len(leaves), step)):
        own = leaves[first : first + step]
        rows = tables.rows_of(pages, own)
        if len(rows.ids) and (last >= rows.ids[0]).any():
            raise pages.damaged(f"its rows are out of order at page {own[0]:,}")
        last = rows.ids[-1:]
        owners, columns = _columns(pages, rows, own, chunk)
        kept = _count_whole(pages, rows) if is_cut else len(owners)
        for topic in np.unique(owners[:kept]).tolist():
            if topic not in topics:
                raise pages.damaged(f"it has messages on topic {topic}, which it never defines")
            chosen = np.flatnonzero(owners[:kept] == topic)
            for (name, dtype), column in zip(_COLUMNS.items(), columns, strict=True):
                spill.append(f"{topic} {name}", column[chosen].astype(dtype))
        if kept < len(owners):
            break


def _columns(pages: Pages, rows: tables.Rows, leaves: Ints, chunk: int) -> tuple[Ints, list[Ints]]:
    """Each row's topic, and its `_COLUMNS`."""
    header_sizes, at = tables.varints(rows.data, rows.starts)
    topic_kinds, at = tables.varints(rows.data, at + 1)  # The id is in the row as a NULL.
    time_kinds, at = tables.varints(rows.data, at)
    data_kinds, at = tables.varints(rows.data, at)
    topics_at = rows.starts + header_sizes
    times_at = topics_at + tables.value_sizes(topic_kinds)
    data_at = times_at + tables.value_sizes(time_kinds)
    sizes, before = tables.value_sizes(data_kinds), data_at - rows.starts
    is_sound = tables.are_integers(topic_kinds) & tables.are_integers(time_kinds)
    is_sound &= (at == topics_at) & (before + sizes == rows.sizes) & (before <= rows.local_sizes)
    if not is_sound.all():
        row = rows.ids[is_sound.argmin()]
        raise pages.damaged(f"message {row:,} is not a topic's id, a timestamp and data")
    places = rows.starts // pages.size
    return tables.integers(rows.data, topics_at, topic_kinds), [
        tables.integers(rows.data, times_at, time_kinds),
        rows.ids,
        np.full(len(sizes), chunk),
        sizes,
        leaves[places],
        data_at - places * pages.size,
        rows.local_sizes - before,
    ]


def _count_whole(pages: Pages, rows: tables.Rows) -> int:
    """Of a cut-off file, how many rows come before the first whose last page is lost."""
    long = np.flatnonzero(rows.local_sizes < rows.sizes)
    firsts = tables.big_endian(rows.data, (rows.starts + rows.local_sizes)[long], 4)
    lasts = firsts + ((rows.sizes - rows.local_sizes)[long] - 1) // (pages.usable - 4)
    return int(long[~pages.exist(lasts)].min(initial=len(rows.ids)))
