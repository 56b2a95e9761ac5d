"""What every dataset offers, built on its one batched read."""

from __future__ import annotations

import contextlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from roboreel._core.arguments import require_whole
from roboreel._core.arrays import Ints
from roboreel._core.errors import OutOfRangeError, UsageError
from roboreel._core.feature import Feature
from roboreel._sampling import subclassing
from roboreel._sampling.batches import (
    Batch,
    EpochIndex,
    Numbers,
    Request,
    checked,
    flatten,
    pick,
    stacked,
)
from roboreel._sampling.caching import CameraSet
from roboreel._sampling.frames import CameraFrames, Frames, read_frames
from roboreel._sampling.tensors import Output, to_torch
from roboreel._sampling.transforming import BatchPipeline
from roboreel._storage.cache_home import digest

Indices = Sequence[int] | Ints

BLOCK_SAMPLES = 32
"""About the fewest samples in a block; short GOPs are taken together."""


class BaseDataset(ABC):
    """Numbered samples. Thread-safe, deterministic, and it pickles.

    A batch is `read`, then goes through `transform=` or a subclass's `__getitem__` in `serve`.
    Its frames are read last.
    """

    output: Output = "numpy"
    family = ""
    """Datasets of one family have the same keys and shapes."""
    features: Mapping[str, Feature] = MappingProxyType({})
    """Those that are keys of a sample."""
    windows: Mapping[str, Ints] = MappingProxyType({})
    batch_pipeline = BatchPipeline(None, 0, {}, {})
    _sample_count: int

    def __init_subclass__(cls) -> None:
        if cls.__getitem__ is not BaseDataset.__getitem__:
            cls.__getitem__ = subclassing.tracked(cls.__getitem__)  # type: ignore[method-assign]

    def __len__(self) -> int:
        return self._sample_count

    @abstractmethod
    def read(self, request: Request) -> Batch:
        """NumPy arrays, lists of text, and `Frames`."""

    @abstractmethod
    def read_numbers(self, request: Request, keys: Collection[str] | None) -> dict[str, Numbers]:
        """The numbers of `read`: at least `keys`, or all. No frame is decoded."""

    @abstractmethod
    def numbers_version(self) -> object:
        """Changes whenever `read_numbers` may have. None if that cannot be known."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """The same wherever and whenever sample i is the same step of the same recording."""

    @abstractmethod
    def block_starts(self) -> Ints:
        """The first sample of each block: a run of samples whose frames decode together."""

    def served_block_starts(self) -> Ints:
        """`block_starts`, unless a subclass's `__len__` shows that it numbers samples anew."""
        is_renumbered = len(self) != self._sample_count
        return np.arange(0, len(self), BLOCK_SAMPLES) if is_renumbered else self.block_starts()

    @abstractmethod
    def block_ids(self, request: Request, window: int) -> Ints:
        """For each sample, a number that it shares with the others of its block in a window."""

    @abstractmethod
    def camera_frames(self, request: Request) -> Iterator[tuple[Ints, CameraFrames]]:
        """The stored frames that these samples show, with the places of those that show them."""

    @abstractmethod
    def camera_sets(self) -> Iterator[CameraSet]:
        """Every camera that is read."""

    def plain_sample_bytes(self) -> int | None:
        """A sample's size, if a batch is no more than rows of a table."""
        return None

    def weighted(self, request: Request) -> Request:
        """The samples that an epoch has at these places, if not each once."""
        return request

    def batch(self, indices: Indices, epoch: int = 0) -> Batch:
        """Several samples in one read.

        Args:
            indices: The samples' numbers. A negative one counts from the end.
            epoch: With the seed and the sample, it decides the draws of random transforms.

        Returns:
            The keys of a sample, each with a leading axis. Text comes as lists.
        """
        request = Request.of(self._checked(indices), require_whole("epoch", epoch, 0))
        if isinstance(indices, list) and indices and all(type(i) is EpochIndex for i in indices):
            draws = np.array([getattr(index, "draw", -1) for index in indices])
            request = request._replace(draws=np.where(draws < 0, request.indices, draws))
        batch = read_frames(self.serve(request))
        return to_torch(batch) if self.output == "torch" else batch

    def __getitem__(self, index: int) -> Batch:
        index = subclassing.with_epoch(self, index)
        return pick(self.batch([index], getattr(index, "epoch", 0)), 0)

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        """Several samples in one read. torch's DataLoader finds this by its name."""
        if self.is_overridden:
            return [self[index] for index in indices]
        batch = self.batch(indices, getattr(indices[0], "epoch", 0) if len(indices) else 0)
        return [pick(batch, place) for place in range(len(indices))]

    @property
    def is_overridden(self) -> bool:
        is_own = type(self).__getitem__ is BaseDataset.__getitem__
        return not is_own and not subclassing.is_within(self)

    @property
    def _has_own_methods(self) -> bool:
        return self.is_overridden or type(self).batch is not BaseDataset.batch

    @property
    def reads_frames_early(self) -> bool:
        """Whether users' code gets the frames before the batch is final."""
        return self._has_own_methods or self.batch_pipeline.uses_cameras or self._has_early_members

    @property
    def _has_early_members(self) -> bool:
        return False

    def serve(self, request: Request) -> Batch:
        """The final batch, but for `Frames` that nothing has looked at."""
        if not self.is_overridden or not request.size:
            return self.batch_pipeline(self.read(request), request)
        samples = [self[index] for index in EpochIndex.each_of(request)]
        if not isinstance(samples[0], Mapping):
            raise UsageError(f"__getitem__ must return a dict, but gave {samples[0]!r:.80}.")
        return checked(stacked(samples), request.size, "__getitem__")

    def deliver(self, request: Request) -> Batch:
        """`serve`, or a subclass's `batch`, which takes one epoch at a time."""
        if type(self).batch is BaseDataset.batch or not request.size:
            return self.serve(request)
        samples: dict[int, Batch] = {}
        for epoch in np.unique(request.epochs).tolist():
            own = request.part(places := np.flatnonzero(request.epochs == epoch))
            is_plain = np.array_equal(own.indices, own.draws)
            batch = self.batch(own.indices if is_plain else EpochIndex.each_of(own), epoch)
            if own.size == request.size:
                return batch
            batch = checked(batch, own.size, "batch")
            samples |= {place: pick(batch, row) for row, place in enumerate(places.tolist())}
        return dict(stacked([samples[place] for place in range(request.size)]))

    def as_member(self, request: Request) -> Batch:
        """`deliver`, for a mixture or statistics: NumPy arrays, lists and `Frames`."""
        batch, is_ours = self.deliver(request), type(self).batch is BaseDataset.batch
        return batch if is_ours else checked(batch, request.size, "batch")

    def example(self) -> Batch:
        """A batch that shows every key's shape. Users' code may not expect an empty one."""
        runs_users_code = self._has_own_methods or self.batch_pipeline.version() is None
        return self.as_member(Request.of(np.arange(min(len(self), runs_users_code))))

    def numbers(self, request: Request, keys: Collection[str] | None = None) -> dict[str, Numbers]:
        """What statistics are taken of: at least `keys`, or all."""
        if not self._has_own_methods and not self.batch_pipeline.steps:
            return self.read_numbers(request, keys)
        if not request.size:
            found = self.numbers(Request.of(np.arange(1))) if len(self) else {}
            return {key: each.emptied() for key, each in found.items()}
        if not self._has_own_methods and not self._has_early_members:
            # Few functions look at frames. One that fails without them runs again with them.
            with contextlib.suppress(Exception):
                batch = self.batch_pipeline(self.read(request), request, with_frames=False)
                return self._numbers_in(batch)
        pieces = [
            self._numbers_in(self.as_member(request.part(slice(start, start + BLOCK_SAMPLES))))
            for start in range(0, request.size, BLOCK_SAMPLES)
        ]
        return {key: Numbers.joined(key, [piece[key] for piece in pieces]) for key in pieces[0]}

    def version(self) -> str | None:
        """Changes whenever `numbers` may have. None if that cannot be known."""
        versions = self.numbers_version(), self.batch_pipeline.version()
        return None if self._has_own_methods or None in versions else digest(*versions)

    def _numbers_in(self, batch: Batch) -> dict[str, Numbers]:
        flat, found = flatten(batch), {}
        cameras = {key for key, feature in self.features.items() if feature.is_camera}
        for key, values in flat.items():
            group = key.partition("/")[0]
            is_camera = isinstance(values, Frames) or group in {*cameras, "images", "pixel_values"}
            if (
                is_camera
                or group.endswith("_is_pad")
                or (values := np.asarray(values)).dtype.kind not in "biuf"
            ):
                continue
            is_pad = flat.get(f"{key}_is_pad", flat.get(f"{group}_is_pad"))
            marked = (
                () if is_pad is None else np.shape(is_pad)
            )  # Steps, or a signal's rows, or both.
            has_steps = len(marked) > 1 and marked in (values.shape[:2], values.shape[:-1])
            found[key] = Numbers(values, is_pad if has_steps else None)
        return found

    def _checked(self, indices: Indices) -> Ints:
        if not isinstance(indices, np.ndarray) or indices.dtype != np.int64 or indices.ndim != 1:
            try:
                indices = np.array(list(map(_whole, indices)), np.int64)
            except TypeError as error:
                raise UsageError(
                    f"Sample numbers must be whole numbers, not {indices!r:.80}."
                ) from error
            except OverflowError as error:
                raise self._out_of_range(max(indices, key=abs)) from error
        count = self._sample_count if subclassing.is_within(self) else len(self)
        if len(indices) and (indices.min() < 0 or indices.max() >= count):
            if (outside := (indices < -count) | (indices >= count)).any():
                raise self._out_of_range(indices[outside][0])
            return indices % count
        return indices

    def _out_of_range(self, index: object) -> OutOfRangeError:
        return OutOfRangeError(f"There is no sample {index}: the dataset has {len(self)}.")


def _whole(index: Any) -> int:
    if isinstance(index, bool):
        raise TypeError
    return operator.index(index)
