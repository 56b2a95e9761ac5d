"""One clip's cached frames: a sparse file with a checksummed slot for each frame.

A slot is an 8-byte xxh3 checksum and the pixels. The checksum is seeded with the clip, its version
and the frame number, so a slot that is torn, damaged, misplaced or stale simply reads as empty.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from xxhash import xxh3_64_digest, xxh3_64_intdigest

_HEADER = 8
_EMPTY = bytes(_HEADER)


class SlotFile:
    """Holds no descriptor between calls, so any number may exist."""

    __slots__ = ("_seed", "_slot", "path")

    def __init__(self, path: str, identity: str, frame_bytes: int) -> None:
        self.path = path
        self._seed = xxh3_64_intdigest(identity.encode())
        self._slot = _HEADER + frame_bytes

    def read(self, wanted: Iterable[tuple[int, memoryview]]) -> list[int]:
        """Fill each view with its frame, and return the frames that the cache lacks."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError:
            return [frame for frame, _ in wanted]
        missing, checksum = [], bytearray(_HEADER)
        slot, seed = self._slot, self._seed
        try:
            for frame, pixels in wanted:
                try:
                    whole = os.preadv(descriptor, (checksum, pixels), frame * slot) == slot
                except OSError:
                    whole = False
                if (
                    not whole
                    or checksum == _EMPTY
                    or checksum != xxh3_64_digest(pixels, seed ^ frame)
                ):
                    missing.append(frame)
        finally:
            os.close(descriptor)
        return missing

    def open_for_writing(self) -> int:
        return os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)

    def vacant_bytes(self, descriptor: int, frames: range) -> int:
        """The room that writing these frames would add."""
        heads = (os.pread(descriptor, _HEADER, frame * self._slot) for frame in frames)
        return self._slot * sum(head in (_EMPTY, b"") for head in heads)

    def allocate(self, descriptor: int, frames: range) -> None:
        """Take the room now, so that it is counted and cannot run out halfway."""
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, frames.start * self._slot, len(frames) * self._slot)

    def write(self, descriptor: int, frame: int, pixels: memoryview) -> None:
        checksum = xxh3_64_digest(pixels, self._seed ^ frame)
        os.pwritev(descriptor, (checksum, pixels), frame * self._slot)
