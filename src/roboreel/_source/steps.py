"""Views that keep some steps of each episode, and the one that cuts them out in runs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from roboreel._core.arrays import Array, Columns, Ints, starts_of, steps_of
from roboreel._core.clip import Clip
from roboreel._core.errors import UsageError
from roboreel._core.notices import warn
from roboreel._source.episode import Episode
from roboreel._source.language import retimed
from roboreel._source.view import Derived
from roboreel._source.walking import NoEpisodesError
from roboreel._storage.cache_home import digest

if TYPE_CHECKING:
    from roboreel._source.source import Source


class Steps(Derived):
    """`frame_index` and `timestamp` count from an episode's first step. `index` stays."""

    def __init__(self, base: Source) -> None:
        super().__init__(base)
        self.info.derived = {"frame_index"}

    @abstractmethod
    def steps(self, episodes: Sequence[int]) -> Ints:
        """For each step of these episodes, the step of the base's episode that it is."""

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        inner, steps = list(self._inner(episodes)), self.steps(episodes)
        lengths, whole = self.info.lengths[list(episodes)], self.base.read(inner, keys)
        rows = self._rows(inner, steps, lengths)
        columns = {key: self._taken(key, column, rows) for key, column in whole.items()}
        if "timestamp" in columns:
            columns["timestamp"] = self._times(columns["timestamp"], steps, lengths)
        return columns

    def frames(self, episode: int, key: str) -> tuple[Clip, range | Ints]:
        clip, frames = super().frames(episode, key)
        return clip, np.asarray(frames)[self.steps([episode])]

    def stamps(self, episode: int) -> Ints | None:
        stamps = super().stamps(episode)
        return None if stamps is None else stamps[self.steps([episode])]

    def _rows(self, inner: list[int], steps: Ints, lengths: Ints) -> Ints:
        return np.asarray(np.repeat(starts_of(self.base.lengths[inner])[:-1], lengths) + steps)

    def _taken(self, key: str, column: Array, rows: Ints) -> Array:
        return column[rows]

    def _times(self, times: Array, steps: Ints, lengths: Ints) -> Array:
        """On the view's own grid, and as far off it as they were recorded.

        A plain subtraction would turn the rounding of late float32 times into jitter.
        """
        firsts = np.repeat(starts_of(lengths)[:-1], lengths)
        if times.dtype.kind != "f":
            return np.asarray(times - times[firsts])
        off = times.astype(float) - (steps / self.base.fps).astype(times.dtype)
        return np.asarray(steps_of(lengths) / self.info.rate() + (off - off[firsts]), times.dtype)


class Cut(Steps):
    """Each run of steps is an episode. If one episode has several, all are numbered anew."""

    def __init__(self, base: Source, runs: Iterable[tuple[int, list[range]]], edit: str) -> None:
        super().__init__(base)
        table = [(p, run.start, run.stop) for p, own in runs for run in own if run]
        if not table:
            raise NoEpisodesError(f"{edit} leaves no step of {describe_episodes(base)}.")
        self._table = np.array(table, np.int64)
        self._positions, self._starts, stops = self._table.T
        self.info.lengths = stops - self._starts
        self._has_pieces = bool((np.diff(self._positions) == 0).any())
        self.info.episode_indices = (
            np.arange(len(table)) if self._has_pieces else base.episode_indices[self._positions]
        )
        self.info.derived.add("episode_index")
        if (lost := np.setdiff1d(np.flatnonzero(base.lengths), self._positions)).size:
            warn(f"{edit} leaves no step of {describe_episodes(base, lost)}, so none is kept.")

    def find(self, episode: int) -> tuple[Source, int]:
        return self.base, int(self._positions[episode])

    def edits(self) -> list[object]:
        kept = self.base.episode_indices[self._positions]
        table = np.column_stack([kept, self._table[:, 1:]]).astype("<i8")
        return [*super().edits(), ("cut", digest(table.tobytes()))]

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        columns = super().columns(episodes, keys)
        for key in keys:
            if self.info.features[key].dtype == "language":
                self._retime(columns[key], episodes)
        return columns

    def steps(self, episodes: Sequence[int]) -> Ints:
        lengths = self.info.lengths[chosen := list(episodes)]
        return np.asarray(np.repeat(self._starts[chosen], lengths) + steps_of(lengths))

    def frames(self, episode: int, key: str) -> tuple[Clip, range | Ints]:
        position, start, stop = self._table[episode].tolist()
        clip, frames = self.base.clip_frames(key, position)
        return clip, frames[start:stop]

    def version(self, episodes: Sequence[int]) -> str | None:
        version, chosen = super().version(episodes), list(episodes)
        own = self._table[chosen, 1:].tobytes(), self.info.episode_indices[chosen].tobytes()
        return version and digest(version, "cut", own)

    def label(self, episode: int) -> str:
        _, start, stop = self._table[episode].tolist()
        inner = super().label(episode)
        if not self._has_pieces:
            return inner
        return f"episode {episode} (steps {start} to {stop - 1} of {inner})"

    def _retime(self, cells: Array, episodes: Sequence[int]) -> None:
        steps, lengths = self.steps(episodes), self.info.lengths[list(episodes)]
        times = self.base.read(inner := self._inner(episodes), ["timestamp"])["timestamp"]
        before = times[self._rows(inner, steps, lengths)]
        after = self._times(before, steps, lengths)
        for start, stop in pairwise(starts_of(lengths)):
            cells[start:stop] = retimed(cells[start:stop], before[start:stop], after[start:stop])

    def _inner(self, episodes: Sequence[int]) -> list[int]:
        inner: list[int] = self._positions[list(episodes)].tolist()
        return inner


def as_runs(span: Any, episode: Episode) -> list[range]:
    """What the function of `trim` gave."""
    try:
        if isinstance(span, slice) and span.step in (None, 1):
            return [range(episode.length)[span]]
    except TypeError:
        pass
    raise UsageError(
        "trim needs a slice of whole numbers without a step, such as slice(2, None), but got"
        f" {span!r:.80}."
    )


def describe_episodes(source: Source, positions: Ints | None = None) -> str:
    count = len(source.lengths) if positions is None else len(positions)
    if not count:
        return f"{source.name}, which has no episodes"
    first = source.label(0 if positions is None else int(positions[0]))
    return f"{first}{f' and {count - 1:,} more' if count > 1 else ''} in {source.name}"
