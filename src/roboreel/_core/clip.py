"""Images that are addressed by integer, wherever and however they are stored."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Frame = Any
"""A decoded image: an array [height, width, channels], or a PyAV frame in its own format."""

Workspace = dict[Any, Any]
"""Where clips keep their decoders between calls. One belongs to one thread and camera."""


class FrameSpec(NamedTuple):
    """The size and type of a camera's images."""

    height: int
    width: int
    channels: int = 3
    dtype: str = "uint8"

    @staticmethod
    def of(image: NDArray[Any]) -> FrameSpec:
        height, width, channels = image.shape
        return FrameSpec(height, width, channels, image.dtype.name)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def planar_shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def nbytes(self) -> int:
        return self.height * self.width * self.channels * np.dtype(self.dtype).itemsize

    @property
    def is_colour(self) -> bool:
        return self.channels == 3 and self.dtype == "uint8"


class Clip(ABC):
    """A video, or a run of still images. Safe to share between threads.

    Attributes:
        dataset: The `DatasetInfo.name` of the dataset that it belongs to.
        name: Tells this clip from every other on the machine, and outlasts changes to its file.
        version: Changes whenever the images may have.
    """

    dataset: str
    name: str
    version: str

    @abstractmethod
    def group(self, frame: int) -> range:
        """The frames that are cheapest to decode together with `frame`, itself included."""

    @abstractmethod
    def decode(self, frames: Sequence[int], workspace: Workspace) -> Iterator[tuple[int, Frame]]:
        """Decode `frames`, which rise, and yield each with its number. Raises `DataError`."""

    def cost(self) -> float:
        """About how many images must be decoded to get one at random."""
        return 1.0

    def keyframes(self) -> NDArray[np.int64] | None:
        """The frames at which groups start, rising. None if a shuffle may cut anywhere."""
        return None

    def prefetch(self, group: range) -> None:  # noqa: B027
        """Say that a group will be decoded soon, so that remote bytes can be on their way."""

    def encoded(self, frame: int) -> bytes | None:
        """A frame as the PNG, JPEG or TIFF that it is stored as, if that is all there is to it."""
        return None

    def companions(self, group: range) -> Iterator[tuple[str, Clip, int]]:
        """Images of other cameras that were unpacked along with `group`: (key, clip, frame)."""
        return iter(())


class ClipFrames(NamedTuple):
    """What one camera saw in one episode: step i shows frame `frames[i]` of `clip`."""

    clip: Clip
    frames: range | NDArray[np.int64]
