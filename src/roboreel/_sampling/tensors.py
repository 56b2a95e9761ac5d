"""Arrays as torch tensors over the same memory. torch is imported only if it is asked for."""

from __future__ import annotations

import threading
from typing import Any, Literal

import numpy as np

from roboreel._core.arguments import require_choice
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._core.optional import import_optional
from roboreel._sampling.batches import Batch, map_leaves
from roboreel._sampling.frames import Frames

Output = Literal["numpy", "torch"]


def require_output(output: Output) -> None:
    require_choice("output", output, ("numpy", "torch"))
    if output == "torch":
        import_optional("torch", 'output="torch"')


def to_torch(batch: Batch) -> Batch:
    convert = import_optional("torch", "A tensor").from_numpy
    return map_leaves(
        lambda leaf: convert(_forwards(leaf)) if isinstance(leaf, np.ndarray) else leaf, batch
    )


class Uploader:
    """Copies batches to a device from the threads that make them, on a CUDA stream of its own."""

    def __init__(self, device: Any) -> None:
        self._torch = torch = import_optional("torch", "device=")
        try:
            self._device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise UsageError(f"device={device!r} cannot be used: {error}") from error
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None

    def send(self, batch: Batch) -> Batch:
        """Image transforms that have not run yet run on the device."""
        if self._stream is None:
            return map_leaves(self._sent, batch)
        # A new thread starts on GPU 0, where pinning would leave a context from every rank. A
        # `with` block would go back there as it ends, so the device is set for good. The main
        # thread is the user's, and keeps its own.
        cuda = self._torch.cuda
        if threading.current_thread() is not threading.main_thread():
            cuda.set_device(self._device)
        with cuda.device(self._device), cuda.stream(self._stream):
            sent = map_leaves(self._sent, batch)
        self._stream.synchronize()
        return sent

    def _sent(self, leaf: Any) -> Any:
        if isinstance(leaf, Frames):
            return leaf.tensor(self._upload)
        return leaf if isinstance(leaf, list) else self._upload(leaf)

    def _upload(self, values: Array) -> Any:
        tensor = self._torch.as_tensor(_forwards(values))
        if self._stream is None:
            return tensor.to(self._device)
        # A pinned copy keeps the strides, so that of a broadcast array could not be filled.
        return tensor.contiguous().pin_memory().to(self._device, non_blocking=True)

    def receive(self, batch: Batch) -> Batch:
        """Tell CUDA's allocator that the caller's stream uses this memory now."""
        if self._stream is not None:
            stream = self._torch.cuda.current_stream(self._device)
            map_leaves(lambda leaf: isinstance(leaf, list) or leaf.record_stream(stream), batch)
        return batch


def _forwards(values: Any) -> Any:
    """A transform may give a reversed view, which no tensor can be."""
    is_reversed = isinstance(values, np.ndarray) and min(values.strides, default=0) < 0
    return values.copy() if is_reversed else values
