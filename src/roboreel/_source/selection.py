"""Some episodes of a source, chosen by position, number or name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from roboreel._core.arguments import require_list, require_whole
from roboreel._core.errors import OutOfRangeError, UsageError, suggest
from roboreel._source.view import Derived

if TYPE_CHECKING:
    from roboreel._source.source import Source


class Selection(Derived):
    """Positions run over the chosen episodes; `index` and `episode_index` keep their values."""

    def __init__(self, base: Source, positions: Iterable[int]) -> None:
        super().__init__(base)
        self._positions = np.fromiter(positions, np.int64)
        self.info.lengths = base.lengths[self._positions]
        self.info.episode_indices = base.episode_indices[self._positions]

    def find(self, episode: int) -> tuple[Source, int]:
        return self.base, int(self._positions[episode])

    def scan(self, episodes: Sequence[int]) -> None:
        self.base.scan(inner := self._inner(episodes))
        self.info.lengths[list(episodes)] = self.base.lengths[inner]

    def _inner(self, episodes: Sequence[int]) -> list[int]:
        inner: list[int] = self._positions[list(episodes)].tolist()
        return inner


def exclude(source: Source, episodes: Iterable[int | str], *, among: Source) -> Source:
    """`source` without these episodes, which must be episodes of `among`."""
    left_out = select(among, episodes).episode_indices
    return source.take(np.flatnonzero(~np.isin(source.episode_indices, left_out)))


def select(source: Source, episodes: Iterable[int | str]) -> Source:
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
    return source.take(np.searchsorted(known, wanted))


def episode_numbers(source: Source, episodes: Iterable[int | str]) -> list[int]:
    """`episodes`, with each name replaced by its `episode_index`."""
    episodes = require_list("episodes", episodes)
    count = len(source.episode_indices) if any(isinstance(e, str) for e in episodes) else 0
    names = EpisodeNames(source.name, [source.reader.names(p) for p in range(count)])
    return [
        int(source.episode_indices[names.position(episode)])
        if isinstance(episode, str)
        else require_whole("each of episodes", episode, 0)
        for episode in episodes
    ]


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
