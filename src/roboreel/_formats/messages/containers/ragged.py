"""Messages of any sizes, end to end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from roboreel._core.arrays import Array, Ints, starts_of


@dataclass(frozen=True, eq=False)
class Ragged:
    data: Array
    bounds: Ints
    """Where each message starts, from 0, and last where they end."""

    @staticmethod
    def of(messages: Sequence[bytes]) -> Ragged:
        sizes = np.array([len(message) for message in messages])
        return Ragged(np.frombuffer(b"".join(messages), np.uint8), starts_of(sizes))

    @staticmethod
    def of_rows(matrix: Array) -> Ragged:
        return Ragged(matrix.ravel(), np.arange(len(matrix) + 1) * matrix.shape[1])

    @staticmethod
    def cut(data: Array, starts: Ints, stops: Ints) -> Ragged:
        """A copy of these stretches of `data`, which rise and do not overlap."""
        with_gaps = Ragged(data, np.stack([starts, stops], axis=-1, dtype=np.int64).ravel())
        return with_gaps.only(np.arange(0, 2 * starts.size, 2))

    @staticmethod
    def joined(parts: Sequence[Ragged]) -> Ragged:
        return _from_arrow(pa.concat_arrays([part.to_arrow() for part in parts]))

    @property
    def count(self) -> int:
        return len(self.bounds) - 1

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.bounds.nbytes

    @property
    def first(self) -> bytes:
        return self.data[: self.bounds[1]].tobytes()

    def only(self, places: Ints) -> Ragged:
        indices = pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(places)])
        return _from_arrow(self.to_arrow().take(indices))

    def to_arrow(self, *, is_text: bool = False) -> pa.Array:
        """Without a copy."""
        kind = pa.large_string() if is_text else pa.large_binary()
        buffers = [None, pa.py_buffer(self.bounds), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(kind, self.count, buffers)


def _from_arrow(values: pa.Array) -> Ragged:
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(values) + 1)
    return Ragged(np.frombuffer(data, np.uint8, bounds[-1]), bounds)
