"""A table is a tree of pages, whose leaves hold its rows in the order of their ids."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from roboreel._core import limits
from roboreel._core.arrays import Array, Ints, starts_of
from roboreel._formats.messages.containers.stack import gather
from roboreel._formats.messages.sqlite.pages import HEADER_SIZE, Pages

_INTERIOR, _LEAF = 5, 13
_INTEGER_SIZES = np.array([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0])
"""By serial type. From 12 on, even types are blobs and odd ones text."""
_FLOAT, _ZERO, _ONE, _BLOB = 7, 8, 9, 12
_PADDING = np.zeros(64, np.uint8)


class Rows(NamedTuple):
    """The rows of some leaves, as far as they lie in those."""

    data: Array
    """The leaves end to end, then zeros, so that a row can be read before it is checked."""
    ids: Ints
    starts: Ints
    sizes: Ints
    local_sizes: Ints
    """Of what is in the leaf. The number of the page with the rest follows it."""


def leaves_of(pages: Pages, root: int) -> Ints:
    """In a file that is cut off, those before the first that is lost."""
    level = np.array([root])
    for _ in range(limits.NESTING):
        level = level[: np.append(pages.exist(level) | (level > pages.count), False).argmin()]
        if not len(level) or pages.page(int(level[0]))[HEADER_SIZE * (level[0] == 1)] == _LEAF:
            return level
        data, heads, counts, cells = _cells(pages, level, _INTERIOR)
        children = big_endian(data, cells, 4)
        level = np.insert(children, np.cumsum(counts), big_endian(data, heads + 8, 4))
        if len(np.unique(level)) < len(level):
            break
    raise pages.damaged(f"the pages below page {root:,} are not a tree")


def rows_of(pages: Pages, leaves: Ints) -> Rows:
    data, _, _, cells = _cells(pages, leaves, _LEAF)
    sizes, at = varints(data, cells)
    ids, starts = varints(data, at)
    if (ids[1:] <= ids[:-1]).any():
        raise pages.damaged(f"its rows are out of order, from page {leaves[0]:,} on")
    most, least = pages.usable - 35, (pages.usable - 12) * 32 // 255 - 23
    local_sizes = ends = sizes
    if (is_long := sizes > most).any():
        filling = least + (sizes - least) % (pages.usable - 4)
        local_sizes = np.where(is_long, np.where(filling <= most, filling, least), sizes)
        ends = local_sizes + 4 * is_long
    if ((sizes < 2) | ((cells & (pages.size - 1)) + (starts - cells) + ends > pages.usable)).any():
        raise pages.damaged(f"a row does not fit its page, from page {leaves[0]:,} on")
    limits.enforce(
        f"The size of a row of {pages.file.path}", sizes.max(initial=0), limits.BLOCK_BYTES
    )
    return Rows(data, ids, starts, sizes, local_sizes)


def read_table(pages: Pages, root: int) -> Iterator[list[int | str | None]]:
    """A small table's rows: the id, and then the columns. Only integers and text are given."""
    for leaf in leaves_of(pages, root):
        data, *columns = rows_of(pages, np.array([leaf]))
        for row, start, size, local in zip(*(each.tolist() for each in columns), strict=True):
            record = whole(pages, data.data, start, local, size)
            yield [
                row,
                *_values(pages, np.concatenate([np.frombuffer(record, np.uint8), _PADDING])),
            ]


def whole(pages: Pages, leaf: bytes | memoryview, start: int, local_size: int, size: int) -> bytes:
    """The last `size` bytes of a row, of which `local_size` are in its leaf."""
    local = bytes(leaf[start : (end := start + local_size)])
    if local_size == size:
        return local
    return local + pages.overflow(int.from_bytes(leaf[end : end + 4], "big"), size - local_size)


def varints(data: Array, at: Ints) -> tuple[Ints, Ints]:
    """The numbers that start at these places, and where they end."""
    byte = data[at]
    values, at = (byte & 0x7F).astype(np.int64), at + 1
    for place in range(1, 9):
        if not (goes_on := byte > 0x7F).any():
            break
        byte = data[at] * goes_on
        bits = 8 if place == 8 else 7
        values = np.where(goes_on, values << bits | (byte & (1 << bits) - 1), values)
        at += goes_on
    return values, at


def value_sizes(kinds: Ints) -> Ints:
    return np.where(kinds >= _BLOB, (kinds - _BLOB) >> 1, _INTEGER_SIZES.take(kinds, mode="clip"))


def are_integers(kinds: Ints) -> Array:
    return np.asarray((kinds > 0) & (kinds <= _ONE) & (kinds != _FLOAT))


def integers(data: Array, at: Ints, kinds: Ints) -> Ints:
    shifts = 64 - 8 * _INTEGER_SIZES[kinds]
    return np.where(kinds >= _ZERO, kinds - _ZERO, big_endian(data, at, 8) >> (shifts & 63))


def _values(pages: Pages, record: Array) -> Iterator[int | str | None]:
    size = len(record) - len(_PADDING)
    (end,), at = varints(record, np.array([0]))
    body = int(end)
    if not 0 < end <= min(size, limits.TABLE_COLUMNS):
        raise pages.damaged(f"a row of {size:,} bytes has a header of {end:,}")
    while at[0] < end:
        kinds, at = varints(record, at)
        start, body = body, body + int(value_sizes(kinds)[0])
        if body > size:
            raise pages.damaged(f"a row of {size:,} bytes claims to hold {body:,}")
        if are_integers(kinds)[0]:
            yield int(integers(record, np.array([start]), kinds)[0])
        else:
            yield (
                record[start:body].tobytes().decode(errors="replace") if kinds[0] >= _BLOB else None
            )


def _cells(pages: Pages, numbers: Ints, kind: int) -> tuple[Array, Ints, Ints, Ints]:
    """The pages' bytes, and in them each page's header, its number of cells, and every cell."""
    data = np.concatenate([pages.read(numbers).ravel(), _PADDING])
    bases = np.arange(len(numbers)) * pages.size
    heads = bases + HEADER_SIZE * (numbers == 1)
    counts, pointers = big_endian(data, heads + 3, 2), heads + (8 if kind == _LEAF else 12)
    is_wrong = (data[heads] != kind) | (pointers + 2 * counts > bases + pages.usable)
    if not is_wrong.any():
        owners = np.repeat(np.arange(len(numbers)), counts)
        places = (pointers - 2 * starts_of(counts)[:-1])[owners] + 2 * np.arange(len(owners))
        cells = bases[owners] + big_endian(data, places, 2)
        is_outside = (cells < (pointers + 2 * counts)[owners]) | (
            cells >= bases[owners] + pages.usable
        )
        is_wrong[owners[is_outside]] = True
    if is_wrong.any():
        raise pages.damaged(f"page {numbers[is_wrong.argmax()]:,} is not the page of a table")
    return data, heads, counts, cells


def big_endian(data: Array, at: Ints, size: int) -> Ints:
    return gather(data, at, size).view(f">u{size}")[:, 0].astype(np.int64)
