"""A batch's frames, which stay unread until the outermost dataset has room for them.

So a frame is written once, however many mixtures it passes through on its way to the caller.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.clip import FrameSpec
from roboreel._core.errors import UsageError
from roboreel._core.stopwatch import timed
from roboreel._media.buffers import BufferPool
from roboreel._sampling.batches import Batch, map_leaves
from roboreel._source.ahead import Wanted, uncached
from roboreel._source.camera import Camera
from roboreel.transforms._base import Seed
from roboreel.transforms._pipeline import ImagePipeline

Upload = Callable[[Array], Any]

_buffers = BufferPool()


class Frames(ABC):
    """Stands in for an array [samples, ..., channels, height, width]."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @abstractmethod
    def fill(self, out: Array, rows: Ints) -> None:
        """Write all of sample n to `out[rows[n]]`. `out` is contiguous, and holds old values."""

    def array(self) -> Array:
        out = _buffers.empty(self.shape, self.dtype.name)
        if out.size:
            self.fill(out, np.arange(len(out)))
        return out

    def tensor(self, upload: Upload) -> Any:
        """The same on a device, with the image transforms run there."""
        return upload(self.array())

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("These frames have not been read.")


def read_frames(batch: Batch) -> Batch:
    return map_leaves(lambda leaf: leaf.array() if isinstance(leaf, Frames) else leaf, batch)


class CameraFrames(Frames):
    """These `steps`, [samples] or [samples, history], of the episodes at these `positions`."""

    def __init__(self, camera: Camera, positions: Ints, steps: Ints) -> None:
        self._camera, self._positions, self._steps = camera, positions, steps
        self.shape = (*steps.shape, *camera.format.planar_shape)
        self.dtype = np.dtype(camera.format.dtype)

    def fill(self, out: Array, rows: Ints) -> None:
        positions = self._positions
        if self._steps.ndim == 2:
            history = self._steps.shape[1]
            rows = (rows[:, None] * history + np.arange(history)).ravel()
            out, positions = out.reshape(-1, *out.shape[2:]), positions.repeat(history)
        self._camera.fill(out, rows.tolist(), positions.tolist(), self._steps.ravel().tolist())

    def uncached(self, turns: Ints) -> Iterator[Wanted]:
        """What has to be decoded, if the samples come at these turns."""
        history = self._steps.shape[1] if self._steps.ndim == 2 else 1
        positions, steps = self._positions.repeat(history), self._steps.ravel()
        return uncached(self._camera, positions, steps, turns.repeat(history))


class BlankFrames(Frames):
    def __init__(self, lead: tuple[int, ...], spec: FrameSpec) -> None:
        self.shape, self.dtype = (*lead, *spec.planar_shape), np.dtype(spec.dtype)

    def fill(self, out: Array, rows: Ints) -> None:
        out[rows] = 0


class TransformedFrames(Frames):
    def __init__(self, stored: Frames, pipeline: ImagePipeline, seeds: Sequence[Seed]) -> None:
        self._stored, self._pipeline, self._seeds = stored, pipeline, seeds
        self.shape = (*stored.shape[:-3], *pipeline.result.planar_shape)
        self.dtype = np.dtype(pipeline.result.dtype)

    def fill(self, out: Array, rows: Ints) -> None:
        images = _with_history(self._stored.array())
        with timed("transform"):
            self._pipeline.run(images, self._seeds, _with_history(out), rows.tolist())

    def tensor(self, upload: Upload) -> Any:
        from roboreel.transforms._backends import torch

        if not self._pipeline.is_built_in:
            raise UsageError(
                'transform_backend="torch" runs only the image transforms of roboreel.transforms.'
                " Leave it out, or apply your own in the training loop."
            )
        programs = self._pipeline.draw(self._seeds)
        images = _with_history(self._stored.tensor(upload))
        return torch.run(programs, images, to_float=self.dtype == np.float32).reshape(self.shape)


class MixedFrames(Frames):
    """Each piece is the rows of one member, and their frames. The other rows are zeros."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype = shape, dtype
        self.pieces: list[tuple[Ints, Any]] = []

    def fill(self, out: Array, rows: Ints) -> None:
        is_blank = np.ones(len(rows), bool)
        for places, frames in self.pieces:
            is_blank[places] = False
            if frames.shape[1:] != self.shape[1:]:  # A shorter history.
                out[rows[places]] = 0
            elif isinstance(frames, Frames):
                frames.fill(out, rows[places])
                continue
            values = frames.array() if isinstance(frames, Frames) else frames
            out[rows[places], : frames.shape[1]] = values
        if is_blank.any():
            out[rows[is_blank]] = 0

    def tensor(self, upload: Upload) -> Any:
        out = upload(np.empty(0, self.dtype)).new_zeros(self.shape)
        for places, frames in self.pieces:
            values = frames.tensor(upload) if isinstance(frames, Frames) else upload(frames)
            out[places.tolist(), : frames.shape[1]] = values
        return out


def _with_history(images: Any) -> Any:
    return images if images.ndim == 5 else images[:, None]
