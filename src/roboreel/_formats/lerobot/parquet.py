"""Parquet files, with errors that name them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from roboreel._core.arrays import Ints, starts_of
from roboreel._core.errors import DataError
from roboreel._storage.files import File, FileChangedError
from roboreel._storage.lru import LRUCache


class _Footer:
    def __init__(self, metadata: pq.FileMetaData) -> None:
        self.metadata = metadata
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self.group_starts = starts_of(np.array(sizes, np.int64))


_footers: LRUCache[_Footer] = LRUCache(1 << 20, lambda footer: footer.metadata.serialized_size)
"""Parsed, a footer takes some fifteen times its stored size."""


class Parquet:
    """An open file, for one thread."""

    def __init__(self, stream: Any, footer: _Footer) -> None:
        self._reader = pq.ParquetFile(stream, metadata=footer.metadata, pre_buffer=False)
        self.names: list[str] = self._reader.schema_arrow.names
        self.num_rows: int = footer.metadata.num_rows
        self.group_starts: Ints = footer.group_starts

    def read(self, names: list[str] | None = None, groups: range | None = None) -> pa.Table:
        # By leaf number, since pyarrow takes a dotted name as a path: "action" would bring
        # "action.left" along.
        reader = self._reader.reader
        leaves = [
            n for n, path in enumerate(reader.column_paths) if names is None or path[0] in names
        ]
        if groups is None:
            return reader.read_all(column_indices=leaves, use_threads=False)
        return reader.read_row_groups(list(groups), column_indices=leaves, use_threads=False)


@contextlib.contextmanager
def open_parquet(file: File) -> Iterator[Parquet]:
    file.require_content()
    try:
        with file.open_for_arrow() as stream:
            yield Parquet(stream, _footers.get(file, lambda: _Footer(pq.read_metadata(stream))))
    except FileChangedError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(
            f"{file.path} is not a readable parquet file ({str(error).strip()}). It may be cut "
            "off, as when a recording dies before it is finalised."
        ) from error
