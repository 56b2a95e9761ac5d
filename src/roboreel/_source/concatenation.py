"""Several sources, one after another."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from roboreel._core.arguments import require_list
from roboreel._core.arrays import Columns, run_at, starts_of
from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._source.agreement import orders_by_name, require_alike
from roboreel._source.reader import READ_GROUP_BYTES, DatasetInfo
from roboreel._source.references import (
    SUBTASK_INDEX,
    Numbering,
    is_identity,
    renumbered,
    task_references,
)
from roboreel._source.source import Source
from roboreel._source.view import View, cut_like
from roboreel._storage.cache_home import digest


def concatenate(sources: Iterable[Source]) -> Source:
    """The episodes of several sources or views, in any formats, one after another.

    Args:
        sources: They need the same rate and features, which `resample`, `rename` and `select` can
            give them. For robots that differ, use `Mixture`.

    Returns:
        A view whose episodes, rows and tasks are numbered anew, from 0.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> len(roboreel.concatenate([source, source.relabel("reach")]).episodes)
        8
    """
    members = require_list("sources", sources)
    if not members or not all(isinstance(member, Source) for member in members):
        raise UsageError(f"concatenate takes a list of sources, not {sources!r:.80}.")
    return Source(Concatenation(members, of_views=True))


def concatenated(members: Sequence[Source]) -> Source:
    return members[0] if len(members) == 1 else Source(Concatenation(members))


def numbered_together(members: Sequence[Source]) -> Source:
    """With the episode numbers and names of their concatenation, however they differ."""
    bare = [member.narrowed(()) for member in members]
    return concatenated([each.resample(bare[0].fps) for each in bare])


class Concatenation(View):
    """Episodes, rows, tasks and subtasks are numbered anew, from 0. Names order a vector."""

    def __init__(self, members: Sequence[Source], *, of_views: bool = False) -> None:
        self._members, self._of_views = list(members), of_views
        self._firsts = starts_of(np.array([len(m.episode_indices) for m in members]))
        self._tasks, self._subtasks = Numbering(), Numbering()
        self._task_numbers = [self._tasks.add(member.tasks) for member in members]
        self._subtask_numbers = [
            self._subtasks.add(member.subtasks if SUBTASK_INDEX in member.features else {})
            for member in members
        ]
        self.info = DatasetInfo(
            " + ".join(member.name for member in members),
            members[0].reader.info.fps,
            {key: STANDARD_FEATURES.get(key, f) for key, f in members[0].features.items()},
            np.concatenate([member.lengths for member in members]),
            self._tasks.texts,
            roots=[root for member in members for root in member.roots],
        )
        self.info.derived = {"episode_index", "index"}
        self._adopt_features()

    def find(self, episode: int) -> tuple[Source, int]:
        number = run_at(self._firsts, episode)
        return self._members[number], episode - int(self._firsts[number])

    def edits(self) -> list[object]:
        """New numbers hide which episodes a member was left with, so those count too."""
        return [
            (number, member.edits(), digest(member.episode_indices.tolist()))
            for number, member in enumerate(self._members)
            if member.edits() or (self._of_views and isinstance(member.reader, View))
        ]

    def subtasks(self) -> dict[int, str]:
        return self._subtasks.texts

    def scan(self, episodes: Sequence[int]) -> None:
        numbers = set()
        for number, inner in self._by_member(episodes):
            (member := self._members[number]).scan(inner)
            self.info.lengths[self._firsts[number] + inner] = member.lengths[inner]
            self._adopt_tasks(number)
            numbers.add(number)
        if any(list(self._members[n].features) != self._adopted_keys[n] for n in numbers):
            self._adopt_features()

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        pieces = [self._read(number, inner, keys) for number, inner in self._by_member(episodes)]
        return {key: np.concatenate([piece[key] for piece in pieces]) for key in keys}

    def version(self, episodes: Sequence[int]) -> str | None:
        versions = [self.info.name]
        for number, inner in self._by_member(episodes):
            if (own := self._members[number].version(inner)) is None:
                return None
            versions += [own, *self._rewriting(number)]
        has_repeats = len({member.name for member in self._members}) < len(self._members)
        if self._of_views or has_repeats or self.edits():
            # Their place, and the members' other episodes and tasks, shift these ones' numbers.
            versions.append(digest(self.info.lengths.tobytes(), self.info.tasks, list(episodes)))
        return "+".join(versions)

    def read_groups(
        self, episodes: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        parts = (
            part
            for number, inner in self._by_member(episodes)
            for part in self._members[number].read_groups(inner, size)
        )
        return cut_like(episodes, parts)

    def label(self, episode: int) -> str:
        member, inner = self.find(episode)
        return f"episode {episode} ({member.label(inner)} of {member.name})"

    def _read(self, number: int, inner: list[int], keys: Sequence[str]) -> Columns:
        member = self._members[number]
        columns = member.read(inner, keys)
        self._adopt_tasks(number)
        for key in columns.keys() & {"task_index", *self._references}:
            numbers = self._numbers(number, key)
            columns[key] = renumbered(columns[key], numbers, key, member.name, self.info.notices)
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
            self.info.absent.update(member.absent)
        for other in members[1:]:
            require_alike(members[0], other, self.info.absent)
        self.info.features["timestamp"] = Feature(_time_type(members), (1,))
        for key in self.info.absent:
            self.info.features.pop(key, None)
        self._references = self._widened_references()
        self._orders = {
            key: orders_by_name(members, key, self.info.notices)
            for key, feature in self.info.features.items()
            if feature.is_numeric and key not in STANDARD_FEATURES
        }
        self._adopted_keys = [list(member.features) for member in members]

    def _widened_references(self) -> list[str]:
        tables = dict.fromkeys(task_references(self.info.features), self._tasks)
        subtasks = self.info.features.get(SUBTASK_INDEX)
        if self.subtasks() and subtasks and subtasks.is_numeric:
            tables[SUBTASK_INDEX] = self._subtasks
        for key, table in tables.items():
            self.info.features[key] = table.widened(self.info.features[key])
        return list(tables)

    def _by_member(self, positions: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
        """Each run of positions in one member: its number, and the positions there."""
        for number, run in itertools.groupby(positions, lambda p: run_at(self._firsts, p)):
            first = int(self._firsts[number])
            yield number, [position - first for position in run]


def _time_type(members: Sequence[Source]) -> str:
    return np.result_type(*(member.features["timestamp"].dtype for member in members)).name
