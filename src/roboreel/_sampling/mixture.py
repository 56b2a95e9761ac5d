"""Several datasets as one, each repeated or thinned by its weight."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import UsageError, require_list
from roboreel._core.feature import Feature, is_reordered
from roboreel._core.notices import warn
from roboreel._sampling.base import BLOCK_SAMPLES, BaseDataset, Batch, Numbers
from roboreel._sampling.spec import BatchSpec
from roboreel._storage.cache_home import digest

_GOLDEN = 0.61803398875
_EPOCH_SHIFT = 1_000_003


class Mixture(BaseDataset):
    """Datasets end to end. They may differ in cameras, widths and rates.

    A weight is a repeat factor, not a probability: a dataset of L samples counts as floor(L·w).
    Above 1 it wraps round; below 1 each epoch takes another evenly spread part of it.

    Args:
        datasets: Each a dataset, or a list of them that shares one weight.
        weights: One for each entry; 1 by default.
        normalize_weights: Whether to scale the weights so that the total length stays as it was.
    """

    def __init__(
        self,
        datasets: Sequence[BaseDataset | Sequence[BaseDataset]],
        weights: Sequence[float | None] | None = None,
        *,
        normalize_weights: bool = False,
    ) -> None:
        groups = [list(each) if isinstance(each, list | tuple) else [each] for each in datasets]
        members = [member for group in groups for member in group]
        self._members = [member for member in members if isinstance(member, BaseDataset)]
        if not members or len(self._members) < len(members):
            raise UsageError(f"Mixture takes a list of datasets, not {datasets!r:.80}.")
        self.features = _shared_features(self._members)
        self._member_starts = starts_of(np.array([len(member) for member in self._members]))
        self._group_starts = self._member_starts[
            starts_of(np.array([len(group) for group in groups]))
        ]
        self._sizes = np.diff(self._group_starts)
        self._starts = starts_of(_weighted(self._sizes, weights, normalize_weights))

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def fingerprint(self) -> str:
        return digest([member.fingerprint for member in self._members], self._starts.tolist())

    def version(self) -> str | None:
        versions = [member.version() for member in self._members]
        families = [member.family for member in self._members]
        return None if None in versions else digest(versions, families, self._starts.tolist())

    def gather(self, indices: Ints, epoch: int, seeds: Ints | None = None) -> Batch:
        seeds = indices if seeds is None else seeds
        pieces = [
            (number, places, self._members[number].gather(inner, epoch, seeds[places]))
            for number, places, inner in self._by_member(indices, epoch)
        ]
        return self._spec.merge(len(indices), pieces)

    def numbers(self, indices: Ints) -> dict[str, Numbers]:
        """Members of different families are measured apart, under keys such as "family/action"."""
        inner = {number: own for number, _, own in self._by_member(indices, 0)}
        families: dict[str, list[int]] = {}
        for number, member in enumerate(self._members):
            own = families.setdefault(member.family, [])
            if number in inner or not own:
                own.append(number)
        found: dict[str, list[Numbers]] = {}
        for family, numbers in families.items():
            prefix = f"{family}/" if len(families) > 1 else ""
            for number in numbers:
                pieces = self._members[number].numbers(inner.get(number, indices[:0]))
                for key, values in pieces.items():
                    found.setdefault(prefix + key, []).append(values)
        return {key: _stacked(key, pieces) for key, pieces in found.items()}

    def block_starts(self) -> Ints:
        own = np.concatenate(
            [m.block_starts() + s for m, s in zip(self._members, self._member_starts, strict=False)]
        )
        starts = []
        for first, size, (start, stop) in zip(
            self._group_starts, self._sizes, itertools.pairwise(self._starts), strict=False
        ):
            if stop - start < size:  # Thinned, so its samples are no longer neighbours.
                starts.append(np.arange(start, stop, BLOCK_SAMPLES))
            elif size:
                repeats = (
                    np.arange(start, stop, size)[:, None]
                    + own[(own >= first) & (own < first + size)]
                    - first
                ).ravel()
                starts.append(repeats[repeats < stop])
        return np.concatenate([np.empty(0, np.int64), *starts])

    def prepare(self, indices: Ints, epoch: int) -> None:
        for number, _, inner in self._by_member(indices, epoch):
            self._members[number].prepare(inner, epoch)

    def uncached_cost(self) -> float:
        return max(member.uncached_cost() for member in self._members)

    @functools.cached_property
    def _spec(self) -> BatchSpec:
        members = self._shaping_members()
        examples = [member.gather(np.arange(0), 0) for member in members]
        cameras = {key for key, feature in self.features.items() if feature.is_camera}
        return BatchSpec(examples, list(map(repr, members)), cameras)

    def _shaping_members(self) -> list[BaseDataset]:
        """Those that a batch must have room for. The members come first."""
        return self._members

    def _by_member(self, indices: Ints, epoch: int) -> Iterator[tuple[int, Ints, Ints]]:
        """Each member that has some of `indices`: its number, their places, and its own indices."""
        rows = indices
        if not np.array_equal(self._starts, self._group_starts):
            rows = np.empty_like(indices)
            groups = run_at(self._starts, indices)
            for group in np.unique(groups).tolist():
                size = int(self._sizes[group])
                turns = indices[groups == group] - self._starts[group]
                if self._starts[group + 1] - self._starts[group] < size:
                    stride = next(
                        k for k in itertools.count(int(_GOLDEN * size)) if math.gcd(k, size) == 1
                    )
                    turns = turns.astype(object) * stride + epoch * _EPOCH_SHIFT + group
                rows[groups == group] = self._group_starts[group] + turns % size
        members = run_at(self._member_starts, rows)
        for number in np.flatnonzero(np.bincount(members)).tolist():
            places = np.flatnonzero(members == number)
            yield number, places, rows[places] - self._member_starts[number]

    def __repr__(self) -> str:
        return f"<Mixture of {len(self)} samples from {len(self._members)} datasets>"


def _shared_features(members: Sequence[BaseDataset]) -> dict[str, Feature]:
    """Robots may differ, but one key should not mean two things."""
    firsts: dict[str, BaseDataset] = {}
    for member in members:
        for key, feature in member.features.items():
            first = firsts.setdefault(key, member)
            known = first.features[key]
            if known.unit != feature.unit and known.unit and feature.unit:
                raise UsageError(
                    f"{key} is in {known.unit} in {first!r} but in {feature.unit} in {member!r}."
                    " Open both with one depth_unit."
                )
            if is_reordered(known, feature):
                warn(
                    f"{key} is {known.names} in {first!r} but {feature.names} in {member!r}. A"
                    " mixture does not reorder them; a shape_meta config does."
                )
    return {key: member.features[key] for key, member in firsts.items()}


def _weighted(sizes: Ints, weights: Sequence[float | None] | None, normalize: bool) -> Ints:
    if weights is None:
        return sizes
    weights = require_list("weights", weights)
    if len(weights) != len(sizes) or not all(
        w is None or (isinstance(w, int | float | np.number) and 0 < w <= 1e6) for w in weights
    ):
        raise UsageError(f"weights must be {len(sizes)} positive numbers, not {weights!r:.80}.")
    factors = np.array([1.0 if weight is None else weight for weight in weights]) * 1.0
    if normalize and sizes.any():
        factors *= sizes.sum() / (sizes @ factors)
    lengths: Ints = np.maximum(sizes > 0, np.floor(sizes * factors + 1e-9)).astype(np.int64)
    return lengths


def _stacked(key: str, pieces: list[Numbers]) -> Numbers:
    if len(pieces) == 1:
        return pieces[0]
    if len({(piece.values.shape[1:], piece.is_pad is None) for piece in pieces}) > 1:
        raise UsageError(
            f"{key} has different shapes in this mixture. Take the statistics of each dataset."
        )
    values, pads = zip(*pieces, strict=True)
    return Numbers(np.concatenate(values), None if pads[0] is None else np.concatenate(pads))
