"""Which episodes a data file holds, and in which rows."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roboreel._core.arrays import Ints, run_at
from roboreel._core.errors import DataError
from roboreel._core.feature import Feature
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._formats.lerobot.values import to_array
from roboreel._storage.files import File

Rows = range | Ints
UNNUMBERED = -1
"""Stands for the `episode_index` of rows that have none."""


class Piece(NamedTuple):
    """Rows of one episode in one file, in step order."""

    file: File
    columns: frozenset[str]
    rows: Rows
    group: int = 0
    """The row group in which they start, where they are one run."""
    starts_over: bool = False
    """Whether their `frame_index` does, as when two recordings got one number."""


@dataclass(frozen=True)
class Scan:
    pieces: dict[int, Piece]
    """By the `episode_index` that the rows carry."""
    task_indices: frozenset[int] = frozenset()
    repeating: frozenset[int] = frozenset()
    """The episodes in which two neighbouring rows have one `frame_index`."""


NO_ROWS = Scan({})


def scan_file(file: File) -> Scan:
    with open_parquet(file) as parquet:
        columns = _interned(frozenset(parquet.names))
        table = parquet.read(["episode_index", "frame_index", "task_index"])
    whole = Piece(file, columns, range(parquet.num_rows))
    tasks: frozenset[int] = frozenset()
    with contextlib.suppress(DataError):  # That is for whoever reads this column to hear.
        if "task_index" in columns:
            tasks = frozenset(pc.unique(_integers(table, "task_index", whole)).to_pylist())
    if "episode_index" not in columns:
        return Scan({UNNUMBERED: whole}, tasks)
    if not parquet.num_rows:
        return NO_ROWS
    episodes, frames = (_integers(table, name, whole) for name in ("episode_index", "frame_index"))
    in_order = _as_runs(whole, episodes, frames, parquet.group_starts)
    same = np.flatnonzero(frames[1:] == frames[:-1]) if frames.any() else np.empty(0, np.int64)
    repeating = frozenset(episodes[same][episodes[same] == episodes[same + 1]].tolist())
    return Scan(in_order or _by_sorting(whole, episodes, frames), tasks, repeating)


def _as_runs(whole: Piece, episodes: Ints, frames: Ints, group_starts: Ints) -> dict[int, Piece]:
    """Each episode's rows, if all are one run in step order. Otherwise nothing."""
    starts = [0, *(np.flatnonzero(episodes[1:] != episodes[:-1]) + 1).tolist()]
    falls = (np.flatnonzero(frames[1:] < frames[:-1]) + 1).tolist()
    numbers = episodes[starts].tolist()
    if len(set(numbers)) < len(numbers) or not set(falls) <= set(starts):
        return {}
    runs = map(range, starts, [*starts[1:], len(episodes)])
    groups = run_at(group_starts, np.array(starts)).tolist()
    return {
        number: Piece(whole.file, whole.columns, rows, group)
        for number, rows, group in zip(numbers, runs, groups, strict=True)
    }


def _by_sorting(whole: Piece, episodes: Ints, frames: Ints) -> dict[int, Piece]:
    order, pieces = np.lexsort((frames, episodes)), {}
    for rows in np.split(order, np.flatnonzero(np.diff(episodes[order])) + 1):
        starts_over = bool((np.diff(rows) < 0).any() and not np.diff(frames[rows]).all())
        pieces[int(episodes[rows[0]])] = whole._replace(rows=rows, starts_over=starts_over)
    return pieces


def _integers(table: pa.Table, name: str, whole: Piece) -> Ints:
    """A column of a whole file, or zeros if it has none."""
    if name not in whole.columns:
        return np.zeros(len(whole.rows), np.int64)
    try:
        return to_array(table[name], Feature("int64", (1,)))
    except DataError as error:
        raise error.at(f"{name} in {whole.file.path}") from error


@functools.lru_cache(maxsize=64)
def _interned(columns: frozenset[str]) -> frozenset[str]:
    return columns
