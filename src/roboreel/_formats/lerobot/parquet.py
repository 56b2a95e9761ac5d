"""Parquet files, with errors that name them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roboreel._core.arrays import Ints, starts_of
from roboreel._core.errors import DataError
from roboreel._storage.files import File
from roboreel._storage.lru import MemoryCache


class _Footer:
    def __init__(self, metadata: pq.FileMetaData) -> None:
        self.metadata = metadata
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self.group_starts = starts_of(np.array(sizes, np.int64))


_footers: MemoryCache[_Footer] = MemoryCache(
    15 << 20, lambda footer: 15 * footer.metadata.serialized_size
)
"""Parsed, a footer takes some fifteen times its stored size."""


class Parquet:
    """An open file, for one thread."""

    def __init__(self, path: str, stream: Any, footer: _Footer) -> None:
        self._path = path
        self._reader = pq.ParquetFile(
            stream, metadata=footer.metadata, pre_buffer=False, page_checksum_verification=True
        )
        self.names: list[str] = self._reader.schema_arrow.names
        self.num_rows: int = footer.metadata.num_rows
        self.group_starts: Ints = footer.group_starts

    def read(self, names: list[str] | None = None, groups: Sequence[int] | None = None) -> pa.Table:
        # By leaf number, since pyarrow takes a dotted name as a path: "action" would bring
        # "action.left" along.
        reader = self._reader.reader
        leaves = [
            n for n, path in enumerate(reader.column_paths) if names is None or path[0] in names
        ]
        if groups is None:
            table = reader.read_all(column_indices=leaves, use_threads=False)
        else:
            table = reader.read_row_groups(list(groups), column_indices=leaves, use_threads=False)
        return table if len(set(self.names)) == len(self.names) else self._each_name_once(table)

    def _each_name_once(self, table: pa.Table) -> pa.Table:
        columns: dict[str, pa.ChunkedArray] = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if columns.setdefault(name, column) is not column and not column.equals(columns[name]):
                raise DataError(
                    f"{self._path} has two columns named {name}, with different values. Remove the"
                    " wrong one.",
                    "bad-metadata",
                )
        return pa.table(columns)


@contextlib.contextmanager
def open_parquet(file: File) -> Iterator[Parquet]:
    """Pages that carry a checksum are verified as they are read."""
    file.require_content()
    try:
        with file.open_for_arrow() as stream:
            footer = _footers.get(file, lambda: _Footer(pq.read_metadata(stream)))
            yield Parquet(file.path, stream, footer)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        file.require_unchanged()
        raise _unreadable(file, str(error).strip()) from error
    file.require_unchanged()


def _unreadable(file: File, why: str) -> DataError:
    if "CRC checksum" in why:
        return DataError(
            f"{file.path} is damaged: a page does not match its checksum. Copy it again.",
            "checksum",
        )
    return DataError(
        f"{file.path} is not a readable parquet file ({why}). It may be cut off, as when a "
        "recording dies before it is finalised."
    )
