"""A stream's numbers in the dtype of its feature."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.casting import cast
from roboreel._core.errors import DataError
from roboreel._formats.messages.selectors import Numbers


def as_dtype(numbers: Numbers, values: Array, dtype: str) -> Array:
    try:
        return cast(values, dtype)
    except DataError as error:
        remedy = "Choose a field or slice without that value, or under features another dtype."
        raise error.at(numbers.selector, remedy) from error


def describe_rounding(names: Sequence[str], values: Array, result: Array) -> str | None:
    """Words for a column of whole numbers that `result` does not hold exactly, if there is one."""
    exact = 2**24 if result.dtype == np.float32 else 2**53
    if values.dtype == result.dtype or values.dtype.itemsize < 4:
        return None
    for column in np.flatnonzero(((values > exact) | (values < -exact)).any(axis=0)).tolist():
        recorded, kept = values[:, column].tolist(), result[:, column].tolist()
        if not all(abs(value) < 2**64 and value % 1 == 0 for value in recorded):
            continue
        for before, after in zip(recorded, kept, strict=True):
            if before != after:  # Python compares an int and a float exactly.
                return (
                    f"holds whole numbers that {result.dtype} rounds: {names[column]} is"
                    f" {int(before)}, and is read as {int(after)}. To keep them, list them under"
                    " features with dtype: int64."
                )
        if values.dtype.kind == "f" and result.dtype.kind != "f":
            return (
                f"is read as floats, so {names[column]} may be rounded. To keep it exact, give that"
                " field a selector of its own."
            )
    return None
