"""Clips of images that a format holds itself: as arrays, or as JPEG, PNG and the like."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.clip import Clip, Frame, Workspace
from roboreel._core.errors import DataError
from roboreel._media.draft import Jpeg
from roboreel._media.stills import decode_still, decode_swapped

Correction = Callable[[Array], Array]


class ArrayClip(Clip):
    """Frames that are rows of an array [frames, height, width, channels].

    Args:
        array: Anything with a length that gives NumPy arrays for slices, such as a memory map.
        dataset: The `DatasetInfo.name` of the dataset that it belongs to.
        name: Tells this clip from every other on the machine, and outlasts changes to its file.
        version: Changes whenever the images may have, as `File.version` does.
        chunk: How many frames are stored together, and so are read and cached together.
        correct: Turns a stored frame into uint8 RGB or float32 depth, upright. `name` must tell one
            such function from another.
    """

    def __init__(
        self,
        array: Any,
        *,
        dataset: str,
        name: str,
        version: str,
        chunk: int = 1,
        correct: Correction | None = None,
    ) -> None:
        self.dataset, self.name, self.version = dataset, name, version
        self._array, self._chunk, self._correct = array, chunk, correct

    def group(self, frame: int) -> range:
        start = frame - frame % self._chunk
        return range(start, min(start + self._chunk, len(self._array)))

    def keyframes(self) -> Ints | None:
        return np.arange(0, len(self._array), self._chunk) if self._chunk > 1 else None

    def cost(self) -> float:
        return float(self._chunk)

    def decode(self, frames: Sequence[int], workspace: Workspace) -> Iterator[tuple[int, Frame]]:
        group, images = range(0), np.empty(0)
        for frame in frames:
            if frame not in group:
                group = self.group(frame)
                images = self._array[group.start : group.stop]
            if frame - group.start >= len(images):
                raise DataError(f"{self.name} has no frame {frame}.", "frame-count")
            yield frame, _finished(images[frame - group.start], self._correct)


class EncodedClip(Clip):
    """Frames that are each a JPEG, PNG, TIFF, WebP or BMP.

    Args:
        read: Gives the bytes of a frame, by its number.
        dataset: The `DatasetInfo.name` of the dataset that it belongs to.
        name: Tells this clip from every other on the machine, and outlasts changes to its file.
        version: Changes whenever the images may have, as `File.version` does.
        correct: Turns a decoded frame into uint8 RGB or float32 depth, upright. `name` must tell
            one such function from another. Without it, `convert` copies the bytes.
        is_bgr: Whether the images were encoded with red and blue in each other's place.
    """

    def __init__(
        self,
        read: Callable[[int], bytes],
        *,
        dataset: str,
        name: str,
        version: str,
        correct: Correction | None = None,
        is_bgr: bool = False,
    ) -> None:
        self.dataset, self.name, self.version = dataset, name + ":bgr" * is_bgr, version
        self._read, self._correct, self._is_bgr = read, correct, is_bgr

    def group(self, frame: int) -> range:
        return range(frame, frame + 1)

    def encoded(self, frame: int) -> bytes | None:
        return None if self._correct or self._is_bgr else self._read(frame)

    def jpeg(self, frame: int) -> Jpeg | None:
        """A frame that is a JPEG and needs no correction, for its decoder to scale.

        Args:
            frame: Its number.
        """
        return None if self._correct else Jpeg.of(self._read(frame), is_bgr=self._is_bgr)

    def decode(self, frames: Sequence[int], workspace: Workspace) -> Iterator[tuple[int, Frame]]:
        decode = decode_swapped if self._is_bgr else decode_still
        for frame in frames:
            try:
                image = decode(self._read(frame))
            except DataError as error:
                raise error.at(f"frame {frame} of {self.name}") from error
            yield frame, _finished(image, self._correct)


def _finished(image: Array, correct: Correction | None) -> Array:
    return np.ascontiguousarray(np.atleast_3d(correct(image) if correct else image))
