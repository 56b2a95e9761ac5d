"""The records of the MCAP specification, named as there."""

from __future__ import annotations

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import Schema

MAGIC = b"\x89MCAP0\r\n"
PREFIX = struct.Struct("<BQ")
"""A record's opcode and the length of its content."""

MESSAGE_HEAD = np.dtype(
    [
        ("opcode", "u1"),
        ("length", "<u8"),
        ("channel", "<u2"),
        ("sequence", "<u4"),
        ("log_time", "<i8"),
        ("publish_time", "<i8"),
    ]
)
"""A message record up to its data."""


class Opcode(IntEnum):
    FOOTER = 0x02
    SCHEMA = 0x03
    CHANNEL = 0x04
    MESSAGE = 0x05
    CHUNK = 0x06
    MESSAGE_INDEX = 0x07
    CHUNK_INDEX = 0x08
    ATTACHMENT = 0x09
    ATTACHMENT_INDEX = 0x0A
    STATISTICS = 0x0B
    METADATA = 0x0C
    METADATA_INDEX = 0x0D


class ChannelRecord(NamedTuple):
    topic: str
    message_encoding: str
    schema_id: int


class Fields:
    """Reads a record's content field by field."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.at = 0

    def take(self, size: int) -> bytes:
        if size > len(self._content) - self.at:
            raise DataError(f"a field of {size:,} bytes runs past its record's end.", "damaged")
        self.at += size
        return self._content[self.at - size : self.at]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def blob(self) -> bytes:
        return self.take(self.integer(4))

    def text(self) -> str:
        return self.blob().decode(errors="replace")


def parse_schema(content: bytes) -> tuple[int, Schema]:
    fields = Fields(content)
    return fields.integer(2), Schema(fields.text(), fields.text(), fields.blob())


def parse_channel(content: bytes) -> tuple[int, ChannelRecord]:
    fields = Fields(content)
    channel_id, schema_id = fields.integer(2), fields.integer(2)
    return channel_id, ChannelRecord(fields.text(), fields.text(), schema_id)


def parse_metadata(content: bytes) -> tuple[str, dict[str, str]]:
    fields = Fields(content)
    name, pairs = fields.text(), fields.blob()
    entries, values = Fields(pairs), {}
    while entries.at < len(pairs):
        key = entries.text()
        values[key] = entries.text()
    return name, values
