"""h5py, reading through a `File`: it locks no file, and works on remote storage too."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from roboreel.formats import DataError, File, UsageError, import_optional

h5py = import_optional("h5py", "Reading HDF5", "'roboreel[hdf5]'")


@contextlib.contextmanager
def opened(file: File) -> Iterator[Any]:
    """The root group, as h5py's low-level identifier, which is several times faster to use.

    It holds h5py's lock throughout: threads that trade it at every call are slower than one alone.
    """
    file.require_content()
    with h5py._objects.phil:
        with reading(file.path):
            handle = h5py.File(file.open(), "r")
        with handle:
            yield handle.id


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """h5py reports damage with many kinds of exception."""
    try:
        yield
    except UsageError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        is_cut = "truncated file" in str(error)
        raise DataError(
            f"{name} is {'cut off' if is_cut else 'damaged, or is not HDF5'} ({error}).",
            "cut-off" if is_cut else "damaged",
            "Copy it again, or move it out of the folder.",
        ) from error
