"""The arrays of a Zarr store.

zarr itself is not used: it fills missing chunks in silence, runs any codec that a file names, and
its reader for version 3 needs Python 3.11.
"""

from __future__ import annotations

import copy
import functools
import itertools
import lzma
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._formats.arrays.tree import Array, Stored
from roboreel._formats.zarr.codecs import Codec
from roboreel._formats.zarr.files import FolderFiles, ZipFiles
from roboreel._formats.zarr.metadata import Metadata, Steps
from roboreel.formats import DataError, MemoryCache, Notices, UsageError

_DAMAGE = ValueError, RuntimeError, TypeError, OSError, EOFError, zlib.error, lzma.LZMAError
_EMPTY = 2**64 - 1

_chunks: MemoryCache[Array | None] = MemoryCache(64 << 20, lambda a: 200 + getattr(a, "nbytes", 0))
"""Chunks of numbers, each of which may hold many episodes."""


class ZarrArray(Stored):
    def __init__(
        self, name: str, path: str, about: Metadata, files: FolderFiles | ZipFiles, notices: Notices
    ) -> None:
        self.name, self.shape, self.dtype = name, about.shape, about.dtype
        self.chunk = about.chunks[0] if about.chunks else 1
        self._path, self._about, self._files, self._notices = path, about, files, notices
        self._is_camera = False

    @functools.cached_property
    def version(self) -> str:
        prefix = f"{self._path}/"
        return self._files.version(name for name in self._files.names if name.startswith(prefix))

    def for_camera(self) -> Stored:
        strict = copy.copy(self)
        strict._is_camera = True
        return strict

    def read(self, start: int, stop: int) -> Array:
        self.require_readable_size(stop - start)
        shape, chunks = self.shape or (1,), self._about.chunks or (1,)
        lows, highs = (start, *[0] * len(shape[1:])), (stop, *shape[1:])
        axes = [
            [_overlap(number, side, low, high) for number in range(low // side, -(-high // side))]
            for side, low, high in zip(chunks, lows, highs, strict=True)
        ]
        out = np.empty((stop - start, *shape[1:]), self.dtype)
        for overlaps in itertools.product(*axes):
            index, there, here = zip(*overlaps, strict=True)
            if (chunk := self._kept_chunk(index)) is None:
                out[here] = self._fill_value(index)
            elif chunk[there].shape == out.shape:
                return np.asarray(chunk[there])
            else:
                out[here] = chunk[there]
        return out

    def _kept_chunk(self, index: tuple[int, ...]) -> Array | None:
        if self._is_camera and len(self.shape) > 2:
            return self._chunk(index)
        return _chunks.get((self.name, self.version, index), lambda: self._chunk(index))

    def _chunk(self, index: tuple[int, ...]) -> Array | None:
        about = self._about
        chunks, axes = about.chunks or (1,), about.axes or (0,)
        try:
            if (data := self._stored_bytes(index)) is None:
                return None
            for codec in self._codecs:
                data = codec.decode(data)
            shape = [chunks[axis] for axis in axes]
            if self._codecs and self._codecs[-1].is_image:
                _require_sides(data.shape, shape)
            values = np.asarray(data, object) if self.dtype.hasobject else _viewed(data, self.dtype)
            return values.reshape(shape).transpose(np.argsort(axes))
        except UsageError:
            raise
        except _DAMAGE as error:
            raise DataError(
                f"{self.name}: chunk {self._file_name(index)} is damaged ({error}). Copy it again.",
                "damaged",
            ) from error

    @functools.cached_property
    def _codecs(self) -> list[Codec]:
        return self._made(self._about.codecs)

    def _made(self, steps: Steps) -> list[Codec]:
        return [Codec(name, settings, self.name) for name, settings in steps]

    def _stored_bytes(self, index: tuple[int, ...]) -> Any:
        if (name := f"{self._path}/{self._file_name(index)}") not in self._files.names:
            return None
        if (shards := self._about.shards) is None:
            return self._files.read(name)
        size = 16 * math.prod(shards.counts) + 4 * len(shards.index_codecs)
        table = self._files.read_part(name, 0 if shards.has_index_first else -size, size)
        for codec in self._made(shards.index_codecs):
            table = codec.decode(table)
        place = tuple(np.mod(index, shards.counts))
        offset, size = np.frombuffer(table, "<u8").reshape(*shards.counts, 2)[place].tolist()
        return None if offset == _EMPTY else self._files.read_part(name, offset, size)

    def _file_name(self, index: tuple[int, ...]) -> str:
        about = self._about
        if not about.shape:
            return about.prefix[:1] or "0"
        numbers = np.floor_divide(index, about.shards.counts) if about.shards else index
        return about.prefix + about.separator.join(map(str, numbers))

    def _fill_value(self, index: tuple[int, ...]) -> Any:
        """zarr does not write a chunk that holds only this value, so its lack may be no fault."""
        missing, value = f"{self.name} lacks chunk {self._file_name(index)}", self._about.fill_value
        if self.dtype.kind == "f" and value in ("NaN", "Infinity", "-Infinity"):
            value = float(value)
        is_usable = value == "" if self.dtype.kind in "OSU" else isinstance(value, int | float)
        if self._is_camera or not is_usable:
            raise DataError(f"{missing}. Copy or download it again.", "missing-file")
        self._notices.add(
            "missing-chunk",
            f"{missing}, which is read as {value!r}. That is right if the writer left out chunks"
            " with no other value, and wrong if the copy is incomplete.",
            feature=self._path,
        )
        return value


def _overlap(number: int, side: int, low: int, high: int) -> tuple[int, slice, slice]:
    """Along one axis: a chunk, its part within `low` to `high`, and where that part goes."""
    origin = number * side
    first, last = max(low, origin), min(high, origin + side)
    return number, slice(first - origin, last - origin), slice(first - low, last - low)


def _require_sides(image: Sequence[int], chunk: Sequence[int]) -> None:
    """An image with its axes in another order would fill the chunk too, scrambled."""
    if [side for side in image if side != 1] != [side for side in chunk if side != 1]:
        raise ValueError(f"expected an image of {list(chunk)}, found {list(image)}")


def _viewed(data: Any, dtype: np.dtype[Any]) -> Array:
    return np.frombuffer(
        np.ascontiguousarray(data) if isinstance(data, np.ndarray) else data, dtype
    )
