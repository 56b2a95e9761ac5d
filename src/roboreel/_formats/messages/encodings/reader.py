"""Checked access to a binary message, which can also note where its numbers lie.

The CDR, ROS 1 and FlatBuffers decoders go through a `Reader`. Given a `Tracer` instead, the same
code returns the place of every number, and the tracer knows which bytes decided those places. Any
message with the same such bytes has the same layout: that is the whole column path.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from roboreel._core.errors import DataError


class Number:
    """A numeric type with its byte order."""

    def __init__(self, code: str, order: str = "<") -> None:
        self.layout = struct.Struct(order + code)
        self.dtype = np.dtype(order + code)
        self.size = self.layout.size


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._allowance = 4096 + 8 * len(data)

    def structure(self, kind: Number, at: int) -> int:
        """A length, offset or tag: an integer that decides where other things lie."""
        self.require(at, kind.size)
        return int(kind.layout.unpack_from(self.data, at)[0])

    def number(self, kind: Number, at: int) -> Any:
        self.require(at, kind.size)
        return kind.layout.unpack_from(self.data, at)[0]

    def array(self, kind: Number, at: int, count: int) -> Any:
        self.require(at, count * kind.size)
        return np.frombuffer(self.data, kind.dtype, count, at)

    def text(self, at: int, size: int) -> str:
        return self.raw_text(at, size).decode(errors="replace")

    def raw_text(self, at: int, size: int) -> bytes:
        self.require(at, size)
        self.spend(size // 8)
        return self.data[at : at + size]

    def require(self, at: int, size: int) -> None:
        if at < 0 or at + size > len(self.data):
            raise DataError(
                f"its schema puts {size:,} bytes at byte {at:,}, but it has only"
                f" {len(self.data):,}.",
                "bad-message",
            )

    def spend(self, objects: int) -> None:
        """Stop a small message from unfolding into a huge one."""
        self._allowance -= objects
        if self._allowance < 0:
            raise DataError(f"its {len(self.data):,} bytes claim to hold far more.", "over-limit")


@dataclass(frozen=True)
class Located:
    """Where a number lies, or with `count` an array of them."""

    dtype: np.dtype[Any]
    offset: int
    count: int | None = None

    def __len__(self) -> int:
        return 1 if self.count is None else self.count

    def __getitem__(self, which: int | slice) -> Located:
        chosen = range(len(self))[which]
        if isinstance(chosen, int):
            return Located(self.dtype, self.offset + chosen * self.dtype.itemsize)
        return Located(self.dtype, self.offset + chosen.start * self.dtype.itemsize, len(chosen))


class Tracer(Reader):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.deciding = np.zeros(len(data), bool)
        """The bytes of structure and of text, which may be names."""

    def structure(self, kind: Number, at: int) -> int:
        value = super().structure(kind, at)
        self.deciding[at : at + kind.size] = True
        return value

    def number(self, kind: Number, at: int) -> Located:
        self.require(at, kind.size)
        return Located(kind.dtype, at)

    def array(self, kind: Number, at: int, count: int) -> Located:
        self.require(at, count * kind.size)
        return Located(kind.dtype, at, count)

    def raw_text(self, at: int, size: int) -> bytes:
        value = super().raw_text(at, size)
        self.deciding[at : at + size] = True
        return value
