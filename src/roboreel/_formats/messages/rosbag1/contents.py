"""What one chunk holds: its messages, and any connections among them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.chunked import gaps_between
from roboreel._formats.messages.containers.stack import gather
from roboreel._formats.messages.rosbag1.outline import REMEDY, Chunk
from roboreel._formats.messages.rosbag1.records import (
    LENGTH,
    Connection,
    Header,
    Op,
    nanoseconds,
    parse_connection,
)

_USUAL_HEADER = 38
"""The size of a message's header that has op, conn and time, in any order."""
_HEAD = _USUAL_HEADER + 2 * LENGTH.size


class Contents(NamedTuple):
    """Of the messages in the chunk's order; offsets and sizes are of their data."""

    channels: Ints
    times: Ints
    offsets: Ints
    sizes: Ints
    connections: list[Connection]


class _Entries(NamedTuple):
    starts: Ints
    channels: Ints
    times: Array


def list_contents(records: Array, chunk: Chunk) -> Contents:
    """Only the bytes between the indexed messages are walked in Python, if the index is complete.

    A bag has no checksums, so an index that disagrees with the records is taken for damage.
    """
    entries = _entries(chunk)
    if len(entries.starts) and (contents := _as_indexed(records, entries)) is not None:
        return contents
    found, connections = list[tuple[int, ...]](), list[Connection]()
    end = _walk(records, 0, len(records), found, connections)
    if end != len(records) and not chunk.is_cut:
        raise DataError(f"the record at byte {end:,} of it is not whole. {REMEDY}", "damaged")
    indexed = zip(*(column.tolist() for column in entries), strict=True)
    if wrong := set(indexed) - {message[:3] for message in found}:
        raise DataError(
            f"its index disagrees with the record at byte {min(wrong)[0]:,} of it. {REMEDY}",
            "damaged",
        )
    _, channels, times, offsets, sizes = np.array(found, np.uint64).reshape(-1, 5).T
    return Contents(
        channels.astype(np.int64),
        nanoseconds(times),
        offsets.astype(np.int64),
        sizes.astype(np.int64),
        connections,
    )


def _entries(chunk: Chunk) -> _Entries:
    if not (indexed := chunk.take_entries()):
        return _Entries(*np.empty((3, 0), np.int64))
    channels, lists = zip(*indexed, strict=True)
    starts = np.concatenate([each["offset"] for each in lists], dtype=np.int64)
    times = np.concatenate([each["time"] for each in lists])
    order = np.argsort(starts, kind="stable")
    return _Entries(starts[order], np.repeat(channels, list(map(len, lists)))[order], times[order])


def _as_indexed(records: Array, entries: _Entries) -> Contents | None:
    if entries.starts[-1] > len(records) - _HEAD:
        return None
    if (sizes := _sizes(gather(records, entries.starts, _HEAD), entries)) is None:
        return None
    offsets = entries.starts + _HEAD
    missed, connections = list[tuple[int, ...]](), list[Connection]()
    for start, stop in gaps_between(entries.starts, offsets + sizes, len(records)):
        if start > stop or _walk(records, start, stop, missed, connections) != stop or missed:
            return None
    return Contents(entries.channels, nanoseconds(entries.times), offsets, sizes, connections)


def _sizes(heads: Array, entries: _Entries) -> Ints | None:
    """None unless the heads are the first one's, with each entry's connection and time in it."""
    if LENGTH.unpack_from(heads[0].data)[0] != _USUAL_HEADER:
        return None
    header = Header(heads[0, LENGTH.size : -LENGTH.size].tobytes())
    if header.op != Op.MESSAGE or header.ends.keys() != {b"op", b"conn", b"time"}:
        return None
    header.integer(b"conn", 4), header.integer(b"time", 8)
    places = header.ends[b"conn"], header.ends[b"time"] - 4, _HEAD - LENGTH.size
    layout = np.dtype(
        {"names": ["conn", "time", "size"], "formats": ["<u4", "<u8", "<u4"], "offsets": places}
    )
    expected = np.tile(heads[0], (len(heads), 1))
    fields, sizes = expected.view(layout)[:, 0], heads.view(layout)["size"][:, 0]
    fields["conn"], fields["time"], fields["size"] = entries.channels, entries.times, sizes
    return sizes.astype(np.int64) if expected.tobytes() == heads.tobytes() else None


def _walk(
    records: Array,
    at: int,
    stop: int,
    messages: list[tuple[int, ...]],
    connections: list[Connection],
) -> int:
    """Note the whole records from `at` to `stop`, and return where they end."""
    data = records.data
    while at + LENGTH.size <= stop and (header_size := LENGTH.unpack_from(data, at)[0]):
        start = at + header_size + 2 * LENGTH.size
        if start > stop or start + (size := LENGTH.unpack_from(data, start - 4)[0]) > stop:
            break
        header = Header(bytes(data[at + LENGTH.size : start - LENGTH.size]))
        if header.op == Op.MESSAGE:
            channel, time = header.integer(b"conn", 4), header.integer(b"time", 8)
            messages.append((at, channel, time, start, size))
        elif header.op == Op.CONNECTION:
            connections.append(parse_connection(header, bytes(data[start : start + size])))
        else:
            raise DataError(f"the record at byte {at:,} of it has the op {header.op}.", "damaged")
        at = start + size
    return at
