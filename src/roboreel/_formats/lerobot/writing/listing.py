"""The metadata that lists a saved episode, in each version's form."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa

from roboreel._core.arrays import Array
from roboreel._formats.lerobot.writing.draft import Draft
from roboreel._formats.lerobot.writing.layout import Layout

STATS_PATH = "meta/stats.json"
EPISODE_STATS_JSONL = "meta/episodes_stats.jsonl"

FeatureStatistics = Mapping[str, Mapping[str, Array]]


def stats_as_lists(statistics: FeatureStatistics) -> dict[str, dict[str, Any]]:
    return {
        key: {name: v.tolist() for name, v in named.items()} for key, named in statistics.items()
    }


def json_bytes(value: Any, indent: int | None = None) -> bytes:
    return json.dumps(value, indent=indent, ensure_ascii=False, default=str).encode() + b"\n"


def json_lines(rows: Sequence[Any]) -> bytes:
    return b"".join(map(json_bytes, rows))


def v2_entry(draft: Draft, extra: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "episode_index": draft.episode,
        "tasks": list(draft.tasks),
        "length": draft.length,
        **extra,
    }


def v2_statistics(draft: Draft, statistics: FeatureStatistics) -> dict[str, Any]:
    """LeRobot 0.3 refuses a dataset unless every key with "image" in it has three channels here.

    So depth is stated three times, and other such keys have their statistics in stats.json only.
    """
    fitting = {}
    for key, named in statistics.items():
        if "image" not in key:
            fitting[key] = named
        elif named["min"].shape in ((1, 1, 1), (3, 1, 1)):
            fitting[key] = {
                name: values if name == "count" else np.broadcast_to(values, (3, 1, 1))
                for name, values in named.items()
            }
    return {"episode_index": draft.episode, "stats": stats_as_lists(fitting)}


def v3_entry(
    draft: Draft,
    layout: Layout,
    pointer: tuple[int, int],
    statistics: FeatureStatistics,
    extra: Mapping[str, Any],
    like: pa.Schema | None,
) -> pa.Table:
    """A table of one row. LeRobot needs one schema in all these tables, so it follows `like`."""
    entry = v2_entry(draft, extra)
    entry |= {
        "dataset_from_index": draft.first_row,
        "dataset_to_index": draft.first_row + draft.length,
    }
    for prefix in ("data", *(f"videos/{key}" for key in layout.video_keys), "meta/episodes"):
        entry[f"{prefix}/chunk_index"], entry[f"{prefix}/file_index"] = pointer
        if prefix.startswith("videos/"):
            entry[f"{prefix}/from_timestamp"] = 0.0
            entry[f"{prefix}/to_timestamp"] = draft.length / layout.fps
    for key, named in statistics.items():
        entry |= {f"stats/{key}/{name}": values for name, values in named.items()}
    if like is None:
        return pa.table({name: _cell(value, None) for name, value in entry.items()})
    return pa.table([_cell(entry.get(field.name), field.type) for field in like], schema=like)


def _cell(value: Any, kind: pa.DataType | None) -> pa.Array:
    """Statistics that do not fit the shape or type of the other episodes' are left null."""
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1).cast(kind or value.type)
    if isinstance(value, np.ndarray) and kind is None:
        value = value.tolist()
    elif isinstance(value, np.ndarray):
        depth, inner = 0, cast(Any, kind)
        while pa.types.is_list(inner):
            depth, inner = depth + 1, inner.value_type
        with np.errstate(invalid="ignore"):
            typed: Array = value.astype(_numpy_type(inner))
        fits = depth == value.ndim and np.array_equal(typed, value, equal_nan=True)
        value = typed.tolist() if fits else None
    return pa.array([value], kind)


def _numpy_type(kind: pa.DataType) -> type:
    if pa.types.is_boolean(kind):
        return bool
    return int if pa.types.is_integer(kind) else float
