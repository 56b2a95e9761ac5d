"""Calling a user's function for each episode, at about the cost of reading its columns once."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from roboreel._core.arrays import Array, starts_of
from roboreel._core.errors import DataError, UsageError
from roboreel._source.episode import Episode

if TYPE_CHECKING:
    from roboreel._source.source import Source

T = TypeVar("T")

_SCANNED_AT_ONCE = 8192


class NoEpisodesError(UsageError):
    """An edit leaves nothing of a source."""


def map_episodes(
    source: Source,
    function: Callable[[Episode], Any],
    check: Callable[[Any, Episode], T],
    positions: Sequence[int] | None = None,
) -> Iterator[tuple[int, T]]:
    """Each position with its checked result. Episodes without steps are skipped."""
    if not callable(function):
        raise UsageError(f"Expected a function of an episode, found {function!r:.80}.")
    positions = range(len(source.lengths)) if positions is None else positions
    for start in range(0, len(positions), _SCANNED_AT_ONCE):
        ahead = _ReadAhead(source, some := positions[start : start + _SCANNED_AT_ONCE])
        for position, declared in zip(some, source.lengths[list(some)].tolist(), strict=True):
            episode = _Visited(source, position, ahead)
            if not declared and not episode.length:
                continue
            try:
                result = check(function(episode), episode)
            except UsageError as error:
                raise UsageError(f"{source.label(position)}: {error}") from error
            except Exception as error:
                if sys.version_info >= (3, 11) and not isinstance(error, DataError):
                    error.add_note(f"This was for {source.label(position)} of {source.name}.")
                raise
            yield position, result


class _ReadAhead:
    """Nothing is scanned or read until it is asked for, so damage that is left out is harmless."""

    def __init__(self, source: Source, positions: Sequence[int]) -> None:
        self._source, self._positions = source, positions
        self._groups: dict[int, Sequence[int]] | None = None
        self._group: Sequence[int] = ()
        self._rows: dict[int, slice] = {}
        self._columns: dict[str, Array | None] = {}

    def length(self, position: int) -> int:
        if position not in self._rows:
            self._enter(position)
        rows = self._rows[position]
        return int(rows.stop - rows.start)

    def column(self, key: str, position: int) -> Array:
        if position not in self._rows:
            self._enter(position)
        if key not in self._columns:
            self._source.feature(key)
            self._columns[key] = None
            with contextlib.suppress(DataError):  # It recurs for the episode that has it.
                self._columns[key] = self._source.read(self._group, [key])[key]
        if (column := self._columns[key]) is None:
            return self._source.read([position], [key])[key]
        return column[self._rows[position]].copy()

    def _enter(self, position: int) -> None:
        source = self._source
        if self._groups is None:
            self._groups = {}
            with contextlib.suppress(DataError):  # Likewise.
                source.scan(self._positions)
                self._groups = {p: g for g in source.read_groups(self._positions) for p in g}
        if position not in self._groups:
            source.scan([position])
        self._group, self._columns = self._groups.get(position, [position]), {}
        starts = starts_of(source.lengths[list(self._group)]).tolist()
        self._rows = dict(zip(self._group, map(slice, starts, starts[1:]), strict=True))


class _Visited(Episode):
    def __init__(self, source: Source, position: int, ahead: _ReadAhead) -> None:
        self.source, self.position, self._ahead = source, position, ahead

    @property
    def length(self) -> int:
        return self._ahead.length(self.position)

    def __getitem__(self, key: str) -> Array:
        feature = self.source.features.get(key)
        if feature is None or feature.is_camera:
            return super().__getitem__(key)
        return self._ahead.column(key, self.position)
