"""Columns of located rows, a file at a time."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from roboreel._core.arrays import Columns, run_at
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
    low, high = (rows[0], rows[-1]) if isinstance(rows, range) else (rows.min(), rows.max())
    with open_parquet(file) as parquet:
        starts = parquet.group_starts
        groups = range(run_at(starts, low), run_at(starts, high) + 1)
        first = int(starts[groups.start])
        if len(rows) == starts[groups.stop] - first:
            table = parquet.read(keys, groups)
        else:
            table = _recent.get((file, groups, *keys), lambda: parquet.read(keys, groups))
        if isinstance(rows, range):
            return table.slice(rows.start - first, len(rows))
        return table.take(rows - first)


def _joined(runs: list[Rows]) -> Rows:
    spans = [run for run in runs if isinstance(run, range)]
    if len(spans) == len(runs) and all(a.stop == b.start for a, b in itertools.pairwise(spans)):
        return range(spans[0].start, spans[-1].stop)
    return np.concatenate([np.asarray(run, np.int64) for run in runs])
