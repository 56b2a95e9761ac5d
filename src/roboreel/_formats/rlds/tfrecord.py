"""The records of a TFRecord file: a length, its checksum, the payload and the payload's checksum.

The libraries that read this need TensorFlow, or do not say where in the file a record lies.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from roboreel.formats import DataError, File, import_optional

RECORD_BYTES = 2**31
"""The most that protobuf itself can write."""
_HEAD, _TAIL = struct.Struct("<QI"), 4


class Payload(NamedTuple):
    offset: int
    data: bytes
    is_intact: bool


class FramingError(DataError):
    """No further record can be found in the file."""


def crc32c() -> Callable[[bytes], int]:
    module = import_optional("google_crc32c", "Reading RLDS", "'roboreel[rlds]'")
    function: Callable[[bytes], int] = module.value
    return function


def masked_checksum(data: bytes) -> int:
    crc = crc32c()(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_records(file: File) -> Iterator[Payload]:
    at = 0
    while at < file.size:
        size, at = _payload_size(file, at), at + _HEAD.size
        file.prefetch(at, file.size - at)
        data, tail = file.read(at, size), file.read(at + size, _TAIL)
        yield Payload(at, data, masked_checksum(data) == int.from_bytes(tail, "little"))
        at += size + _TAIL


def _payload_size(file: File, at: int) -> int:
    head = file.read(at, min(_HEAD.size, file.size - at))
    size: int = 0
    if len(head) == _HEAD.size:
        size, checksum = _HEAD.unpack(head)
        if checksum != masked_checksum(head[:8]):
            raise _bad_length(at, head)
    if size > RECORD_BYTES:
        raise FramingError(
            f"the record at byte {at:,} has {size:,} bytes, over the limit of {RECORD_BYTES:,}.",
            "over-limit",
        )
    if (end := at + _HEAD.size + size + _TAIL) > file.size:
        raise FramingError(
            f"the file is cut off: it has {file.size:,} bytes, but the record at byte {at:,} needs"
            f" {end:,}.",
            "cut-off",
        )
    return size


def _bad_length(at: int, head: bytes) -> FramingError:
    if at == 0 and head.startswith(b"\x1f\x8b"):
        return FramingError("the file is compressed with gzip, and must be unpacked.", "damaged")
    if at == 0 and head.startswith(b"version http"):
        return FramingError('the file is a Git LFS pointer. Run "git lfs pull".', "lfs-pointer")
    return FramingError(
        f"the length of the record at byte {at:,} does not match its checksum.", "checksum"
    )
