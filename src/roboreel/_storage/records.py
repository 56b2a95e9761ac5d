"""Small results in the cache folder, such as indexes and statistics, kept by what they describe.

A record is checksummed JSON followed by raw arrays. Nothing in it is ever evaluated, and a record
that cannot be read or written is only a miss.
"""

from __future__ import annotations

import contextlib
import json
import math
import mmap
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_digest

from roboreel._core.arrays import Array
from roboreel._storage import spill
from roboreel._storage.cache_home import cache_budget, cache_home, digest, is_digest
from roboreel._storage.durable import replacing

RECORDS = "records"
_PRUNE_EVERY = 64 << 20
_HEAD = b'{"of": ['
"""What follows the checksum and the length in every record."""


class Record(NamedTuple):
    """What `remembered` keeps in the cache folder.

    Attributes:
        facts: Plain values that JSON can hold.
        arrays: Numeric arrays by name.
    """

    facts: Any
    arrays: Mapping[str, Array]


def load_record(subject: str, version: str) -> Record | None:
    """The record for `subject`, if it was saved for this very `version` of it."""
    try:
        if (data := _verified(_path(subject))) is None:
            return None
        at = 16 + int.from_bytes(data[8:16], "little")
        head = json.loads(bytes(data[16:at]))
        if head["of"] != [subject, version]:
            return None
        arrays = {}
        for name, (dtype, shape) in head["arrays"].items():
            arrays[name] = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape)
            at += _padded(arrays[name].nbytes)
        return Record(head["facts"], arrays)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _verified(path: str) -> memoryview | None:
    """A large record is mapped, so that only the arrays that are used take memory."""
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size <= spill.HELD_BYTES:
            data = memoryview(file.read())
            return data if data[:8] == xxh3_64_digest(data[8:]) else None
        stated, checksum = file.read(8), xxh3_64()
        while piece := file.read(1 << 20):
            checksum.update(piece)
        if checksum.digest() != stated:
            return None
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def save_record(subject: str, version: str, record: Record) -> None:
    """Replaces the record of any other version of `subject`."""
    shapes = {name: (array.dtype.str, array.shape) for name, array in record.arrays.items()}
    head = json.dumps({"of": [subject, version], "facts": record.facts, "arrays": shapes}).encode()
    head = head.ljust(_padded(len(head)))
    checksum = xxh3_64()
    with contextlib.suppress(OSError), replacing(Path(_path(subject)), sync=False) as staged:
        with staged.open("wb") as file:
            file.seek(8)
            for piece in _pieces(head, record.arrays):
                checksum.update(piece)
                file.write(piece)
            size = file.tell()
            file.seek(0)
            file.write(checksum.digest())
        _pruner.note(size)


def _pieces(head: bytes, arrays: Mapping[str, Array]) -> Iterator[Any]:
    yield len(head).to_bytes(8, "little") + head
    for array in arrays.values():
        yield array.ravel().view(np.uint8)
        yield bytes(_padded(array.nbytes) - array.nbytes)
        spill.release(array)


class _Pruner:
    """Holds all records to an eighth of the cache's budget, by deleting the oldest now and then."""

    def __init__(self) -> None:
        self._allowance = int.from_bytes(os.urandom(8), "little") % _PRUNE_EVERY
        """Random at first, so that many short runs prune as often as one long one."""

    def note(self, written: int) -> None:
        self._allowance -= written
        if self._allowance > 0:
            return
        self._allowance = _PRUNE_EVERY
        files = sorted((e.stat().st_mtime, e.stat().st_size, e.path) for e in _files())
        used = sum(size for _, size, _ in files)
        room = records_room(used)
        self._allowance = max(_PRUNE_EVERY, room // 10)
        for _, size, path in files:
            if used > room and _is_record(path):
                used -= size
                os.unlink(path)


_pruner = _Pruner()


def records_room(used: int = 0) -> int:
    """The bytes that all records may take, given that they take `used` now."""
    return max(_PRUNE_EVERY, cache_budget(cache_home(), used) // 8)


def clear_records() -> None:
    """Delete every record, and nothing else that may lie among them."""
    for file in _files():
        with contextlib.suppress(FileNotFoundError):
            if _is_record(file.path):
                os.unlink(file.path)


def _files() -> list[os.DirEntry[str]]:
    """Those that are named like a record, or like one that was never finished."""
    with contextlib.suppress(FileNotFoundError), os.scandir(cache_home() / RECORDS) as files:
        return [
            file
            for file in files
            if is_digest(file.name.removeprefix(".").removesuffix(".part"))
            and file.is_file(follow_symlinks=False)
        ]
    return []


def _is_record(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(16 + len(_HEAD)).endswith(_HEAD)


def remembered(subject: str, version: str, make: Callable[[], Record]) -> Record:
    """A record from the cache folder; or else a new one, which is then kept there.

    Args:
        subject: What it is about, such as "index of" and a file's path.
        version: Changes whenever the record may have, through the file or the code that reads it.
        make: Gives the record.
    """
    if (record := load_record(subject, version)) is None:
        save_record(subject, version, record := make())
    return record


def _path(subject: str) -> str:
    return f"{cache_home()}/{RECORDS}/{digest(subject)}"


def _padded(size: int) -> int:
    return -(-size // 8) * 8
