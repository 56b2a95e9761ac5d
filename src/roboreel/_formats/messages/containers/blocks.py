"""Runs of records: a chunk, or a stretch of a file that has no chunks."""

from __future__ import annotations

import bz2
import threading
from typing import NamedTuple

import lz4.frame
import numpy as np
import zstandard
from zlib_ng import zlib_ng

from roboreel._core import limits
from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache

COMPRESSIONS = ("", "zstd", "lz4", "bz2")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_local = threading.local()
_recent: MemoryCache[Array] = MemoryCache(64 << 20, len)


class Block(NamedTuple):
    offset: int
    stored_size: int
    size: int
    compression: int
    """A place in `COMPRESSIONS`."""


def unpack(file: File, block: Block, *, crc: int = 0, is_cut: bool = False) -> Array:
    """A block's records as bytes. Of one that `is_cut`, as many as can be had."""
    where = f"{file.path}: the chunk at byte {block.offset:,}"
    limits.enforce(
        f"{where} unpacks to a size that", max(block.size, block.stored_size), limits.BLOCK_BYTES
    )
    stored = file.read(block.offset, block.stored_size)
    try:
        records = _decompress(stored, COMPRESSIONS[block.compression], block.size)
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise DataError(
            f"{where} cannot be decompressed ({error}). Copy the file again.", "damaged"
        ) from error
    if len(records) != block.size and not is_cut:
        raise DataError(
            f"{where} should hold {block.size:,} bytes, but holds {len(records):,}.", "damaged"
        )
    if crc and not is_cut and (found := zlib_ng.crc32(records.data)) != crc:
        raise DataError(
            f"{where} should have the checksum {crc:08x}, but has {found:08x}. Copy the file"
            " again.",
            "checksum",
        )
    return records


def read_block(file: File, block: Block) -> Array:
    """`unpack`, remembered for a while, since the next message is often in the same chunk."""
    return _recent.get((file, block), lambda: unpack(file, block, is_cut=True))


def unpack_message(data: bytes) -> bytes:
    """A message that rosbag2 compressed by itself."""
    try:
        size = zstandard.frame_content_size(data)
        limits.enforce("The size of a compressed message", size, limits.BLOCK_BYTES)
        return _zstd().decompress(data, max_output_size=limits.BLOCK_BYTES // 8)
    except zstandard.ZstdError as error:
        raise DataError(f"it cannot be decompressed ({error}).", "damaged") from error


def most_unpacked(stored_size: int, compression: str) -> int:
    """The size to allow for a chunk that its recorder never closed."""
    most = min(stored_size * limits.COMPRESSION_RATIO, limits.BLOCK_BYTES)
    return most if compression else stored_size


def _decompress(stored: bytes, compression: str, size: int) -> Array:
    """Asking for a byte too many makes a decompressor go on to the checksum at the end."""
    if compression == "lz4":
        stored = lz4.frame.LZ4FrameDecompressor().decompress(stored, max_length=size + 1)
    if compression == "bz2":
        stored = bz2.BZ2Decompressor().decompress(stored, size + 1)
    if compression != "zstd":
        return np.frombuffer(stored, np.uint8)
    records, filled = np.empty(size, np.uint8), 0
    with _zstd().stream_reader(stored, read_across_frames=True) as reader:
        while filled < size and (more := reader.readinto(records[filled:].data)):
            filled += more
    return records[:filled]


def _zstd() -> zstandard.ZstdDecompressor:
    if not hasattr(_local, "zstd"):
        _local.zstd = zstandard.ZstdDecompressor()
    decompressor: zstandard.ZstdDecompressor = _local.zstd
    return decompressor
