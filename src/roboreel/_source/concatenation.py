"""Several sources, one after another, as a source."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from roboreel._core.arrays import Array, Columns, Ints, run_at, starts_of, steps_of
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.errors import DataError
from roboreel._core.feature import STANDARD_FEATURES, Feature, is_reordered, task_references
from roboreel._core.notices import Notices
from roboreel._source.selection import cut_like
from roboreel._source.source import READ_GROUP_BYTES, Source


class Concatenation(Source):
    """Episodes, rows and tasks are numbered anew, from 0."""

    def __init__(self, members: Sequence[Source]) -> None:
        self._members = list(members)
        self._firsts = starts_of(np.array([len(m.episode_indices) for m in members]))
        self.name = " + ".join(member.name for member in members)
        self.roots = [root for member in members for root in member.roots]
        self.fps = members[0].fps
        self.episode_indices = np.arange(self._firsts[-1])
        self.notices = Notices()
        self.features, self.absent, self.tasks = {}, {}, {}
        self._adopt()

    @property
    def lengths(self) -> Ints:
        return np.concatenate([member.lengths for member in self._members])

    def scan(self, positions: Sequence[int]) -> None:
        for member, inner in self._by_member(positions):
            member.scan(inner)
        self._adopt()

    def read(self, positions: Sequence[int], keys: Sequence[str]) -> Columns:
        pieces = [self._read(member, inner, keys) for member, inner in self._by_member(positions)]
        columns = {key: np.concatenate([piece[key] for piece in pieces]) for key in keys}
        chosen, lengths = list(positions), self.lengths
        if "episode_index" in columns:
            columns["episode_index"] = np.repeat(chosen, lengths[chosen])
        if "index" in columns:
            firsts = np.repeat(starts_of(lengths)[chosen], lengths[chosen])
            columns["index"] = firsts + steps_of(lengths[chosen])
        for key in columns.keys() & STANDARD_FEATURES:
            columns[key] = columns[key].astype(self.features[key].dtype, copy=False)
        return columns

    def clip_frames(self, key: str, position: int, *, refresh: bool = False) -> ClipFrames:
        member, inner = self._find(position)
        return member.clip_frames(key, inner, refresh=refresh)

    def images(self, key: str, position: int) -> Array:
        member, inner = self._find(position)
        return member.images(key, inner)

    def frame_spec(self, key: str, position: int) -> FrameSpec:
        member, inner = self._find(position)
        found = member.frame_spec(key, inner)
        self.features[key] = member.features[key]
        return found

    def version(self, positions: Sequence[int]) -> str:
        return "+".join([self.name, *(m.version(inner) for m, inner in self._by_member(positions))])

    def read_groups(
        self, positions: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        parts = (
            part for m, inner in self._by_member(positions) for part in m.read_groups(inner, size)
        )
        return cut_like(positions, parts)

    def origin(self, position: int) -> tuple[Source, int]:
        member, inner = self._find(position)
        return member.origin(inner)

    def label(self, position: int) -> str:
        member, inner = self._find(position)
        return f"episode {position} ({member.label(inner)} of {member.name})"

    def _read(self, member: Source, inner: list[int], keys: Sequence[str]) -> Columns:
        columns = member.read(inner, keys)
        if "task_index" in columns:
            numbers = self._number_tasks(member)
            found, inverse = np.unique(columns["task_index"], return_inverse=True)
            renumbered = [numbers[member.tasks[index]] for index in found.tolist()]
            columns["task_index"] = np.array(renumbered, np.int64)[inverse]
        return columns

    def _number_tasks(self, member: Source) -> dict[str, int]:
        numbers = {text: index for index, text in self.tasks.items()}
        for _, text in sorted(member.tasks.items()):
            self.tasks[numbers.setdefault(text, len(numbers))] = text
        return numbers

    def _note_renumbering(self, member: Source, numbers: dict[str, int]) -> None:
        if any(numbers[text] != index for index, text in member.tasks.items()):
            for key in task_references(member.features):
                self.notices.add(
                    "renumbered-tasks", stale_references(member.name, key), feature=key
                )

    def _adopt(self) -> None:
        """Take over the members' features and tasks, which scanning may have changed."""
        for member in self._members:
            self.absent.update(member.absent)
            self._note_renumbering(member, self._number_tasks(member))
        first = self._members[0]
        for key, feature in first.features.items():
            self.features.setdefault(key, STANDARD_FEATURES.get(key, feature))
        self.features["timestamp"] = Feature(_time_type(self._members), (1,))
        for key in self.absent:
            self.features.pop(key, None)
        for other in self._members[1:]:
            if other.fps != first.fps:
                raise _clash(first, other, "fps", f"{first.fps:g}", f"{other.fps:g}")
            for key in {*first.features, *other.features} - {*STANDARD_FEATURES, *self.absent}:
                ours = _kind(first.features.get(key))
                theirs = _kind(other.features.get(key))
                if ours != theirs:
                    raise _clash(first, other, key, ours, theirs)
                _require_same_order(first, other, key)

    def _find(self, position: int) -> tuple[Source, int]:
        number = run_at(self._firsts, position)
        return self._members[number], position - int(self._firsts[number])

    def _by_member(self, positions: Sequence[int]) -> Iterator[tuple[Source, list[int]]]:
        for member, run in itertools.groupby(map(self._find, positions), lambda found: found[0]):
            yield member, [inner for _, inner in run]


def stale_references(dataset: str, key: str) -> str:
    return (
        f"The tasks of {dataset} get new numbers, but {key} is kept as it is. If it holds task"
        " numbers, they now name other tasks."
    )


def _kind(feature: Feature | None) -> str:
    if feature is None:
        return "absent"
    if feature.is_camera:
        return f"depth in {feature.unit}" if feature.unit else "a camera"
    return f"{feature.dtype} {list(feature.shape)}"


def _require_same_order(first: Source, other: Source, key: str) -> None:
    ours, theirs = first.features[key], other.features[key]
    if is_reordered(ours, theirs):
        raise _clash(first, other, f"the order of {key}", str(ours.names), str(theirs.names))


def _time_type(members: Sequence[Source]) -> str:
    return np.result_type(*(member.features["timestamp"].dtype for member in members)).name


def _clash(first: Source, other: Source, what: str, ours: str, theirs: str) -> DataError:
    return DataError(
        f"{what} is {ours} in {first.name} but {theirs} in {other.name}. Only datasets with the "
        'same rate and features can be concatenated; "roboreel convert" can drop a feature.',
        "sources-differ",
    )
