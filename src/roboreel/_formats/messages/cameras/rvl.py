"""RVL, the lossless depth coding of image_transport (Wilson, 2017). PyPI has no kept decoder.

A stream is numbers: a count of zero pixels, a count of other pixels, and for each of those its
difference from the last, over and over. A number is nibbles of three bits, the lowest first; the
fourth bit says that another follows.
"""

from __future__ import annotations

import struct

import numpy as np

from roboreel._core import limits
from roboreel._core.arrays import Array
from roboreel._core.errors import DataError

_SIZE = struct.Struct("<II")
_MOST_NIBBLES = 10


def decode_rvl(data: bytes) -> Array:
    """uint16 [height, width, 1], from the width, the height and the stream."""
    width, height = _SIZE.unpack(data[: _SIZE.size].ljust(_SIZE.size, b"\0"))
    limits.enforce("The pixel count of an image", height * width, limits.IMAGE_PIXELS)
    numbers = _numbers(data[_SIZE.size :])
    pairs, end = _runs(numbers, height * width)
    counts = np.add.outer(pairs, [0, 1]).ravel()
    coded = np.delete(numbers[:end], counts)
    depth = np.zeros(height * width, np.uint16)
    is_measured = np.repeat(np.tile([False, True], len(pairs)), numbers[counts])
    depth[is_measured] = np.cumsum((coded >> 1) ^ -(coded & 1), dtype=np.uint16)
    return depth.reshape(height, width, 1)


def _numbers(stream: bytes) -> Array:
    """Each little-endian word is filled from its highest nibble down."""
    octets = np.frombuffer(stream, "<u4", len(stream) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    at = np.flatnonzero(nibbles < 8)
    numbers = nibbles[at].astype(np.int32)
    going = np.arange(len(at))
    nibbles = np.append(nibbles, np.uint8(0))  # What lies before the first.
    for _ in range(_MOST_NIBBLES):
        longer = np.flatnonzero(nibbles[at - 1] >= 8)
        if not len(longer):
            return numbers
        going, at = going[longer], at[longer] - 1
        numbers[going] = numbers[going] << 3 | nibbles[at] & 7
    raise DataError("its RVL stream has a number of more than 30 bits.", "undecodable")


def _runs(numbers: Array, pixels: int) -> tuple[list[int], int]:
    """Where each pair of counts lies, and where the last run ends."""
    values, pairs, at, filled = numbers.data, list[int](), 0, 0
    while filled < pixels and at + 2 <= len(values):
        pairs.append(at)
        filled += values[at] + values[at + 1]
        at += 2 + values[at + 1]
    if not pixels or filled != pixels or at > len(values):
        raise DataError(f"its RVL stream does not hold its {pixels:,} pixels.", "undecodable")
    return pairs, at
