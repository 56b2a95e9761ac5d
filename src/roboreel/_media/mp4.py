"""The packet index of a plain MP4 file, from its sample tables alone.

Written by hand because PyAV gives presentation times only by reading every packet, which for a
shuffled dataset means all its video before the first batch. Whatever is unusual (fragments, edits
that hide frames, other codecs, damage) is left to PyAV.
"""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np

from roboreel._core import limits
from roboreel._core.arrays import Ints, starts_of
from roboreel._media.packets import Codec, PacketIndex, quarter_turns

_CODECS = {
    b"avc1": ("h264", b"avcC"),
    b"hvc1": ("hevc", b"hvcC"),
    b"hev1": ("hevc", b"hvcC"),
    b"av01": ("av1", b"av1C"),
}
_Boxes = dict[bytes, bytes]
_Read = Callable[[int, int], bytes]


class _UnusualError(Exception):
    pass


def index_mp4(read: _Read, size: int) -> PacketIndex | None:
    """The index of the first video track, or None if the file is not a plain MP4."""
    try:
        for kind, start, end in _boxes(read, size):
            if kind == b"moov" and end - start <= limits.METADATA_BYTES:
                return _index_movie(read(start, end - start), size)
    except (_UnusualError, KeyError, IndexError, ValueError, ZeroDivisionError, struct.error):
        return None
    return None


def _boxes(read: _Read, size: int) -> Iterator[tuple[bytes, int, int]]:
    at = 0
    while at + 8 <= size:
        head = read(at, min(16, size - at))
        (length, kind), header = struct.unpack_from(">I4s", head), 8
        if length == 1:
            (length,), header = struct.unpack_from(">Q", head, 8), 16
        if not header <= length <= size - at:
            raise _UnusualError
        yield kind, at + header, at + length
        at += length


def _children(box: bytes) -> list[tuple[bytes, bytes]]:
    found = _boxes(lambda at, size: box[at : at + size], len(box))
    return [(kind, box[start:end]) for kind, start, end in found]


def _index_movie(movie: bytes, size: int) -> PacketIndex:
    children = _children(movie)
    if b"mvex" in dict(children):
        raise _UnusualError
    for track in (dict(_children(box)) for kind, box in children if kind == b"trak"):
        media = dict(_children(track[b"mdia"]))
        if media[b"hdlr"][8:12] == b"vide":
            tables = dict(_children(dict(_children(media[b"minf"]))[b"stbl"]))
            index = _index_track(tables, Fraction(1, _timescale(media[b"mdhd"])), size)
            header = dict(children)[b"mvhd"]
            codec = dataclasses.replace(index.codec, turns=_turns(track[b"tkhd"], header))
            start = _start_seconds(track.get(b"edts"), _timescale(header), index)
            return dataclasses.replace(index, codec=codec, start_seconds=start)
    raise _UnusualError


def _index_track(tables: _Boxes, time_base: Fraction, size: int) -> PacketIndex:
    uniform, count = struct.unpack_from(">II", tables[b"stsz"], 4)
    if not 0 < count <= min(size, limits.EPISODE_STEPS):
        raise _UnusualError
    sizes = np.full(count, uniform) if uniform else _table(tables[b"stsz"][4:], 1)[:, 0]
    pts = starts_of(_expand(tables[b"stts"], count))[:-1]
    if b"ctts" in tables:
        pts += _expand(tables[b"ctts"], count)
    is_key = np.full(count, b"stss" not in tables)
    if b"stss" in tables:
        is_key[_table(tables[b"stss"], 1)[:, 0] - 1] = True
    if not sizes.all() or not is_key[0]:
        raise _UnusualError
    codec, is_shown = _codec(tables[b"stsd"]), np.ones(count, bool)
    return PacketIndex(codec, time_base, _offsets(tables, sizes), sizes, pts, is_key, is_shown)


def _offsets(tables: _Boxes, sizes: Ints) -> Ints:
    wide = b"co64" in tables
    chunks = _table(tables[b"co64" if wide else b"stco"], 1, ">u8" if wide else ">u4")[:, 0]
    runs = _table(tables[b"stsc"], 3)
    run_lengths = np.diff(np.append(runs[:, 0] - 1, len(chunks)))
    if runs[0, 0] != 1 or (run_lengths < 0).any():
        raise _UnusualError
    per_chunk = np.repeat(runs[:, 1], run_lengths)
    if per_chunk.sum() != len(sizes):
        raise _UnusualError
    before = starts_of(sizes)
    offsets: Ints = np.repeat(chunks - before[starts_of(per_chunk)[:-1]], per_chunk) + before[:-1]
    return offsets


def _codec(descriptions: bytes) -> Codec:
    ((kind, entry),) = _children(descriptions[8:])
    name, config = _CODECS[kind]
    width, height = struct.unpack_from(">HH", entry, 24)
    extras = dict(_children(entry[78:]))
    colour = extras.get(b"colr", b"")
    if colour[:4] not in (b"nclx", b"nclc"):
        return Codec(name, extras[config], height, width)
    (matrix,) = struct.unpack_from(">H", colour, 8)
    return Codec(name, extras[config], height, width, matrix, colour[10:11] >= b"\x80")


def _turns(track_header: bytes, movie_header: bytes) -> int:
    """From the display matrices, which lie at a fixed distance from the end of both headers."""
    track, movie = (
        np.frombuffer(matrix, ">i4").reshape(3, 3)[:2, :2].astype(float)
        for matrix in (track_header[-44:-8], movie_header[-64:-28])
    )
    (a, b), (c, d) = (track @ movie).tolist()
    return quarter_turns(-math.degrees(math.atan2(b / math.hypot(b, d), a / math.hypot(a, c))))


def _start_seconds(edits: bytes | None, movie_scale: int, index: PacketIndex) -> float:
    """When the first frame is shown. Edits that hide frames are unusual."""
    first, last = int(index.pts.min()), int(index.pts.max())
    if edits is None:
        return float(first * index.time_base)
    listed = dict(_children(edits))[b"elst"]
    rows = list(struct.iter_unpack(">Qqi" if listed[0] else ">Iii", listed[8:]))
    ((duration, start, rate),) = (row for row in rows if row[1] != -1)
    end = start + Fraction(duration, movie_scale) / index.time_base
    if rate != 1 << 16 or first < start or last + 1 > end:
        raise _UnusualError
    pause = Fraction(rows[0][0] if rows[0][1] == -1 else 0, movie_scale)
    return float(pause + (first - start) * index.time_base)


def _timescale(header: bytes) -> int:
    return int(struct.unpack_from(">I", header, 20 if header[0] else 12)[0])


def _table(box: bytes, width: int, dtype: str = ">u4") -> Ints:
    (rows,) = struct.unpack_from(">I", box, 4)
    return np.frombuffer(box, dtype, rows * width, 8).astype(np.int64).reshape(rows, width)


def _expand(box: bytes, count: int) -> Ints:
    """A table of (repeats, value), written out."""
    repeats, values = _table(box, 2, ">i4").T
    if repeats.sum() != count or (repeats < 0).any():
        raise _UnusualError
    return np.repeat(values, repeats)
