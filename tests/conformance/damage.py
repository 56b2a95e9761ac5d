"""Accidents that happen to stored data: a part is dropped, swapped, repeated or zeroed.

A unit, such as `file` or `row`, does one of these to a part of its kind that it picks at random.
"""

import contextlib
import json
import sqlite3
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import av
import pyarrow as pa
import pyarrow.parquet as pq
from mcap.reader import make_reader
from rosbags import rosbag1

from tests.fixtures.bags import write_bag
from tests.fixtures.lerobot import write_lines
from tests.fixtures.mcap import Entry, Kind, write_mcap

ACCIDENTS = ("drop", "swap", "repeat", "zero")


class Damage(NamedTuple):
    description: str
    may_change_pixels: bool = False
    """Nothing covers an MP4 file's packets, or says whose video it is."""


Unit = Callable[[Path, str, Random], Damage]


def file(root, accident, random):
    """A repeated file takes another's place, as after a copy with a wrong name."""
    path = random.choice(_files(root))
    others = [each for each in _files(root) if each != path]
    other = random.choice([each for each in others if each.suffix == path.suffix] or others)
    is_shared_video = other.suffix == ".mp4" and "episode" not in other.name
    is_alike = is_shared_video and path.suffix == ".mp4" and _frames(path) == _frames(other)
    if accident == "drop":
        path.unlink()
    elif accident == "swap":
        path.rename(aside := root / "aside")
        other.rename(path)
        aside.rename(other)
    elif accident == "repeat":
        other.write_bytes(path.read_bytes())
    else:
        path.write_bytes(bytes(random.choice([0, path.stat().st_size])))
    return Damage(f"{path} (the other: {other})", accident == "repeat" and is_alike)


def block(root, accident, random):
    path, size = random.choice(_files(root)), random.choice([16, 64, 512])
    data = path.read_bytes()
    size = min(size, len(data) // 2)
    blocks = [data[start : start + size] for start in range(0, len(data), size)]
    places = _befall(blocks, accident, random, lambda block: bytes(len(block)))
    path.write_bytes(b"".join(blocks))
    packets = range(data.find(b"mdat") // size, data.find(b"moov") // size + 1)
    in_packets = path.suffix == ".mp4" and any(place in packets for place in places)
    return Damage(f"blocks {places} of {size} bytes in {path}", in_packets)


def row(root, accident, random):
    """Of a Parquet file or of JSON lines, be it data or metadata. Checksums are made anew."""
    path = random.choice([each for each in _files(root) if each.suffix in (".parquet", ".jsonl")])
    table = pq.read_table(path) if path.suffix == ".parquet" else None
    lines = path.read_text().splitlines() if table is None else ()
    rows = list(map(json.loads, lines)) if table is None else table.to_pylist()
    # The very first row has zeros for its numbers anyway, so nothing would tell.
    places = _befall(rows, accident, random, _zeroed, first=int(accident == "zero"))
    if table is None:
        write_lines(path, rows)
    else:
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path, write_page_checksum=True)
    return Damage(f"rows {places} of {path}")


def message(root, accident, random):
    """Swapped messages keep their stamps. Checksums are made anew."""
    path = random.choice(_files(root))
    with path.open("rb") as stream:
        reader = make_reader(stream)
        entries = [
            Entry(
                channel.topic,
                Kind(schema.name, schema.encoding, schema.data, channel.message_encoding),
                each.log_time,
                each.data,
                each.publish_time,
            )
            for schema, channel, each in reader.iter_messages(log_time_order=False)
        ]
        attachments = [(a.name, a.media_type, a.data) for a in reader.iter_attachments()]
        metadata = {record.name: record.metadata for record in reader.iter_metadata()}
    topics = [entry.topic for entry in entries]
    places = _befall(entries, accident, random, lambda e: e._replace(data=bytes(len(e.data))))
    write_mcap(path, entries, attachments, metadata, in_time_order=False, chunk_size=2000)
    return Damage(f"messages {[(place, topics[place]) for place in places]} of {path}")


def ros1_message(root, accident, random):
    path = random.choice(_files(root))
    with rosbag1.Reader(path) as reader:
        entries = [
            Entry(c.topic, Kind(c.msgtype, "ros1msg", c.msgdef.data.encode(), "ros1"), time, data)
            for c, time, data in reader.messages()
        ]
    places = _befall(entries, accident, random, lambda e: e._replace(data=bytes(len(e.data))))
    path.unlink()
    write_bag(path, entries, "bz2", 2000, in_time_order=False)
    return Damage(f"messages {places} of {path}")


def sqlite_message(root, accident, random):
    path = random.choice([each for each in _files(root) if each.suffix == ".db3"])
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        rows = connection.execute("SELECT topic_id, timestamp, data FROM messages").fetchall()
        places = _befall(rows, accident, random, lambda row: (*row[:2], bytes(len(row[2]))))
        connection.execute("DELETE FROM messages")
        connection.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
    return Damage(f"messages {places} of {path}")


def tfrecord(root, accident, random):
    """A record's head, payload or checksum. Whole records in another order are a sound file."""
    path = random.choice([each for each in _files(root) if ".tfrecord" in each.name])
    data, parts = path.read_bytes(), []
    while data:
        end = 12 + int.from_bytes(data[:8], "little")
        parts, data = [*parts, data[:12], data[12:end], data[end : end + 4]], data[end + 4 :]
    places = _befall(parts, accident, random, lambda part: bytes(len(part)))
    path.write_bytes(b"".join(parts))
    return Damage(f"parts {places} of {path}")


def _befall(parts, accident, random, zeroed, first=0):
    """Change the list, and return the places that were hit."""
    one = random.randrange(min(first, len(parts) - 1), len(parts))
    others = [place for place in range(len(parts)) if place != one and accident == "swap"]
    other = random.choice(others or [one])
    if accident == "drop":
        del parts[one]
    elif accident == "swap":
        parts[one], parts[other] = parts[other], parts[one]
    elif accident == "repeat":
        parts.insert(one, parts[one])
    else:
        parts[one] = zeroed(parts[one])
    return sorted({one, other})


def _zeroed(value):
    if isinstance(value, dict):
        return {key: _zeroed(each) for key, each in value.items()}
    return [_zeroed(each) for each in value] if isinstance(value, list) else type(value)()


def _frames(video):
    with av.open(str(video)) as container:
        return container.streams.video[0].frames


def _files(root):
    return sorted(path for path in root.rglob("*") if path.is_file())
