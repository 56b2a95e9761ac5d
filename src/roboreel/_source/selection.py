"""Some episodes of a source, as a source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from roboreel._core.arrays import Array, Columns, Ints
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.errors import OutOfRangeError, UsageError, require_list, require_whole, suggest
from roboreel._source.source import READ_GROUP_BYTES, Source


class Selection(Source):
    """Positions run over the chosen episodes; `index` and `episode_index` keep their values."""

    def __init__(self, whole: Source, positions: Iterable[int]) -> None:
        self._whole = whole
        self._positions = np.fromiter(positions, np.int64)
        self.name, self.fps, self.notices = whole.name, whole.fps, whole.notices
        self.features, self.absent, self.tasks = whole.features, whole.absent, whole.tasks
        self.roots = whole.roots
        self.episode_indices = whole.episode_indices[self._positions]

    @property
    def lengths(self) -> Ints:
        return self._whole.lengths[self._positions]

    @property
    def subtasks(self) -> dict[int, str]:
        return self._whole.subtasks

    def scan(self, positions: Sequence[int]) -> None:
        self._whole.scan(self._outer(positions))

    def read(self, positions: Sequence[int], keys: Sequence[str]) -> Columns:
        return self._whole.read(self._outer(positions), keys)

    def clip_frames(self, key: str, position: int) -> ClipFrames:
        return self._whole.clip_frames(key, int(self._positions[position]))

    def images(self, key: str, position: int) -> Array:
        return self._whole.images(key, int(self._positions[position]))

    def frame_spec(self, key: str, position: int) -> FrameSpec:
        return self._whole.frame_spec(key, int(self._positions[position]))

    def version(self, positions: Sequence[int]) -> str:
        return self._whole.version(self._outer(positions))

    def read_groups(
        self, positions: Sequence[int], size: int = READ_GROUP_BYTES
    ) -> list[Sequence[int]]:
        return cut_like(positions, self._whole.read_groups(self._outer(positions), size))

    def origin(self, position: int) -> tuple[Source, int]:
        return self._whole.origin(int(self._positions[position]))

    def label(self, position: int) -> str:
        return self._whole.label(int(self._positions[position]))

    def _outer(self, positions: Sequence[int]) -> list[int]:
        outer: list[int] = self._positions[list(positions)].tolist()
        return outer


def cut_like(positions: Sequence[int], parts: Iterable[Sequence[int]]) -> list[Sequence[int]]:
    """`positions` in runs as long as those of `parts`."""
    runs, start = [], 0
    for part in parts:
        runs.append(positions[start : start + len(part)])
        start += len(part)
    return runs


def exclude(source: Source, episodes: Iterable[int | str], *, among: Source) -> Selection:
    """`source` without these episodes, which must be episodes of `among`."""
    left_out = select(among, episodes).episode_indices
    return Selection(source, np.flatnonzero(~np.isin(source.episode_indices, left_out)))


def select(source: Source, episodes: Iterable[int | str]) -> Selection:
    """The episodes with these `episode_index` values or names, in the dataset's order."""
    asked = np.array(episode_numbers(source, episodes), np.int64)
    wanted, counts = np.unique(asked, return_counts=True)
    if (counts > 1).any():
        raise UsageError(f"episodes names {wanted[counts > 1][0]} more than once.")
    known = source.episode_indices
    if (unknown := np.setdiff1d(wanted, known)).size:
        span = f", numbered {known[0]} to {known[-1]}" if len(known) else ""
        raise OutOfRangeError(
            f"{source.name} has no episode {unknown[0]}: it has {len(known)} episodes{span}."
        )
    return Selection(source, np.searchsorted(known, wanted))


def episode_numbers(source: Source, episodes: Iterable[int | str]) -> list[int]:
    """`episodes`, with each name replaced by its `episode_index`."""
    episodes = require_list("episodes", episodes)
    count = len(source.episode_indices) if any(isinstance(e, str) for e in episodes) else 0
    names = EpisodeNames(source.name, [_names_of(source, p) for p in range(count)])
    return [
        int(source.episode_indices[names.position(episode)])
        if isinstance(episode, str)
        else require_whole("each of episodes", episode, 0)
        for episode in episodes
    ]


@runtime_checkable
class NamesEpisodes(Protocol):
    """A format whose episodes have names beside their numbers."""

    def episode_names(self, position: int) -> Sequence[str]:
        """What a user may call an episode: its usual name first, and its path last."""


def _names_of(source: Source, position: int) -> Sequence[str]:
    origin, inner = source.origin(position)
    return origin.episode_names(inner) if isinstance(origin, NamesEpisodes) else ()


class EpisodeNames:
    """Finds a dataset's episodes by any of their names."""

    def __init__(self, dataset: str, names: Sequence[Sequence[str]]) -> None:
        self._dataset, self._names = dataset, names
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, own in enumerate(names):
            for name in set(own):
                self._positions[name].append(position)

    def position(self, name: str) -> int:
        if not self._positions:
            raise UsageError(
                f"The episodes of {self._dataset} have no names, so each of episodes must be a"
                f" whole number, not {name!r}."
            )
        found = self._positions.get(name.removeprefix("./").rstrip("/"))
        if not found:
            nearest = suggest(name, [own[0] for own in self._names if own])
            raise UsageError(f"{self._dataset} has no episode named {name!r}. {nearest}")
        if len(found) > 1:
            first, second = (self._names[position][-1] for position in found[:2])
            raise UsageError(f"{name!r} names both {first} and {second}. Give one of these paths.")
        return found[0]
