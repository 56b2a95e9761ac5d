"""Several datasets as one, each repeated or thinned by its weight."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from roboreel._core.arguments import require_flag, require_whole
from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import UsageError
from roboreel._core.feature import Feature, is_reordered
from roboreel._core.notices import warn
from roboreel._sampling.base import BLOCK_SAMPLES, BaseDataset
from roboreel._sampling.batches import Batch, Numbers, Request
from roboreel._sampling.caching import CachePlan, CameraSet
from roboreel._sampling.frames import CameraFrames
from roboreel._sampling.order import mix
from roboreel._sampling.spec import BatchSpec
from roboreel._sampling.transforming import BatchPipeline, Transforms
from roboreel._sampling.weights import (
    in_rotation,
    lengths_by_probability,
    lengths_by_weight,
    thinned,
)
from roboreel._storage.cache_home import digest


class Mixture(BaseDataset):
    """Datasets as one. They may differ in cameras, widths and rates.

    A batch says in `dataset_index` which entry each sample is from. It holds tensors if any of the
    datasets has `output="torch"`.

    Args:
        datasets: Each a dataset, or a list of them that shares one weight or probability.
        weights: Repeat factors: a dataset of L samples counts as floor(L·w). 1 by default.
        normalize_weights: Whether to scale the weights so that the total length stays as it was.
        probabilities: In place of weights, each entry's share of the samples. An epoch is about as
            long as all datasets together. Over time, a dataset's samples come equally often.
        transform: As `Dataset` takes it, for the batches of the whole mixture.
        seed: For that transform's random draws.

    Examples:
        >>> desk = roboreel.Dataset(roboreel.open("demo/lerobot"), keys=["action"])
        >>> bags = roboreel.open("demo/mcap", mcap="demo/mcap.yaml")
        >>> mobile = roboreel.Dataset(bags, keys=["action"])
        >>> mixture = roboreel.Mixture([desk, mobile], weights=[2, 1])
        >>> len(mixture) == 2 * len(desk) + len(mobile)
        True
        >>> mixture.batch([0, -1])["dataset_index"].tolist()
        [0, 1]
    """

    def __init__(
        self,
        datasets: Sequence[BaseDataset | Sequence[BaseDataset]],
        weights: Sequence[float | None] | None = None,
        *,
        normalize_weights: bool = False,
        probabilities: Sequence[float] | None = None,
        transform: Transforms = None,
        seed: int = 0,
    ) -> None:
        entries = [] if isinstance(datasets, BaseDataset) else datasets
        groups = [list(each) if isinstance(each, list | tuple) else [each] for each in entries]
        members = [member for group in groups for member in group]
        self._members = [member for member in members if isinstance(member, BaseDataset)]
        if not members or len(self._members) < len(members):
            raise UsageError(f"Mixture takes a list of datasets, not {datasets!r:.80}.")
        self.features = _shared_features(self._members)
        self.output = "torch" if any(m.output == "torch" for m in self._members) else "numpy"
        self._member_starts = starts_of(np.array([len(member) for member in self._members]))
        self._group_starts = self._member_starts[
            starts_of(np.array([len(group) for group in groups]))
        ]
        lengths = self._sizes = np.diff(self._group_starts)
        normalize = require_flag("normalize_weights", normalize_weights)
        self._has_shares = probabilities is not None
        if probabilities is not None:
            if weights is not None or normalize:
                raise UsageError("Give either weights or probabilities, not both.")
            lengths = lengths_by_probability(self._sizes, probabilities)
        elif weights is not None:
            lengths = lengths_by_weight(self._sizes, weights, normalize)
        self._starts = starts_of(lengths)
        self._sample_count = int(self._starts[-1])
        self._is_weighted = not np.array_equal(lengths, self._sizes)
        self.windows, seed = dict(self._members[0].windows), require_whole("seed", seed, 0)
        if transform is not None:
            self.batch_pipeline = BatchPipeline(
                transform, seed, _alike(self._members), self.windows
            )
        if len(self._members) > 1:
            CachePlan(self.camera_sets()).make()

    @property
    def fingerprint(self) -> str:
        members = [member.fingerprint for member in self._members]
        return digest(members, self._starts.tolist(), *["probabilities"] * self._has_shares)

    def numbers_version(self) -> object:
        versions = [member.version() for member in self._members]
        families = [member.family for member in self._members]
        layout = self._starts.tolist(), self._group_starts.tolist(), self._has_shares
        return None if None in versions else (versions, families, layout)

    def read(self, request: Request) -> Batch:
        return self._merged(request) | {"dataset_index": run_at(self._starts, request.indices)}

    def read_numbers(self, request: Request, keys: Collection[str] | None) -> dict[str, Numbers]:
        """Members of different families are measured apart, under keys such as "family/action"."""
        found = {
            key: list(shapes.values()) if keys else [*shapes.values()][:1]
            for key, shapes in self._no_numbers.items()
            if keys is None or key in keys
        }
        for number, _, inner in self._by_member(request):
            prefix = self._prefixes[number]
            own = keys and [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
            for key, values in self._members[number].numbers(inner, own).items():
                found.get(prefix + key, []).append(values)
        return {key: Numbers.joined(key, pieces) for key, pieces in found.items()}

    def block_starts(self) -> Ints:
        own = np.concatenate(
            [
                m.served_block_starts() + s
                for m, s in zip(self._members, self._member_starts, strict=False)
            ]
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

    def block_ids(self, request: Request, window: int) -> Ints:
        """Each repeat of a dataset has blocks of its own, so that repeats lie far apart."""
        groups = run_at(self._starts, indices := request.indices)
        ids = (indices - self._starts[groups]) // np.maximum(1, self._sizes[groups])
        for number, places, inner in self._by_member(request):
            repeat = mix((ids[places] + (number << 32)).view(np.uint64))
            own = self._members[number].block_ids(inner, window)
            ids[places] = mix(repeat ^ own.view(np.uint64)).view(np.int64)
        return np.asarray(ids)

    def camera_frames(self, request: Request) -> Iterator[tuple[Ints, CameraFrames]]:
        for number, places, inner in self._by_member(request):
            for own, frames in self._members[number].camera_frames(inner):
                yield places[own], frames

    def camera_sets(self) -> Iterator[CameraSet]:
        repeats = np.diff(self._starts) / np.maximum(1, self._sizes)
        groups = run_at(self._group_starts[:-1], self._member_starts[:-1])
        for member, count in zip(self._members, repeats[groups].tolist(), strict=True):
            for each in member.camera_sets():
                yield each._replace(repeats=each.repeats * count)

    @property
    def _has_early_members(self) -> bool:
        return any(m.reads_frames_early for m in self._members)

    def _merged(self, request: Request) -> Batch:
        pieces = [
            (number, places, self._members[number].as_member(inner))
            for number, places, inner in self._by_member(request)
        ]
        return self._spec.merge(request.size, pieces)

    @functools.cached_property
    def _spec(self) -> BatchSpec:
        members = self._shaping_members()
        cameras = {key for key, feature in self.features.items() if feature.is_camera}
        return BatchSpec((m.example() for m in members), list(map(repr, members)), cameras)

    @functools.cached_property
    def _prefixes(self) -> list[str]:
        are_apart = len({member.family for member in self._members}) > 1
        return [f"{member.family}/" * are_apart for member in self._members]

    @functools.cached_property
    def _no_numbers(self) -> dict[str, dict[object, Numbers]]:
        """For each key, no samples in each of the shapes that the members give it."""
        found: dict[str, dict[object, Numbers]] = {}
        for member, prefix in zip(self._members, self._prefixes, strict=True):
            for key, none in member.numbers(Request.of(np.arange(0))).items():
                found.setdefault(prefix + key, {})[none.values.shape, none.is_pad is None] = none
        return found

    def _shaping_members(self) -> list[BaseDataset]:
        """Those that a batch must have room for. The members come first."""
        return self._members

    def _by_member(self, request: Request) -> Iterator[tuple[int, Ints, Request]]:
        """Each member that has some of the samples: its number, their places, and its request."""
        rows = self._rows(request) if self._is_weighted else request.indices
        members = run_at(self._member_starts, rows)
        inner = request._replace(indices=rows - self._member_starts[members])
        for number in np.flatnonzero(np.bincount(members)).tolist():
            places = np.flatnonzero(members == number)
            yield number, places, self._members[number].weighted(inner.part(places))

    def _rows(self, request: Request) -> Ints:
        """The samples' numbers among all members, end to end and each once."""
        rows, groups = np.empty_like(request.indices), run_at(self._starts, request.indices)
        for group in np.flatnonzero(np.bincount(groups)).tolist():
            chosen, (start, stop) = groups == group, self._starts[group : group + 2].tolist()
            turns, epochs = request.indices[chosen] - start, request.epochs[chosen]
            if stop - start < (size := int(self._sizes[group])) and not self._has_shares:
                rows[chosen] = self._group_starts[group] + thinned(turns, epochs, size, group)
            else:
                rows[chosen] = self._group_starts[group] + in_rotation(
                    turns, epochs, stop - start, size
                )
        return rows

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


def _alike(members: Sequence[BaseDataset]) -> dict[str, Feature]:
    """The features that all members have with the same names and windows."""
    first = members[0]
    return {
        key: feature
        for key, feature in first.features.items()
        if all(
            member.features.get(key) == feature
            and np.array_equal(member.windows.get(key, ()), first.windows.get(key, ()))
            for member in members
        )
    }
