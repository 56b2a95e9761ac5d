"""A change of dtype that never changes a value unnoticed."""

from __future__ import annotations

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError


def cast(values: Array, dtype: str) -> Array:
    """Numbers as another type. Floats may round; nothing else may change.

    Args:
        values: They are returned as they are if they have that type.
        dtype: The name of a NumPy type.

    Raises:
        DataError: A value does not fit the type.
    """
    if values.dtype == dtype:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        result = values.astype(dtype)
    changed = (
        np.isinf(result) & np.isfinite(values) if result.dtype.kind == "f" else result != values
    )
    if changed.any():
        raise DataError(f"declared as {dtype}, but holds {values[changed].flat[0]}.", "column-type")
    return result
