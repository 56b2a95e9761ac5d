"""Arrays as torch tensors over the same memory. torch is imported only if it is asked for."""

from __future__ import annotations

import importlib
from typing import Any, Literal

import numpy as np

from roboreel._model.errors import UsageError, require_choice

Output = Literal["numpy", "torch"]


def require_output(output: Output) -> None:
    require_choice("output", output, ("numpy", "torch"))
    if output == "torch":
        import_torch('output="torch"')


def import_torch(purpose: str) -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        raise UsageError(
            f'{purpose} needs PyTorch. Install it with "pip install torch".'
        ) from error


def to_torch(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return import_torch("A tensor").from_numpy(value)
    if isinstance(value, dict):
        return {key: to_torch(item) for key, item in value.items()}
    return value
