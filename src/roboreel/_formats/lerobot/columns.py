"""Columns of located rows, a file at a time."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from roboreel._core.arrays import Columns, Ints, run_at
from roboreel._core.errors import DataError
from roboreel._core.feature import Feature
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._formats.lerobot.scan import Piece, Rows
from roboreel._formats.lerobot.values import to_array
from roboreel._source.columns import empty_column
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache

_recent: MemoryCache[pa.Table] = MemoryCache(64 << 20, lambda table: table.nbytes)
"""Row groups that hold more than was asked for, so that going episode by episode stays linear."""


def read_pieces(pieces: Sequence[Piece], features: Mapping[str, Feature]) -> Columns:
    """These features for the pieces' rows, one piece after another."""
    count = sum(len(piece.rows) for piece in pieces)
    columns = {key: empty_column(count, feature) for key, feature in features.items()}
    start = 0
    for file, run in itertools.groupby(pieces, lambda piece: piece.file):
        rows = _joined([piece.rows for piece in run])
        if not len(rows) or not features:
            continue
        table = _read_rows(file, list(features), rows)
        for key, feature in features.items():
            try:
                if key not in table.column_names:
                    raise DataError("the file has no such column.", "missing-column")
                columns[key][start : start + len(rows)] = to_array(table[key], feature)
            except DataError as error:
                raise error.at(f"{key} in {file.path}") from error
        start += len(rows)
    return columns


def _read_rows(file: File, keys: list[str], rows: Rows) -> pa.Table:
    with open_parquet(file) as parquet:
        groups, rows = _in_groups(parquet.group_starts, rows)
        if len(rows) == np.diff(parquet.group_starts)[groups].sum():
            table = parquet.read(keys, groups)
        else:
            table = _recent.get((file, *groups, *keys), lambda: parquet.read(keys, groups))
        return table.slice(rows.start, len(rows)) if isinstance(rows, range) else _take(table, rows)


def _in_groups(starts: Ints, rows: Rows) -> tuple[list[int], Rows]:
    """The row groups that hold these rows, and the rows' places in those groups alone."""
    if isinstance(rows, range):
        first, last = run_at(starts, rows[0]), run_at(starts, rows[-1])
        start = rows.start - int(starts[first])
        return list(range(first, last + 1)), range(start, start + len(rows))
    own = run_at(starts, rows)
    is_used = np.bincount(own, minlength=len(starts) - 1) > 0
    skipped = np.cumsum(np.diff(starts) * ~is_used)
    return np.flatnonzero(is_used).tolist(), rows - skipped[own]


def _take(table: pa.Table, rows: Ints) -> pa.Table:
    if len(rows) == len(table) and (rows == np.arange(len(rows))).all():
        return table
    # Given a NumPy array, pyarrow imports pandas.
    return table.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))


def _joined(runs: list[Rows]) -> Rows:
    spans = [run for run in runs if isinstance(run, range)]
    if len(spans) == len(runs) and all(a.stop == b.start for a, b in itertools.pairwise(spans)):
        return range(spans[0].start, spans[-1].stop)
    return np.concatenate(
        [np.arange(run.start, run.stop) if isinstance(run, range) else run for run in runs]
    )
