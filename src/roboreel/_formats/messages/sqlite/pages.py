"""A database's pages, each from the log if that has it, and else from the file."""

from __future__ import annotations

import itertools
import struct
from dataclasses import dataclass

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.stack import gather
from roboreel._formats.messages.sqlite.wal import Log, LoggedFile, read_log
from roboreel._storage.files import File

MAGIC = b"SQLite format 3\0"
HEADER_SIZE = 100
"""Of the database. It precedes the first page's own header."""

_HEADER = struct.Struct(">16sH2xB3xII24xI32xI4x")
_PAGE_SIZES = {size: size for size in 2 ** np.arange(9, 16)} | {1: 65536}
_LARGEST_GAP = 1 << 15
_READS_AHEAD = 8


@dataclass(frozen=True, eq=False)
class Pages:
    """Pages are numbered from 1."""

    file: File
    size: int
    usable: int
    """A page's size without the bytes that extensions reserve."""
    count: int
    logged: Ints
    """The rising numbers of the pages that are in the log."""
    log_offsets: Ints

    def exist(self, numbers: Ints) -> Array:
        return np.asarray((numbers * self.size <= self.file.size) | np.isin(numbers, self.logged))

    def read(self, numbers: Ints) -> Array:
        """[numbers, size]"""
        if (outside := numbers[(numbers < 1) | (numbers > self.count)]).size:
            raise self.damaged(f"it refers to page {outside[0]:,}, but has {self.count:,}")
        offsets = (numbers.astype(np.int64) - 1) * self.size
        if not len(self.logged) or not isinstance(self.file, LoggedFile):
            return _read_ranges(self.file, offsets, self.size)
        places = self.logged.searchsorted(numbers).clip(max=len(self.logged) - 1)
        in_log, pages = (
            self.logged[places] == numbers,
            np.empty((len(numbers), self.size), np.uint8),
        )
        pages[in_log] = _read_ranges(self.file.log, self.log_offsets[places[in_log]], self.size)
        pages[~in_log] = _read_ranges(self.file, offsets[~in_log], self.size)
        return pages

    def page(self, number: int) -> bytes:
        if len(self.logged) or not 1 <= number <= self.count:
            return self.read(np.array([number])).tobytes()
        return self.file.read((number - 1) * self.size, self.size)

    def overflow(self, number: int, size: int) -> bytes:
        """The rest of a long row. Its chain of pages is mostly one run, which is read at once."""
        if size > self.file.size + self.size * len(self.logged):
            raise self.damaged(f"a row claims to hold {size:,} bytes")
        room = self.usable - 4
        left = guess = -(-size // room)
        pieces = []
        while left:
            stop = min(number + min(left, guess), self.file.size // self.size + 1, self.count + 1)
            numbers = np.arange(number, max(stop, number + 1))
            pages = self.read(numbers)
            nexts = pages[:, :4].view(">u4")[:, 0]
            run = int(np.append(nexts[:-1] == numbers[1:], False).argmin()) + 1
            pieces.append(pages[:run, 4 : self.usable].tobytes())
            number, left, guess = int(nexts[run - 1]), left - run, 2 * run
        if number:
            raise self.damaged(f"a row's last page leads on to page {number:,}")
        return b"".join(pieces)[:size]

    def damaged(self, fault: str) -> DataError:
        return DataError(
            f"{self.file.path} is damaged: {fault}. Copy it again, or keep what is left with"
            ' ".recover" in sqlite3.',
            "damaged",
        )


def open_pages(file: File) -> tuple[Pages, bool]:
    """The pages, and whether the file or its log is cut off."""
    file.require_content()
    head = file.read(0, min(file.size, HEADER_SIZE)).ljust(HEADER_SIZE, b"\0")
    magic, stated_size, reserved, changes, count, encoding, counted_at = _HEADER.unpack(head)
    if magic != MAGIC:
        raise DataError(
            f"{file.path} is not an SQLite file: it does not start with {MAGIC!r}.", "damaged"
        )
    size = int(_PAGE_SIZES.get(stated_size, 0))
    if size - reserved < 480 or encoding > 1:
        raise DataError(f"{file.path} has a damaged header, or is not in UTF-8.", "damaged")
    log = read_log(file.log, size) if isinstance(file, LoggedFile) else Log({}, 0, False)
    # A killed recorder may have written pages that its header does not count yet.
    count = log.page_count or max(count if changes == counted_at else 0, -(-file.size // size))
    logged, offsets = np.array(sorted(log.offsets.items()), np.int64).reshape(-1, 2).T
    whole = file.size // size
    is_cut = count > whole + ((logged > whole) & (logged <= count)).sum()
    return Pages(file, size, size - reserved, count, logged, offsets), bool(is_cut or log.is_cut)


def _read_ranges(file: File, offsets: Ints, size: int) -> Array:
    """[offsets, size], with one read for those that follow each other closely."""
    if not len(offsets):
        return np.empty((0, size), np.uint8)
    steps = offsets[1:] - offsets[:-1]
    if (steps == size).all():
        data = file.read(int(offsets[0]), len(offsets) * size)
        return np.frombuffer(data, np.uint8).reshape(-1, size)
    breaks = np.flatnonzero((steps < 0) | (steps > size + _LARGEST_GAP)) + 1
    runs = list(itertools.pairwise([0, *breaks.tolist(), len(offsets)]))
    pieces = []
    for number, (first, stop) in enumerate(runs):
        file.prefetch(int(offsets[runs[min(number + _READS_AHEAD, len(runs) - 1)][0]]), size)
        start = int(offsets[first])
        data = file.read(start, int(offsets[stop - 1]) + size - start)
        pieces.append(gather(np.frombuffer(data, np.uint8), offsets[first:stop] - start, size))
    return np.concatenate(pieces) if pieces[1:] else pieces[0]
