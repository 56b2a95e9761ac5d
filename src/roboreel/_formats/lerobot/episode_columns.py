"""Whole episodes' columns: read from their rows, or derived where a standard one is not stored."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from roboreel._core.arrays import Array, Columns, Ints, starts_of, steps_of
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._formats.lerobot.columns import read_pieces
from roboreel._formats.lerobot.rows import RowMap
from roboreel._formats.lerobot.scan import Piece
from roboreel._formats.lerobot.tasks import TaskTable
from roboreel._source.columns import standard_column
from roboreel._source.reader import DatasetInfo


class EpisodeColumns:
    """For episodes that the reader has scanned. It follows the reader's changes to `info`."""

    def __init__(self, info: DatasetInfo, rows: RowMap, tasks: TaskTable) -> None:
        self._info, self._rows, self._tasks = info, rows, tasks

    def read(self, episodes: Sequence[int], keys: Sequence[str]) -> Columns:
        runs = itertools.groupby(episodes, lambda episode: self._derived(episode, keys))
        pieces = [self._read_alike(list(run), keys, derived) for derived, run in runs]
        if len(pieces) == 1:
            return pieces[0]
        pieces.append(read_pieces([], {key: self._info.features[key] for key in keys}))
        return {key: np.concatenate([piece[key] for piece in pieces]) for key in keys}

    def row_times(self, episode: int) -> Array:
        """The timestamps of all its rows, those that were trimmed off too."""
        derived = self._derived(episode, ["timestamp"])
        return self._read_alike([episode], ["timestamp"], derived, whole=True)["timestamp"]

    def stores(self, episode: int, key: str) -> bool:
        return all(key in piece.columns for piece in self._rows.pieces[episode])

    def _derived(self, episode: int, keys: Sequence[str]) -> list[str]:
        """The standard keys that an episode's files lack. `episode_index` is known anyway."""
        return [
            key
            for key in keys
            if key in STANDARD_FEATURES
            and (key == "episode_index" or not self.stores(episode, key))
        ]

    def _read_alike(
        self, episodes: list[int], keys: Sequence[str], derived: list[str], *, whole: bool = False
    ) -> Columns:
        lengths = (self._rows.lengths if whole else self._info.lengths)[episodes]
        pieces = [
            piece
            for episode, length in zip(episodes, lengths.tolist(), strict=True)
            for piece in _first_rows(self._rows.pieces[episode], length)
        ]
        try:
            columns = read_pieces(
                pieces, {key: self._feature(key) for key in keys if key not in derived}
            )
        except DataError as error:
            if len(episodes) == 1:
                raise error.at(
                    f"episode {self._info.episode_indices[episodes[0]]}", LEAVE_OUT
                ) from error
            for episode in episodes:  # To name the episode.
                self._read_alike([episode], keys, derived)
            raise
        if "task_index" in columns:
            self._tasks.confirm(columns["task_index"], episodes, lengths)
        for key in derived:
            columns[key] = self._derive(key, episodes, lengths).astype(
                self._info.features[key].dtype, copy=False
            )
        return {key: columns[key] for key in keys}

    def _feature(self, key: str) -> Feature:
        if key in self._info.absent:
            raise DataError(f"{self._info.name}: {self._info.absent[key]}", "absent-feature")
        return self._info.features[key]

    def _derive(self, key: str, episodes: list[int], lengths: Ints) -> Array:
        if key == "task_index":
            return np.repeat([self._tasks.of_episode(p) for p in episodes], lengths)
        if key == "index":  # It counts the rows that were trimmed off too.
            return np.repeat(starts_of(self._rows.lengths)[episodes], lengths) + steps_of(lengths)
        return standard_column(key, self._info, episodes, lengths)


def _first_rows(pieces: list[Piece], count: int) -> list[Piece]:
    kept = []
    for piece in pieces:
        kept.append(piece if len(piece.rows) <= count else piece._replace(rows=piece.rows[:count]))
        count -= len(kept[-1].rows)
    return kept
