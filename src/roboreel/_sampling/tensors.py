"""Arrays as torch tensors over the same memory. torch is imported only if it is asked for."""

from __future__ import annotations

import importlib
from collections.abc import Callable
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


class Uploader:
    """Copies batches to a device from the threads that make them, on a CUDA stream of its own."""

    def __init__(self, device: Any) -> None:
        self._torch = torch = import_torch("device=")
        try:
            self._device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise UsageError(f"device={device!r} cannot be used: {error}") from error
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None

    def send(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self._stream is None:
            return self._each(to_torch(batch), lambda tensor: tensor.to(self._device))
        with self._torch.cuda.stream(self._stream):
            sent = self._each(
                to_torch(batch),
                lambda tensor: tensor.pin_memory().to(self._device, non_blocking=True),
            )
        self._stream.synchronize()
        return sent

    def receive(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Tell CUDA's allocator that the caller's stream uses this memory now."""
        if self._stream is not None:
            stream = self._torch.cuda.current_stream(self._device)
            self._each(batch, lambda tensor: tensor.record_stream(stream))
        return batch

    def _each(self, batch: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
        return {
            key: self._each(value, change)
            if isinstance(value, dict)
            else value
            if isinstance(value, list)
            else change(value)
            for key, value in batch.items()
        }
