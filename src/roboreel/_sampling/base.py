"""What every dataset offers, built on its one batched read."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import OutOfRangeError, UsageError
from roboreel._core.feature import Feature
from roboreel._sampling.tensors import Output, map_leaves, to_torch

Batch = dict[str, Any]
Indices = Sequence[int] | Ints

BLOCK_SAMPLES = 32
"""About the fewest samples in a block; short GOPs are taken together."""


class EpochIndex(int):
    """A sample's number, which tells a worker process the epoch too."""

    epoch: int

    def __new__(cls, index: int, epoch: int = 0) -> EpochIndex:
        made = super().__new__(cls, index)
        made.epoch = epoch
        return made


class Numbers(NamedTuple):
    """A numeric key of some samples. With `is_pad`, the second axis is time."""

    values: Array
    is_pad: Array | None = None


class BaseDataset(ABC):
    """Numbered samples. Thread-safe, deterministic, and it pickles."""

    output: Output = "numpy"
    family = ""
    """Datasets of one family have the same keys and shapes."""
    features: Mapping[str, Feature] = MappingProxyType({})
    """Those that are keys of a sample."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def gather(self, indices: Ints, epoch: int, seeds: Ints | None = None) -> Batch:
        """`batch` for indices that are known to be in range, as NumPy arrays.

        `seeds` are the samples' numbers in a mixture, so that a repeat gets other random draws.
        """

    @abstractmethod
    def numbers(self, indices: Ints) -> dict[str, Numbers]:
        """What statistics are taken of. No image is decoded."""

    @abstractmethod
    def version(self) -> str | None:
        """Changes whenever `numbers` may have. None if that cannot be known."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """The same wherever and whenever sample i is the same step of the same recording."""

    @abstractmethod
    def block_starts(self) -> Ints:
        """The first sample of each block: a run of samples whose frames decode together."""

    @abstractmethod
    def prepare(self, indices: Ints, epoch: int) -> None:
        """Start decoding what these samples need, into the held frames."""

    @abstractmethod
    def uncached_cost(self) -> float:
        """Decodes for each frame in an exact shuffle, of the costliest camera not fully cached."""

    def batch(self, indices: Indices, epoch: int = 0) -> Batch:
        """These samples with a leading axis, text as lists. `epoch` seeds random transforms."""
        batch = self.gather(self._checked(indices), epoch)
        return to_torch(batch) if self.output == "torch" else batch

    def __getitem__(self, index: int) -> Batch:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        """Several samples in one read. torch's DataLoader finds this by its name."""
        batch = self.batch(indices, getattr(indices[0], "epoch", 0) if len(indices) else 0)
        return [pick(batch, place) for place in range(len(indices))]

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
        count = len(self)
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


def pick(batch: Batch, place: int) -> Batch:
    """One sample of a batch."""
    return map_leaves(
        lambda value: value[place] if isinstance(value, list) else value[place, ...], batch
    )


def flatten(batch: Batch, prefix: str = "") -> Batch:
    """Nested dicts as one, with keys such as "action/left_arm"."""
    flat: Batch = {}
    for key, value in batch.items():
        flat |= (
            flatten(value, f"{prefix}{key}/") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
