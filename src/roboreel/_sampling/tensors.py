"""Arrays as torch tensors over the same memory. torch is imported only if it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from roboreel._core.errors import UsageError, require_choice
from roboreel._core.optional import import_optional

Output = Literal["numpy", "torch"]


def require_output(output: Output) -> None:
    require_choice("output", output, ("numpy", "torch"))
    if output == "torch":
        import_optional("torch", 'output="torch"')


def map_leaves(change: Callable[[Any], Any], batch: dict[str, Any]) -> dict[str, Any]:
    """A batch with `change` applied to each array or list in it, however deep."""
    return {
        key: map_leaves(change, value) if isinstance(value, dict) else change(value)
        for key, value in batch.items()
    }


def to_torch(batch: dict[str, Any]) -> dict[str, Any]:
    convert = import_optional("torch", "A tensor").from_numpy
    return map_leaves(lambda leaf: convert(leaf) if isinstance(leaf, np.ndarray) else leaf, batch)


class Uploader:
    """Copies batches to a device from the threads that make them, on a CUDA stream of its own."""

    def __init__(self, device: Any) -> None:
        self._torch = torch = import_optional("torch", "device=")
        try:
            self._device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise UsageError(f"device={device!r} cannot be used: {error}") from error
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None

    def send(self, batch: dict[str, Any]) -> dict[str, Any]:
        if self._stream is None:
            return _each_tensor(to_torch(batch), lambda tensor: tensor.to(self._device))
        with self._torch.cuda.stream(self._stream):
            sent = _each_tensor(
                to_torch(batch),
                lambda tensor: tensor.pin_memory().to(self._device, non_blocking=True),
            )
        self._stream.synchronize()
        return sent

    def receive(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Tell CUDA's allocator that the caller's stream uses this memory now."""
        if self._stream is not None:
            stream = self._torch.cuda.current_stream(self._device)
            _each_tensor(batch, lambda tensor: tensor.record_stream(stream))
        return batch


def _each_tensor(batch: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    return map_leaves(lambda leaf: leaf if isinstance(leaf, list) else change(leaf), batch)
