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
    """The size and type of a camera's images.

    Attributes:
        height: In pixels.
        width: In pixels.
        channels: 3 for colour, and 1 for depth.
        dtype: "uint8" for colour, and "float32" for depth.
    """

    height: int
    width: int
    channels: int = 3
    dtype: str = "uint8"

    @staticmethod
    def of(image: NDArray[Any]) -> FrameSpec:
        """The size and type of one image.

        Args:
            image: [height, width, channels].
        """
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
        """The frames that are cheapest to decode together with `frame`, itself included.

        Args:
            frame: Its number in the clip, from 0.
        """

    @abstractmethod
    def decode(self, frames: Sequence[int], workspace: Workspace) -> Iterator[tuple[int, Frame]]:
        """Decode some frames.

        Args:
            frames: Their numbers, rising.
            workspace: A dict in which to keep decoders between calls. It belongs to one thread and
                camera.

        Yields:
            Each frame's number and its image, an array [height, width, channels] or a PyAV frame.

        Raises:
            DataError: A frame is missing or damaged.
        """

    def cost(self) -> float:
        """About how many images must be decoded to get one at random."""
        return 1.0

    def keyframes(self) -> NDArray[np.int64] | None:
        """The frames at which groups start, rising. None if a shuffle may cut anywhere."""
        return None

    def prefetch(self, group: range) -> None:  # noqa: B027
        """Say that a group will be decoded soon, so that remote bytes can be on their way.

        Args:
            group: As the method `group` gave it.
        """

    def encoded(self, frame: int) -> bytes | None:
        """A frame as the PNG, JPEG or TIFF that it is stored as, if that is all there is to it.

        Args:
            frame: Its number.
        """
        return None

    def companions(self, group: range) -> Iterator[tuple[str, Clip, int]]:
        """Images of other cameras that were unpacked along with `group`: (key, clip, frame).

        Args:
            group: The frames that were just decoded.
        """
        return iter(())


class ClipFrames(NamedTuple):
    """What one camera saw in one episode: step i shows frame `frames[i]` of `clip`."""

    clip: Clip
    frames: range | NDArray[np.int64]
