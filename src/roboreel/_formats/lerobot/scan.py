"""Which episodes a data file holds, and in which rows."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from roboreel._core.arrays import Ints, run_at, starts_of
from roboreel._core.errors import DataError
from roboreel._core.feature import Feature
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._formats.lerobot.values import to_array
from roboreel._storage.files import File
from roboreel._storage.records import Record, load_record, save_record

Rows = range | Ints
UNNUMBERED = -1
"""Stands for the `episode_index` of rows that have none."""
_WORTH_REMEMBERING = 4 << 20
_FORMAT = 1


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
    """A large file whose rows are in order is scanned once, and then known from the cache."""
    if file.size < _WORTH_REMEMBERING:
        return _scan_rows(file)
    name = f"episodes of {file.path}", f"{_FORMAT} {file.version}"
    if (record := load_record(*name)) is not None:
        return _restored(file, record)
    scan = _scan_rows(file)
    if scan.pieces and all(isinstance(piece.rows, range) for piece in scan.pieces.values()):
        save_record(*name, _stored(scan))
    return scan


def _stored(scan: Scan) -> Record:
    pieces = list(scan.pieces.values())
    facts = {
        "columns": sorted(pieces[0].columns),
        "tasks": sorted(scan.task_indices),
        "repeating": sorted(scan.repeating),
    }
    runs = list(scan.pieces), [len(each.rows) for each in pieces], [each.group for each in pieces]
    return Record(facts, {"runs": np.array(runs, np.int64)})


def _restored(file: File, record: Record) -> Scan:
    facts, (numbers, lengths, groups) = record.facts, record.arrays["runs"]
    columns = _interned(frozenset(facts["columns"]))
    pieces = _pieces(file, columns, numbers.tolist(), starts_of(lengths).tolist(), groups)
    return Scan(pieces, frozenset(facts["tasks"]), frozenset(facts["repeating"]))


def _scan_rows(file: File) -> Scan:
    with open_parquet(file) as parquet:
        columns = _interned(frozenset(parquet.names))
        table = parquet.read(["episode_index", "frame_index", "task_index"])
    whole = Piece(file, columns, range(parquet.num_rows))
    tasks: frozenset[int] = frozenset()
    with contextlib.suppress(DataError):  # That is for whoever reads this column to hear.
        if "task_index" in columns:
            column = _integers(table, "task_index", whole)
            tasks = frozenset(column[_run_starts(column)].tolist())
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
    starts = _run_starts(episodes).tolist()
    falls = (np.flatnonzero(frames[1:] < frames[:-1]) + 1).tolist()
    numbers = episodes[starts].tolist()
    if len(set(numbers)) < len(numbers) or not set(falls) <= set(starts):
        return {}
    groups = run_at(group_starts, np.array(starts))
    return _pieces(whole.file, whole.columns, numbers, [*starts, len(episodes)], groups)


def _pieces(
    file: File, columns: frozenset[str], numbers: list[int], bounds: list[int], groups: Ints
) -> dict[int, Piece]:
    runs = map(range, bounds, bounds[1:])
    return {
        number: Piece(file, columns, rows, group)
        for number, rows, group in zip(numbers, runs, groups.tolist(), strict=True)
    }


def _run_starts(values: Ints) -> Ints:
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return np.flatnonzero(is_new)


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
