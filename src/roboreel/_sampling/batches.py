"""Requests for samples, and the nested dicts that answer them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import UsageError

Batch = dict[str, Any]


class Request(NamedTuple):
    """Samples of one dataset, known to be in range.

    Attributes:
        epochs: Each sample's, since a batch may span the end of one.
        draws: Their numbers in the outermost dataset, so that a repeat gets other random draws.
    """

    indices: Ints
    epochs: Ints
    draws: Ints

    @staticmethod
    def of(indices: Ints, epoch: int = 0) -> Request:
        return Request(indices, np.full(len(indices), epoch), indices)

    @staticmethod
    def joined(requests: Sequence[Request]) -> Request:
        return Request(*map(np.concatenate, zip(*requests, strict=True)))

    @property
    def size(self) -> int:
        return len(self.indices)

    def part(self, places: Ints | slice) -> Request:
        return Request(self.indices[places], self.epochs[places], self.draws[places])

    def seeds(self, seed: int) -> list[tuple[int, ...]]:
        pairs = zip(self.epochs.tolist(), self.draws.tolist(), strict=True)
        return [(seed, epoch, draw) for epoch, draw in pairs]


class EpochIndex(int):
    """A sample's number, which tells a worker process the rest of its `Request` too."""

    epoch: int
    draw: int

    def __new__(cls, index: int, epoch: int = 0, draw: int | None = None) -> EpochIndex:
        made = super().__new__(cls, index)
        made.epoch, made.draw = epoch, index if draw is None else draw
        return made

    @staticmethod
    def each_of(request: Request) -> list[EpochIndex]:
        return list(map(EpochIndex, *(column.tolist() for column in request)))


class Numbers(NamedTuple):
    """A numeric key of some samples. With `is_pad`, the second axis is time."""

    values: Array
    is_pad: Array | None = None

    @staticmethod
    def joined(key: str, pieces: Sequence[Numbers]) -> Numbers:
        if len(pieces) == 1:
            return pieces[0]
        if len({(piece.values.shape[1:], piece.is_pad is None) for piece in pieces}) > 1:
            raise UsageError(
                f"{key} has different shapes in this mixture. Take the statistics of each dataset,"
                " or leave it out with keys=."
            )
        values, pads = zip(*pieces, strict=True)
        return Numbers(np.concatenate(values), None if pads[0] is None else np.concatenate(pads))

    def emptied(self) -> Numbers:
        return Numbers(self.values[:0], None if self.is_pad is None else self.is_pad[:0])


def map_leaves(change: Callable[[Any], Any], batch: Batch) -> Batch:
    """A batch with `change` applied to each array or list in it, however deep."""
    return {
        key: map_leaves(change, value) if isinstance(value, dict) else change(value)
        for key, value in batch.items()
    }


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


def stacked(samples: Sequence[Any], key: str = "a sample") -> Any:
    """The inverse of `pick`, as NumPy arrays."""
    first = samples[0]
    if isinstance(first, Mapping):
        if any(sample.keys() != first.keys() for sample in samples):
            raise UsageError(f"The keys of {key} differ between samples, so they make no batch.")
        return {name: stacked([sample[name] for sample in samples], name) for name in first}
    if isinstance(first, str | list) or first is None:
        return list(samples)
    if len(shapes := {np.shape(sample) for sample in samples}) > 1:
        raise UsageError(f"{key} has the shapes {sorted(shapes)}, so its samples make no batch.")
    return np.stack([np.asarray(sample) for sample in samples])


def checked(batch: Any, count: int, maker: str) -> Batch:
    """What a user's code gave, as a batch that can be taken apart by sample."""
    if not isinstance(batch, Mapping):
        raise UsageError(f"{maker} must return a dict, but gave {batch!r:.80}.")
    found: Batch = {}
    for key, value in batch.items():
        if isinstance(value, Mapping):
            found[key] = checked(value, count, maker)
            continue
        is_text = isinstance(value, list | tuple)
        if (shape := (len(value),) if is_text else tuple(getattr(value, "shape", ())))[:1] != (
            count,
        ):
            raise UsageError(
                f"{maker} must give one {key} for each of {count} samples, but gave the shape"
                f" {list(shape)}. Keep the leading axis."
            )
        is_tensor = hasattr(value, "detach")
        found[key] = list(value) if is_text else value.detach().numpy() if is_tensor else value
    return found
