"""What one block holds: its messages, and any schemas and channels among them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.chunked import gaps_between
from roboreel._formats.messages.containers.stack import gather
from roboreel._formats.messages.mcap.records import MESSAGE_HEAD, PREFIX, Opcode


@dataclass
class Contents:
    heads: Array
    """`MESSAGE_HEAD`s, in the block's order."""
    offsets: Ints
    """Where each message's record starts."""
    definitions: list[tuple[int, bytes]] = field(default_factory=list)
    """The opcode and content of each schema and channel."""


def list_contents(records: Array, hints: Ints, *, is_cut: bool) -> Contents:
    """Index a block. `hints` are message offsets from the file's own index, and may be wrong.

    Only the bytes between hinted messages are walked in Python. If the hints and the records found
    between them do not tile the block exactly, all of it is.
    """
    if len(hints) and not is_cut and (contents := _with_hints(records, np.sort(hints))) is not None:
        return contents
    offsets: list[int] = []
    definitions: list[tuple[int, bytes]] = []
    if (end := _walk(records, 0, len(records), offsets, definitions)) != len(
        records
    ) and not is_cut:
        raise DataError(f"the record at byte {end:,} of it runs past its end.", "damaged")
    starts = np.array(offsets, np.int64)
    return Contents(_heads(records, starts), starts, definitions)


def _heads(records: Array, offsets: Ints) -> Array:
    return gather(records, offsets, MESSAGE_HEAD.itemsize).view(MESSAGE_HEAD)[:, 0]


def _with_hints(records: Array, starts: Ints) -> Contents | None:
    if starts[0] < 0 or starts[-1] > len(records) - MESSAGE_HEAD.itemsize:
        return None
    heads = _heads(records, starts)
    lengths = heads["length"].astype(np.int64)
    is_sound = lengths.min() >= MESSAGE_HEAD.itemsize - PREFIX.size and lengths.max() < len(records)
    if not is_sound or (heads["opcode"] != Opcode.MESSAGE).any():
        return None
    contents, missed = Contents(heads, starts), list[int]()
    for start, stop in gaps_between(starts, starts + lengths + PREFIX.size, len(records)):
        if start > stop or _walk(records, start, stop, missed, contents.definitions) != stop:
            return None
    return None if missed else contents


def _walk(
    records: Array, at: int, stop: int, messages: list[int], definitions: list[tuple[int, bytes]]
) -> int:
    """Note the whole records from `at` to `stop`, and return where they end."""
    data, prefix, least = records.data, PREFIX.size, MESSAGE_HEAD.itemsize - PREFIX.size
    message, unpack = int(Opcode.MESSAGE), PREFIX.unpack_from
    while at + prefix <= stop:
        opcode, length = unpack(data, at)
        if at + prefix + length > stop or not opcode or (opcode == message and length < least):
            break
        if opcode == message:
            messages.append(at)
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            definitions.append((opcode, bytes(data[at + prefix : at + prefix + length])))
        at += prefix + length
    return at
