"""The rows of a language column name times and cameras, which must follow a view's edits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from roboreel._core.arrays import Array

_Row = dict[str, Any]


def retimed(cells: Array, before: Array, after: Array) -> Array:
    """One episode's cells, whose steps had the times `before` and now have those `after`.

    A row from before the first step gets a time below zero, which keeps the rows in order.
    """

    def move(row: _Row) -> _Row:
        if (time := row.get("timestamp")) is None:
            return row
        moved = float(np.float32(time - float(before[0])))
        # Rounding must not put a row behind the first step that it holds for.
        if (step := int(np.searchsorted(before, time))) < len(after):
            moved = min(moved, float(after[step]))
        return row | {"timestamp": moved}

    return _with_rows(cells, move)


def with_cameras(cells: Array, renames: Mapping[str, str]) -> Array:
    def follow(row: _Row) -> _Row:
        return row | {"camera": renames[row["camera"]]} if row.get("camera") in renames else row

    return _with_rows(cells, follow)


def _with_rows(cells: Array, change: Callable[[_Row], _Row]) -> Array:
    changed = np.empty(len(cells), object)
    for step, cell in enumerate(cells):
        changed[step] = cell and list(map(change, cell))
    return changed
