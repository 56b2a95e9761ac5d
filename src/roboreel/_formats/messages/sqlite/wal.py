"""The write-ahead log: newer versions of pages, which a killed recorder leaves beside its file."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._storage.files import File

SUFFIX = "-wal"
_HEADER = struct.Struct(">8I")
_FRAME_HEADER = 24
_ORDERS = {0x377F0682: "<u4", 0x377F0683: ">u4"}
_BYTES_AT_ONCE = 4 << 20


@dataclass(frozen=True)
class LoggedFile(File):
    """A database with its log. A change to either is a change to this."""

    database: File
    log: File

    @staticmethod
    def of(database: File, log: File) -> LoggedFile:
        version = f"{log.version}+{database.version}"
        return LoggedFile(
            database.path, database.size, version, database, log, inode=database.inode
        )

    def fetch(self, offset: int, size: int) -> bytes:
        return self.database.fetch(offset, size)

    def prefetch(self, offset: int, size: int) -> None:
        self.database.prefetch(offset, size)

    def require_unchanged(self) -> None:
        self.database.require_unchanged()
        self.log.require_unchanged()


class Log(NamedTuple):
    offsets: dict[int, int]
    """Where the last committed version of each page lies."""
    page_count: int
    """Of the database after the last commit, or 0."""
    is_cut: bool
    """Whether frames follow that commit."""


def read_log(file: File, page_size: int) -> Log:
    """As in SQLite, the log ends before the first frame with another salt or a wrong checksum."""
    head = file.read(0, min(file.size, _HEADER.size)).ljust(_HEADER.size, b"\0")
    magic, _, stated_size, _, *salt, first, second = _HEADER.unpack(head)
    order = _ORDERS.get(magic)
    if (
        order is None
        or stated_size != page_size
        or _sums(np.frombuffer(head, order, 6)[None], [[0, 0]]).tolist() != [[first, second]]
    ):
        raise DataError(
            f"{file.path} is not the log of this database. Copy it again, or delete it and lose"
            " the last messages.",
            "damaged",
        )
    frame_size, heads, last = _FRAME_HEADER + page_size, list[list[int]](), [first, second]
    count, step = (file.size - _HEADER.size) // frame_size, _BYTES_AT_ONCE // frame_size
    is_torn = (file.size - _HEADER.size) % frame_size > 0
    for start in range(0, count, step):
        data = file.read(_HEADER.size + start * frame_size, min(step, count - start) * frame_size)
        words = np.frombuffer(data, order).reshape(-1, frame_size // 4)
        fields = words.view(">u4")[:, :6]
        sums = _sums(np.delete(words, [2, 3, 4, 5], axis=1), [last, *fields[:-1, 4:].tolist()])
        is_current = (fields[:, 2:4] == salt).all(axis=1)
        valid = int(np.append(is_current & (sums == fields[:, 4:]).all(axis=1), False).argmin())
        heads += fields[:valid, :2].tolist()
        last = fields[-1, 4:].tolist()
        if valid < len(fields):
            is_torn = bool(is_current[valid:].any())
            break
    commits = max((n + 1 for n, (_, page_count) in enumerate(heads) if page_count), default=0)
    first_page = _HEADER.size + _FRAME_HEADER
    offsets = {page: first_page + n * frame_size for n, (page, _) in enumerate(heads[:commits])}
    return Log(offsets, heads[commits - 1][1] if commits else 0, is_torn or commits < len(heads))


def _sums(words: Array, seeds: list[list[int]]) -> Array:
    """Each row's checksum. Its two sums feed each other, so the weights are Fibonacci's."""
    fibonacci, count = [0, 1], words.shape[1]
    for _ in range(count):
        fibonacci.append(sum(fibonacci[-2:]) & 0xFFFFFFFF)
    weights = np.array(fibonacci[::-1], np.uint32)
    first, second = np.array(seeds, np.uint32).T
    terms = words.astype(np.uint32)
    terms[:, 0] += first + second
    terms[:, 1] += second
    return np.stack([terms @ weights[2:], terms @ weights[1:-1]], axis=1)
