"""One directory's cameras as the images of `shape_meta`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from roboreel._config.camera_choice import CameraChoice
from roboreel._config.directories import Directory
from roboreel._config.images import ImageChain
from roboreel._config.sections import Image
from roboreel._core.arrays import Array, Ints
from roboreel._core.clip import FrameSpec
from roboreel._core.errors import UsageError
from roboreel._media.resize import Interpolation
from roboreel._sampling.batches import Request
from roboreel._sampling.dataset import Dataset
from roboreel._sampling.frames import BlankFrames, CameraFrames, Frames, MixedFrames


class ImageReader:
    """`chains` are the processor's, if there is one.

    Attributes:
        sizes, interpolations: How the decoder is to resize each recorded camera.
        windows: Each recorded camera with the offsets at which it is read.
    """

    def __init__(
        self,
        directory: Directory,
        images: Sequence[Image],
        chains: Mapping[str, ImageChain],
        history: Ints,
        seed: int,
        *,
        is_training: bool,
    ) -> None:
        self._choice = CameraChoice(directory, images, seed, is_training=is_training)
        self._steps = len(history)
        self._offsets = {image.key: history + image.time_offset for image in images}
        self._specs = {
            image.key: chains[image.key].pipeline.given
            if chains
            else FrameSpec(*image.shape[1:], image.shape[0])
            for image in images
        }
        self.sizes: dict[str, tuple[int, int]] = {}
        self.interpolations: dict[str, Interpolation] = {}
        self.windows: list[tuple[str, Ints]] = []
        for key, columns in self._choice.columns.items():
            own = self._specs[key][:2], chains[key].interpolation if chains else "bilinear"
            for column in columns:
                size = self.sizes.setdefault(column, own[0])
                if (size, self.interpolations.setdefault(column, own[1])) != own:
                    raise UsageError(
                        f"{directory.entry.where}.shape_meta.images: {column} is read at two"
                        " sizes. Give its parts one shape and interpolation."
                    )
                self.windows.append((column, self._offsets[key]))

    def read(self, dataset: Dataset, request: Request) -> tuple[dict[str, Frames], Array]:
        """The padding is that of the first real camera."""
        found, pads = dict[str, Frames](), []
        for key, columns in self._choice.columns.items():
            if not columns:
                found[key] = BlankFrames((request.size, self._steps), self._specs[key])
                continue
            found[key], is_pad = dataset.take(columns[0], request.indices, self._offsets[key])
            pads.append(is_pad)
            if not self._choice.is_fixed:
                found[key] = mixed = MixedFrames(found[key].shape, found[key].dtype)
                mixed.pieces += self._pieces(dataset, key, request)
        return found, next(
            (pad for pad in pads if pad is not None), np.zeros((request.size, self._steps), bool)
        )

    def camera_frames(
        self, dataset: Dataset, request: Request
    ) -> Iterator[tuple[Ints, CameraFrames]]:
        """Only the cameras that the samples draw, so that no other is decoded ahead."""
        if self._choice.is_fixed:
            return dataset.camera_frames(request)
        return (piece for key in self._specs for piece in self._pieces(dataset, key, request))

    def _pieces(
        self, dataset: Dataset, key: str, request: Request
    ) -> Iterator[tuple[Ints, CameraFrames]]:
        for column, places in self._choice.of(key, request):
            yield places, dataset.take(column, request.indices[places], self._offsets[key])[0]
