"""Where the values of a `tf.train.Example` lie. protobuf would copy them, and tell no offsets.

The message has four levels and is walked without recursion. Nothing is allocated by a size that
it declares.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roboreel.formats import DataError

Span = tuple[int, int]
"""A start and a stop, in bytes."""

BYTES, FLOATS, INTEGERS = 1, 2, 3
_VARINT, _DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}


class Values(NamedTuple):
    """One feature's list. The spans are its items if those are bytes, else runs of numbers."""

    kind: int
    data: bytes
    spans: list[Span]

    def items(self) -> list[bytes]:
        return [self.data[start:stop] for start, stop in self.spans]

    def size(self) -> int:
        if self.kind == INTEGERS:
            return int(np.count_nonzero(np.frombuffer(b"".join(self.items()), np.uint8) < 128))
        if self.kind == FLOATS:
            return sum(stop - start for start, stop in self.spans) // 4
        return len(self.spans)

    def numbers(self) -> NDArray[Any]:
        packed = b"".join(self.items())
        if self.kind != FLOATS:
            return _integers(np.frombuffer(packed, np.uint8))
        if len(packed) % 4:
            raise _malformed("a list of floats ends within one")
        return np.frombuffer(packed, "<f4")

    def rows(self, width: int) -> list[Span]:
        """The bytes of each `width` numbers."""
        if len(self.spans) != 1:
            return []
        ((start, stop),) = self.spans
        if self.kind == FLOATS:
            stops = list(range(start + 4 * width, stop + 1, 4 * width))
        else:
            last = np.flatnonzero(np.frombuffer(self.data, np.uint8)[start:stop] < 128)
            stops = (last[width - 1 :: width] + start + 1).tolist()
        return list(zip([start, *stops], stops, strict=False))


def find_features(data: bytes) -> dict[str, Span]:
    """Each feature's message, by its key."""
    found = {}
    for features in _messages(data, (0, len(data))):
        for entry in _messages(data, features):
            parts = {number: span for number, wire, span in _fields(data, entry) if wire}
            key = data[slice(*parts.get(1, (0, 0)))].decode(errors="replace")
            found[key] = parts.get(2, (entry[1], entry[1]))
    return found


def parse_values(data: bytes, feature: Span) -> Values:
    kind, spans = 0, list[Span]()
    for number, wire, body in _fields(data, feature):
        if wire == _DELIMITED and number in (BYTES, FLOATS, INTEGERS):
            kind, spans = number, spans if number == kind else []
            spans += [span for inner, _, span in _fields(data, body) if inner == 1]
    return Values(kind, data, spans)


def _messages(data: bytes, within: Span) -> list[Span]:
    return [span for number, wire, span in _fields(data, within) if (number, wire) == (1, 2)]


def _fields(data: bytes, within: Span) -> Iterator[tuple[int, int, Span]]:
    """Each field's number, wire type and value."""
    at, end = within
    while at < end:
        tag, start = _varint(data, at, end)
        if (wire := tag & 7) == _DELIMITED:
            size, start = _varint(data, start, end)
            at = start + size
        elif wire == _VARINT:
            at = _varint(data, start, end)[1]
        elif wire in _FIXED_SIZES:
            at = start + _FIXED_SIZES[wire]
        else:
            raise _malformed(f"byte {at:,} starts no field")
        if at > end:
            raise _malformed(f"the field at byte {start:,} is longer than its message")
        yield tag >> 3, wire, (start, at)


def _varint(data: bytes, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 70:
        value |= ((byte := data[at]) & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return value, at
    raise _malformed(f"the number before byte {at:,} has no end")


def _integers(packed: NDArray[np.uint8]) -> NDArray[np.int64]:
    stops = np.flatnonzero(packed < 128) + 1
    if len(stops) == len(packed):
        return packed.astype(np.int64)
    sizes = np.diff(stops, prepend=0)
    if packed[-1] >= 128 or sizes.max() > 10:
        raise _malformed("an integer has no end")
    starts = stops - sizes
    shifts = 7 * (np.arange(len(packed)) - np.repeat(starts, sizes))
    return np.bitwise_or.reduceat((packed & 127).astype(np.int64) << shifts, starts)


def _malformed(why: str) -> DataError:
    return DataError(f"the record is no tf.train.Example: {why}.", "damaged")
