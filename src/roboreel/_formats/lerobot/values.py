"""Arrow columns as NumPy arrays, checked against their declaration."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roboreel._core.arrays import Array
from roboreel._core.casting import cast
from roboreel._core.errors import DataError
from roboreel._core.feature import Feature


def to_array(column: pa.ChunkedArray, feature: Feature) -> Array:
    """A column in its declared dtype and shape. It may be a read-only view."""
    values = plain(column)
    if feature.is_numeric:
        return _numbers(values, feature)
    cells = _language(values) if feature.dtype == "language" else _strings(values, feature)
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
        raise _wrong_shape(feature, stored)
    if not len(values):
        return np.empty(shape, feature.dtype)
    kind = values.type
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        raise DataError(f"declared as {feature.dtype}, but stored as {kind}.", "column-type")
    # pandas writes NaN as null, so among floats a null reads as NaN.
    if values.null_count and not (pa.types.is_floating(kind) and "float" in feature.dtype):
        raise DataError(f"{values.null_count} values are null.", "null-values")
    return cast(as_numpy(values), feature.dtype).reshape(shape)


def as_numpy(values: pa.Array) -> Array:
    """Numbers or booleans, with NaN for a null among floats. It may be a read-only view.

    pyarrow's `to_numpy` imports pandas, and swallows a Ctrl-C that comes meanwhile.
    """
    if pa.types.is_boolean(values.type):
        return as_numpy(values.cast(pa.uint8())).view(bool)
    kind = (
        "f"
        if pa.types.is_floating(values.type)
        else "i"
        if pa.types.is_signed_integer(values.type)
        else "u"
    )
    dtype = np.dtype(f"{kind}{values.type.byte_width}")
    data = values.buffers()[1] or b""
    numbers = np.frombuffer(data, dtype, len(values), values.offset * dtype.itemsize)
    numbers.flags.writeable = False
    return np.where(as_numpy(values.is_null()), np.nan, numbers) if values.null_count else numbers


def _strings(values: pa.Array, feature: Feature) -> list[Any]:
    if not _holds_text(values.type):
        raise DataError(f"declared as string, but stored as {values.type}.", "column-type")
    cells: list[Any] = values.to_pylist()
    if feature.shape == (1,):
        cells = [cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for cell in cells]
    for cell in cells if _is_list(values.type) or feature.value_shape else ():
        if cell is not None and (shape := np.array(cell, object).shape) != feature.value_shape:
            raise _wrong_shape(feature, list(shape))
    return cells


def _language(values: pa.Array) -> list[Any]:
    kind = values.type.value_type if _is_list(values.type) else values.type
    if not pa.types.is_null(kind) and not (_is_list(values.type) and pa.types.is_struct(kind)):
        raise DataError(f"declared as language, but stored as {values.type}.", "column-type")
    return [list(map(_decode_tool_calls, cell or [])) for cell in values.to_pylist()]


def _wrong_shape(feature: Feature, stored: list[int]) -> DataError:
    return DataError(
        f"declared with shape {list(feature.shape)}, but stored with shape {stored or [1]}. "
        "Correct meta/info.json.",
        "column-shape",
    )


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
