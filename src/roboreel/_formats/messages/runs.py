"""A field's numbers for some messages, typed alike whichever way they were read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._formats.messages.encodings.reader import Located
from roboreel._formats.messages.fields import Shape


class Run(NamedTuple):
    """Messages in which the field has one shape."""

    messages: Ints
    values: Array
    """[messages, width]"""
    shape: Shape


Found = tuple[Ints, Iterable[Run]]
"""Neighbouring messages of a channel, and the runs of those that could be read together."""


def common_type(leaves: Sequence[Any]) -> np.dtype[Any]:
    """Arrays keep their type. Scalars are widened as Python widens them, so both paths agree."""

    def kind(leaf: Any) -> Any:
        dtype = leaf.dtype if hasattr(leaf, "dtype") else np.asarray(leaf).dtype
        is_array = isinstance(leaf, np.ndarray) or (
            isinstance(leaf, Located) and leaf.count is not None
        )
        if is_array or dtype == np.uint64:
            return dtype.newbyteorder("=")
        return {"b": bool, "f": np.float64}.get(dtype.kind, np.int64)

    return np.result_type(*{np.dtype(kind(leaf)) for leaf in leaves} or [np.float64])


def side_by_side(columns: Sequence[Array], rows: int, dtype: np.dtype[Any]) -> Array:
    if not columns:
        return np.empty((rows, 0), dtype)
    if len(columns) == 1 and columns[0].dtype == dtype:
        return columns[0]
    with np.errstate(invalid="ignore"):
        return np.concatenate(columns, axis=1, dtype=dtype, casting="unsafe")
