"""The records of a bag: a header of `name=value` fields, then data, each after its length."""

from __future__ import annotations

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError

MAGIC = b"#ROSBAG V2.0\n"
LENGTH = struct.Struct("<I")
INDEX_ENTRY = np.dtype([("time", "<u8"), ("offset", "<u4")])


class Op(IntEnum):
    MESSAGE = 2
    BAG_HEADER = 3
    INDEX = 4
    CHUNK = 5
    CHUNK_INFO = 6
    CONNECTION = 7


class Header:
    def __init__(self, content: bytes) -> None:
        self._values: dict[bytes, bytes] = {}
        self.ends: dict[bytes, int] = {}
        """Where each field's value ends."""
        at = 0
        while at < len(content):
            start = at + LENGTH.size
            at = start + int.from_bytes(content[at:start], "little")
            name, equals, value = content[start:at].partition(b"=")
            if at > len(content) or not equals:
                raise DataError("a record's header is not a list of name=value.", "damaged")
            self._values[name], self.ends[name] = value, at

    def integer(self, name: bytes, size: int) -> int:
        if len(value := self._values.get(name, b"")) != size:
            raise DataError(f"a record lacks its {size}-byte field {name.decode()}.", "damaged")
        return int.from_bytes(value, "little")

    def text(self, name: bytes) -> str:
        if name not in self._values:
            raise DataError(f"a record lacks its field {name.decode()}.", "damaged")
        return self._values[name].decode(errors="replace")

    @property
    def op(self) -> int:
        return self.integer(b"op", 1)


class Connection(NamedTuple):
    number: int
    topic: str
    type: str
    definition: str


def parse_connection(header: Header, data: bytes) -> Connection:
    details = Header(data)
    kind, field = details.text(b"type"), b"message_definition"
    definition = (
        details.text(field) if field in details.ends else ""
    )  # It is as a publisher sent it.
    return Connection(header.integer(b"conn", 4), header.text(b"topic"), kind, definition)


def nanoseconds(times: Array) -> Ints:
    """Of times read as one uint64: seconds in the low half, and nanoseconds in the high."""
    seconds, rest = (times & np.uint64(0xFFFFFFFF)).astype(np.int64), times >> np.uint64(32)
    return seconds * 10**9 + rest.astype(np.int64)
