"""The arrays of an HDF5 file.

h5py lets one thread read at a time, so uncompressed images are read by offset, without it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from roboreel._formats.arrays.tree import Array, Stored
from roboreel._formats.hdf5.library import h5py, opened, reading
from roboreel.formats import DataError, File, import_optional, limits


class _InFile(Stored):
    def __init__(self, file: File, path: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.file, self.path, self.name = file, path, f"{file.path}:{path}"
        self.shape, self.dtype = shape, dtype

    @property
    def version(self) -> str:
        return self.file.version

    def never_written(self, what: str) -> DataError:
        return DataError(
            f"{self.name} was declared, but {what} never written. The recorder may have stopped.",
            "missing-rows",
        )

    def load_filters(self, plist: Any) -> None:
        """Each process must do so for itself."""
        filters = [plist.get_filter(number)[0] for number in range(plist.get_nfilters())]
        if not all(map(h5py.h5z.filter_avail, filters)):
            import_optional("hdf5plugin", f"The compression of {self.name}")


class Hdf5Array(_InFile):
    """It lasts as long as its tree."""

    def __init__(self, file: File, path: str, id: Any) -> None:
        super().__init__(file, path, id.shape, id.dtype)
        self._id = id

    def read(self, start: int, stop: int) -> Array:
        self.require_readable_size(stop - start)
        with reading(self.name):
            self._require_whole(self._chunks())
            return _rows(self._id, start, stop)

    def for_camera(self) -> Stored:
        with reading(self.name):
            chunks, kind = self._chunks(), self._id.get_type()
            has_filters = self._id.get_create_plist().get_nfilters()
            is_bare = self.dtype.kind in "uifS" and kind == h5py.h5t.py_create(self.dtype)
            # Versions of HDF5 disagree on whether offsets count the user block.
            has_user_block = h5py.h5i.get_file_id(self._id).get_create_plist().get_userblock()
            if is_bare and self.shape and not has_filters and not has_user_block:
                # HDF5 lists chunks under wrong indices if a later axis may grow without limit.
                may_widen = (
                    h5py.h5s.UNLIMITED in self._id.get_space().get_simple_extent_dims(True)[1:]
                )
                if chunks and chunks[1:] == self.shape[1:] and not may_widen:
                    return _ByOffset(self, self._chunk_offsets(chunks[0]), chunks[0])
                if not chunks and self._id.get_storage_size() and (at := self._id.get_offset()):
                    return _ByOffset(self, {0: at}, len(self))
            self._require_whole(chunks)
        return _Reopened(self, chunks[0] if chunks else 1)

    def _chunks(self) -> tuple[int, ...] | None:
        """The shape of a chunk. It refuses values that lie in other files."""
        plist = self._id.get_create_plist()
        if (layout := plist.get_layout()) == h5py.h5d.VIRTUAL or plist.get_external_count():
            raise DataError(
                f"{self.name} is virtual, or keeps its values in other files, which are not read."
                " Copy the values into one file.",
                "path-escapes",
            )
        if layout != h5py.h5d.CHUNKED:
            return None
        self.load_filters(plist)
        chunks: tuple[int, ...] = plist.get_chunk()
        size = math.prod(chunks) * self.dtype.itemsize
        limits.enforce(f"The size of a chunk of {self.name}", size, limits.BLOCK_BYTES)
        return chunks

    def _require_whole(self, chunks: tuple[int, ...] | None) -> None:
        """HDF5 gives zeros for what was never written."""
        if chunks is None:
            if math.prod(self.shape) and not self._id.get_storage_size():
                raise self.never_written("its values were")
            return
        expected = math.prod(-(-a // b) for a, b in zip(self.shape, chunks, strict=True))
        if (found := self._id.get_num_chunks()) < expected:
            raise self.never_written(f"{expected - found:,} of its {expected:,} chunks were")

    def _chunk_offsets(self, rows: int) -> dict[int, int]:
        chunks: list[Any] = []
        self._id.chunk_iter(chunks.append)
        return {chunk.chunk_offset[0] // rows: chunk.byte_offset for chunk in chunks}


class _ByOffset(_InFile):
    """Runs of `run` rows lie bare in the file, at `offsets` by their number."""

    def __init__(self, like: _InFile, offsets: dict[int, int], run: int) -> None:
        super().__init__(like.file, like.path, like.shape, like.dtype)
        self._offsets, self._run = offsets, run
        self._row_size = math.prod(self.shape[1:]) * self.dtype.itemsize

    def read(self, start: int, stop: int) -> Array:
        self.require_readable_size(stop - start)
        pieces, row = [], start
        while row < stop:
            run, skipped = divmod(row, self._run)
            if (at := self._offsets.get(run)) is None:
                raise self.never_written(f"row {row} was")
            count = min(stop - row, self._run - skipped)
            pieces.append(self.file.read(at + skipped * self._row_size, count * self._row_size))
            row += count
        return np.frombuffer(b"".join(pieces), self.dtype).reshape(-1, *self.shape[1:])


class _Reopened(_InFile):
    def __init__(self, like: _InFile, chunk: int) -> None:
        super().__init__(like.file, like.path, like.shape, like.dtype)
        self.chunk = chunk

    def read(self, start: int, stop: int) -> Array:
        self.require_readable_size(stop - start)
        with opened(self.file) as root, reading(self.name):
            id = h5py.h5d.open(root, self.path.encode(errors="surrogateescape"))
            self.load_filters(id.get_create_plist())
            return _rows(id, start, stop)


def _rows(id: Any, start: int, stop: int) -> Array:
    shape, dtype = id.shape, id.dtype
    if shape and (start, stop) == (0, shape[0]) and dtype.kind in "biuf":
        id.read(h5py.h5s.ALL, h5py.h5s.ALL, values := np.empty(shape, dtype))
        return values
    array = h5py.Dataset(id, readonly=True)
    return np.asarray(array[start:stop] if shape else array[...].reshape(1))
