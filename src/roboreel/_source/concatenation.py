"""Several sources, one after another, as a source."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from roboreel._core.arrays import Array, Columns, Ints, run_at, starts_of, steps_of
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._core.notices import Notices
from roboreel._source.agreement import orders_by_name, require_alike
from roboreel._source.references import (
    SUBTASK_INDEX,
    Numbering,
    is_identity,
    renumbered,
    task_references,
)
from roboreel._source.selection import cut_like
from roboreel._source.source import READ_GROUP_BYTES, Source
from roboreel._storage.cache_home import digest


class Concatenation(Source):
    """Episodes, rows, tasks and subtasks are numbered anew, from 0. Names order a vector."""

    def __init__(self, members: Sequence[Source]) -> None:
        self._members = list(members)
        self._firsts = starts_of(np.array([len(m.episode_indices) for m in members]))
        self.name = " + ".join(member.name for member in members)
        self.roots = [root for member in members for root in member.roots]
        self.fps = members[0].fps
        self.episode_indices = np.arange(self._firsts[-1])
        self.notices = Notices()
        self._tasks, self._subtasks = Numbering(), Numbering()
        self.features, self.absent, self.tasks = {}, {}, self._tasks.texts
        self._task_numbers = [self._tasks.add(member.tasks) for member in members]
        self._subtask_numbers = [
            self._subtasks.add(member.subtasks if SUBTASK_INDEX in member.features else {})
            for member in members
        ]
        self._adopt_features()

    @property
    def lengths(self) -> Ints:
        return np.concatenate([member.lengths for member in self._members])

    @property
    def subtasks(self) -> dict[int, str]:
        return self._subtasks.texts

    def scan(self, positions: Sequence[int]) -> None:
        numbers = set()
        for number, inner in self._by_member(positions):
            self._members[number].scan(inner)
            self._adopt_tasks(number)
            numbers.add(number)
        if any(list(self._members[n].features) != self._adopted_keys[n] for n in numbers):
            self._adopt_features()

    def read(self, positions: Sequence[int], keys: Sequence[str]) -> Columns:
        pieces = [self._read(number, inner, keys) for number, inner in self._by_member(positions)]
        columns = {key: np.concatenate([piece[key] for piece in pieces]) for key in keys}
        if columns.keys() & {"episode_index", "index"}:
            chosen, lengths = list(positions), self.lengths
            if "episode_index" in columns:
                columns["episode_index"] = np.repeat(chosen, lengths[chosen])
            if "index" in columns:
                firsts = np.repeat(starts_of(lengths)[chosen], lengths[chosen])
                columns["index"] = firsts + steps_of(lengths[chosen])
        for key in columns.keys() & {*STANDARD_FEATURES, *self._references}:
            columns[key] = columns[key].astype(self.features[key].dtype, copy=False)
        return columns

    def clip_frames(self, key: str, position: int) -> ClipFrames:
        member, inner = self._find(position)
        return member.clip_frames(key, inner)

    def images(self, key: str, position: int) -> Array:
        member, inner = self._find(position)
        return member.images(key, inner)

    def frame_spec(self, key: str, position: int) -> FrameSpec:
        member, inner = self._find(position)
        found = member.frame_spec(key, inner)
        self.features[key] = member.features[key]
        return found

    def version(self, positions: Sequence[int]) -> str:
        versions = [self.name]
        for number, inner in self._by_member(positions):
            versions += [self._members[number].version(inner), *self._rewriting(number)]
        return "+".join(versions)

    def read_groups(
        self, positions: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        parts = (
            part
            for number, inner in self._by_member(positions)
            for part in self._members[number].read_groups(inner, size)
        )
        return cut_like(positions, parts)

    def origin(self, position: int) -> tuple[Source, int]:
        member, inner = self._find(position)
        return member.origin(inner)

    def label(self, position: int) -> str:
        member, inner = self._find(position)
        return f"episode {position} ({member.label(inner)} of {member.name})"

    def _read(self, number: int, inner: list[int], keys: Sequence[str]) -> Columns:
        member = self._members[number]
        columns = member.read(inner, keys)
        self._adopt_tasks(number)
        for key in columns.keys() & {"task_index", *self._references}:
            numbers = self._numbers(number, key)
            columns[key] = renumbered(columns[key], numbers, key, member.name, self.notices)
        for key in columns.keys() & self._orders.keys():
            if order := self._orders[key].get(number):
                columns[key] = columns[key][:, order]
        return columns

    def _numbers(self, number: int, key: str) -> dict[int, int]:
        return (self._subtask_numbers if key == SUBTASK_INDEX else self._task_numbers)[number]

    def _rewriting(self, number: int) -> list[str]:
        """Digests of what is done to a member's own columns, which its version cannot know."""
        tables = [self._numbers(number, key) for key in self._references]
        changes = [sorted(table.items()) for table in tables if not is_identity(table)]
        orders = [(key, own[number]) for key, own in self._orders.items() if number in own]
        return [digest(changes, orders)] if changes or orders else []

    def _adopt_tasks(self, number: int) -> None:
        """A member finds further tasks as its episodes are scanned and read."""
        if len(tasks := self._members[number].tasks) != len(self._task_numbers[number]):
            self._task_numbers[number] = self._tasks.add(dict(tasks))

    def _adopt_features(self) -> None:
        """Take over the members' features, of which scanning may have left some out."""
        members = self._members
        for member in members:
            self.absent.update(member.absent)
        for other in members[1:]:
            require_alike(members[0], other, self.absent)
        for key, feature in members[0].features.items():
            self.features.setdefault(key, STANDARD_FEATURES.get(key, feature))
        self.features["timestamp"] = Feature(_time_type(members), (1,))
        for key in self.absent:
            self.features.pop(key, None)
        self._references = self._widened_references()
        self._orders = {
            key: orders_by_name(members, key, self.notices)
            for key, feature in self.features.items()
            if feature.is_numeric and key not in STANDARD_FEATURES
        }
        self._adopted_keys = [list(member.features) for member in members]

    def _widened_references(self) -> list[str]:
        tables = dict.fromkeys(task_references(self.features), self._tasks)
        subtasks = self.features.get(SUBTASK_INDEX)
        if self.subtasks and subtasks and subtasks.is_numeric:
            tables[SUBTASK_INDEX] = self._subtasks
        for key, table in tables.items():
            self.features[key] = table.widened(self.features[key])
        return list(tables)

    def _find(self, position: int) -> tuple[Source, int]:
        number = run_at(self._firsts, position)
        return self._members[number], position - int(self._firsts[number])

    def _by_member(self, positions: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
        """Each run of positions in one member: its number, and the positions there."""
        for number, run in itertools.groupby(positions, lambda p: run_at(self._firsts, p)):
            first = int(self._firsts[number])
            yield number, [position - first for position in run]


def _time_type(members: Sequence[Source]) -> str:
    return np.result_type(*(member.features["timestamp"].dtype for member in members)).name
