"""Parquet files, with errors that name them, and their columns as NumPy arrays."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from roboreel._model.arrays import Array, Ints, starts_of
from roboreel._model.casting import cast
from roboreel._model.errors import DataError
from roboreel._model.feature import Feature
from roboreel._storage.files import File, FileChangedError
from roboreel._storage.memo import Memo


class _Footer:
    def __init__(self, metadata: pq.FileMetaData) -> None:
        self.metadata = metadata
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        self.group_starts = starts_of(np.array(sizes, np.int64))


_footers: Memo[_Footer] = Memo(1 << 20, lambda footer: footer.metadata.serialized_size)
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


def to_array(column: pa.ChunkedArray, feature: Feature) -> Array:
    """A column in its declared dtype and shape. It may be a read-only view."""
    values = plain(column)
    if feature.is_numeric:
        return _numbers(values, feature)
    cells = values.to_pylist()
    if feature.dtype == "language":
        cells = [[_decode_tool_calls(row) for row in cell or []] for cell in cells]
    elif feature.shape == (1,):
        cells = [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in cells]
    if feature.dtype == "string" and not _holds_text(values.type):
        raise DataError(f"declared as string, but stored as {values.type}.", "column-type")
    return np.fromiter(cells, object, len(cells))


def plain(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """One array, without extension types or dictionary coding."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _numbers(values: pa.Array, feature: Feature) -> Array:
    rows, stored = len(values), []
    while _is_list(values.type):
        if values.null_count and 0 not in feature.shape:
            raise DataError(f"{values.null_count} values are null.", "null-values")
        stored.append(_list_length(values))
        values = plain(values.flatten())
    shape = (rows, *feature.value_shape)
    if len(values) != math.prod(shape) or not _is_same_layout(stored, feature.shape):
        raise DataError(
            f"declared with shape {list(feature.shape)}, but stored with shape {stored or [1]}. "
            "Correct meta/info.json.",
            "column-shape",
        )
    if not len(values):
        return np.empty(shape, feature.dtype)
    kind = values.type
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        raise DataError(f"declared as {feature.dtype}, but stored as {kind}.", "column-type")
    # pandas writes NaN as null, so among floats a null reads as NaN.
    if values.null_count and not (pa.types.is_floating(kind) and "float" in feature.dtype):
        raise DataError(f"{values.null_count} values are null.", "null-values")
    return cast(values.to_numpy(zero_copy_only=False), feature.dtype).reshape(shape)


def _list_length(values: pa.Array) -> int:
    if pa.types.is_fixed_size_list(values.type):
        return int(values.type.list_size)
    least, most = (end.as_py() or 0 for end in pc.min_max(pc.list_value_length(values)).values())
    if least != most:
        raise DataError(f"its rows hold from {least} to {most} values.", "column-shape")
    return int(most)


def _is_same_layout(stored: list[int], declared: tuple[int, ...]) -> bool:
    """Sides of 1 do not count, and a flat list may stand for a matrix or the reverse."""
    ours, theirs = ([side for side in shape if side != 1] for shape in (stored, declared))
    return ours == theirs or min(len(ours), len(theirs)) <= 1


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _holds_text(kind: pa.DataType) -> bool:
    if _is_list(kind):
        return _holds_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def _decode_tool_calls(row: Any) -> Any:
    if not isinstance(row, dict) or not row.get("tool_calls"):
        return row
    try:
        calls = [json.loads(call) if isinstance(call, str) else call for call in row["tool_calls"]]
    except (ValueError, RecursionError) as error:
        raise DataError(f"a tool call is not valid JSON: {error}.", "column-type") from error
    return row | {"tool_calls": calls}
