"""Columns and metadata as the Arrow tables that LeRobot expects."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from roboreel._core.feature import Feature

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def rows_table(columns: Mapping[str, Any], features: Mapping[str, Feature]) -> pa.Table:
    """Numbers are arrays; text is lists of cells; an image column is a list of encoded bytes."""
    stored = {key: feature for key, feature in features.items() if feature.dtype != "video"}
    # LeRobot 0.3 opens the tables without info.json, so they must say which columns are images.
    images = {key: {"_type": "Image"} for key, f in stored.items() if f.dtype == "image"}
    return pa.table(
        {key: _column(key, columns[key], feature) for key, feature in stored.items()},
        metadata={"huggingface": json.dumps({"info": {"features": images}})} if images else None,
    )


def tasks_table(texts: Sequence[str], kind: str = "task") -> pa.Table:
    """It tells pandas that the text is the table's index, which is where LeRobot looks for it."""
    types = ((f"{kind}_index", "int64", "int64"), (kind, "unicode", "object"))
    described = [
        {"name": n, "field_name": n, "pandas_type": shown, "numpy_type": stored, "metadata": None}
        for n, shown, stored in types
    ]
    pandas = {"index_columns": [kind], "column_indexes": [], "columns": described}
    columns = {
        f"{kind}_index": pa.array(range(len(texts)), pa.int64()),
        kind: pa.array(texts, pa.string()),
    }
    return pa.table(columns, metadata={"pandas": json.dumps(pandas)})


def language_column(key: str, cells: Sequence[Any]) -> pa.Array:
    text = pa.string()
    fields = [pa.field("role", text), pa.field("content", text), pa.field("style", text)]
    fields += [pa.field("timestamp", pa.float32())] if key != "language_events" else []
    fields += [pa.field("camera", text), pa.field("tool_calls", pa.list_(text))]
    names = [field.name for field in fields]
    if unknown := {name for cell in cells for row in cell for name in row} - {*names}:
        raise ValueError(f"a row has {sorted(unknown)}, but may only have {names}")
    return pa.array(
        [list(map(_encode_tool_calls, cell)) for cell in cells], pa.list_(pa.struct(fields))
    )


def _encode_tool_calls(row: Mapping[str, Any]) -> Mapping[str, Any]:
    calls = row.get("tool_calls")
    return {**row, "tool_calls": [json.dumps(call) for call in calls]} if calls else row


def _column(key: str, values: Any, feature: Feature) -> pa.Array:
    if feature.dtype == "image":
        return pa.array([{"bytes": encoded, "path": None} for encoded in values], _IMAGE)
    if feature.dtype == "language":
        return language_column(key, values)
    if feature.dtype == "string":
        values = np.array(list(values), object)
        column = pa.array(values.ravel(), pa.string())
    else:
        column = pa.array(np.ascontiguousarray(values, feature.dtype).ravel())
    shape = feature.value_shape
    if len(shape) == 1 and shape[0]:
        return pa.FixedSizeListArray.from_arrays(column, shape[0])
    for axis in reversed(range(len(shape))):
        lists = len(values) * int(np.prod(shape[:axis]))
        column = pa.ListArray.from_arrays(
            np.arange(lists + 1, dtype=np.int32) * shape[axis], column
        )
    return column
