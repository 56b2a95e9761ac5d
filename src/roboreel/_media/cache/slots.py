"""One clip's cached frames: a sparse file with a checksummed slot for each frame.

A slot is an 8-byte xxh3 checksum and the pixels. The checksum is seeded with the clip, its version
and the frame number, so a slot that is torn, damaged, misplaced or stale simply reads as empty.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from roboreel._core.arrays import Array
from roboreel._media.resizing_decoder import ResizingDecoder
from roboreel._media.yuv import packed_size

_HEADER = 8
_EMPTY = bytes(_HEADER)


class SlotFile:
    """Holds no descriptor between calls, so any number may exist."""

    __slots__ = ("_frame_bytes", "_is_sparse", "_seed", "_slot", "clip_name", "path", "replaces")

    def __init__(self, path: str, clip_name: str, identity: str, frame_bytes: int) -> None:
        self.path, self.clip_name = path, clip_name
        self._seed = xxh3_64_intdigest(identity.encode())
        self._frame_bytes, self._slot = frame_bytes, _HEADER + frame_bytes
        self.replaces: str | None = None
        self._is_sparse = False
        """Whether the last batch missed a frame. Then headers are read first, and no holes."""

    def read_batch(
        self, places: Mapping[int, int], out: Array, rows: Sequence[int]
    ) -> Mapping[int, int]:
        """Read each frame to `out[rows[place]]`, and return those that the cache lacks."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError:
            return places
        memory, size = out.data.cast("B"), self._frame_bytes
        try:
            vacant = self._vacant_or_all(descriptor, places) if self._is_sparse else ()
            wanted = [
                (frame, memory[rows[at] * size : (rows[at] + 1) * size])
                for frame, at in places.items()
                if frame not in vacant
            ]
            missing = [*vacant, *self.read(descriptor, wanted)]
        finally:
            os.close(descriptor)
        self._is_sparse = bool(missing)
        return {frame: places[frame] for frame in missing}

    def _vacant_or_all(self, descriptor: int, frames: Collection[int]) -> set[int]:
        try:
            return self.vacant(descriptor, frames)
        except OSError:
            return set(frames)

    def read(self, descriptor: int, wanted: Iterable[tuple[int, memoryview]]) -> list[int]:
        """Fill each view with its frame, and return the frames that the cache lacks."""
        missing, checksum = [], bytearray(_HEADER)
        slot, seed = self._slot, self._seed
        for frame, pixels in wanted:  # Threads wait for the GIL here, so it does no more than this.
            try:
                is_whole = os.preadv(descriptor, (checksum, pixels), frame * slot) == slot
            except OSError:
                is_whole = False
            if (
                not is_whole
                or checksum == _EMPTY
                or checksum != xxh3_64_digest(pixels, seed ^ frame)
            ):
                missing.append(frame)
        return missing

    def open_for_writing(self) -> int:
        return os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)

    def vacant(self, descriptor: int, frames: Iterable[int]) -> set[int]:
        """Those of the frames that were never written."""
        if hasattr(os, "posix_fadvise"):  # Else Linux reads ahead, and makes pages for the holes.
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        heads = ((frame, os.pread(descriptor, _HEADER, frame * self._slot)) for frame in frames)
        return {frame for frame, head in heads if head in (_EMPTY, b"")}

    def lacks(self, frames: Sequence[int]) -> list[bool]:
        """Whether each was never written. It is quicker than `read`, and sees no damage."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                vacant = self.vacant(file.fileno(), frames)
        except OSError:
            vacant = set(frames)
        return [frame in vacant for frame in frames]

    def size_of(self, count: int) -> int:
        return count * self._slot

    def allocate(self, descriptor: int, frames: range) -> None:
        """Take the room now, so that it is counted and cannot run out halfway."""
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, frames.start * self._slot, len(frames) * self._slot)

    def write(self, descriptor: int, frame: int, pixels: memoryview) -> None:
        checksum = xxh3_64_digest(pixels, self._seed ^ frame)
        os.pwritev(descriptor, (checksum, pixels), frame * self._slot)


class PackedSlotFile(SlotFile):
    """Its slots hold video's own planes, which are written as they are and read as RGB.

    It `replaces` the file that would hold the same frames as RGB.
    """

    __slots__ = ("_decoder",)

    def __init__(
        self, path: str, clip_name: str, identity: str, decoder: ResizingDecoder, replaces: str
    ) -> None:
        super().__init__(path, clip_name, identity, packed_size(decoder.format))
        self._decoder, self._frame_bytes, self.replaces = decoder, decoder.format.nbytes, replaces

    def read(self, descriptor: int, wanted: Iterable[tuple[int, memoryview]]) -> list[int]:
        missing, packed = [], np.empty(self._slot - _HEADER, np.uint8)
        shape = self._decoder.format.planar_shape
        for frame, pixels in wanted:
            if super().read(descriptor, [(frame, packed.data)]):
                missing.append(frame)
            else:
                self._decoder.unpack(packed, np.ndarray(shape, np.uint8, pixels))
        return missing
