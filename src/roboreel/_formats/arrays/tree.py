"""What HDF5 and Zarr have in common: groups of arrays, with attributes."""

from __future__ import annotations

import contextlib
import math
import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roboreel.formats import DataError, Folder, limits

Array = NDArray[Any]


class Stored(ABC):
    """An array in a file. Text and rows of varying length have the dtype `object`.

    Attributes:
        name: Its file and its path there.
        chunk: How many rows are stored together.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk: int = 1

    @property
    @abstractmethod
    def version(self) -> str:
        """Changes whenever the values may have."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """These rows, which the caller may not change. A scalar counts as one row."""

    def for_camera(self) -> Stored:
        """The same array in a form that pickles, outlives its tree, and never fills a hole."""
        return self

    def require_readable_size(self, rows: int) -> None:
        size = rows * math.prod(self.shape[1:]) * self.dtype.itemsize
        limits.enforce(f"The size of {rows:,} rows of {self.name}", size, 4 * limits.BLOCK_BYTES)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __getitem__(self, rows: slice) -> Array:
        return self.read(rows.start, rows.stop)


class Tree(ABC):
    """An open store. Paths have no leading slash, and the root is ""."""

    @abstractmethod
    def groups(self, group: str) -> list[str]:
        """The names of the groups directly within a group, which need not exist."""

    @abstractmethod
    def paths(self, group: str) -> list[str]:
        """All arrays below a group, relative to it."""

    @abstractmethod
    def find(self, path: str) -> Stored | None:
        """The array at a path."""

    @abstractmethod
    def attributes(self, group: str, names: Collection[str] | None = None) -> dict[str, Any]:
        """A group's attributes as plain values: all, or those of these names."""


class Store(ABC):
    """One HDF5 file, or one Zarr folder or zip, at `relative` within `root`. It pickles."""

    def __init__(self, root: Folder, relative: str) -> None:
        self.root, self.relative, self.path = root, relative, root.locate(relative)

    @abstractmethod
    def open(self) -> contextlib.AbstractContextManager[Tree]: ...

    @abstractmethod
    def version(self) -> str | None:
        """Changes whenever anything in it may have. None if that is not known."""

    def above(self, levels: int) -> tuple[Folder, str] | None:
        """The folder so far above the store, as a root and a path within that.

        None if the store is remote, and that folder lies outside the one that was opened.
        """
        if os.path.isabs(self.path):
            return Folder(os.path.normpath(self.path + "/.." * levels)), "."
        path = posixpath.normpath(self.relative + "/.." * levels)
        return None if path.startswith("..") else (self.root, path)


def join(*paths: str) -> str:
    return "/".join(filter(None, paths))


def require(tree: Tree, path: str, store: Store) -> Stored:
    if (array := tree.find(path)) is None:
        raise DataError(f"{store.path} has no array {path!r}.", "missing-column")
    return array


def texts_of(array: Stored, start: int, stop: int) -> list[str]:
    """The first text in each of these rows."""
    rows = array.read(start, stop)
    values = rows.reshape(len(rows), -1)[:, 0].tolist() if rows.size else []
    try:
        return [each.decode() if isinstance(each, bytes) else str(each) for each in values]
    except UnicodeDecodeError as error:
        raise DataError(f"{array.name} is not UTF-8 text.", "column-type") from error


def plain(value: Any) -> Any:
    """A value that JSON can hold. Opaque bytes, such as a pickle, are only described."""
    if isinstance(value, np.void) and not value.dtype.names:
        return f"<{value.nbytes} bytes>"
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str | int | float | None) else str(value)
