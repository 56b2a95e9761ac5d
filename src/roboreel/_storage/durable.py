"""File operations after which a kill or power cut leaves the old state or the new, never a mix."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from roboreel._core.errors import WriteError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV, errno.EPERM)


@contextlib.contextmanager
def writing(what: object, reassurance: str = "") -> Iterator[None]:
    """Turn a failure of the file system into a `WriteError`."""
    try:
        yield
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        raise WriteError(f"{what} cannot be written: {why}. {reassurance}".rstrip()) from error


def flush(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def place(staged: Path, target: Path, *, sync: bool = True) -> None:
    """Give a finished file its name."""
    if not sync:
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(staged, target)
        return
    new_folders = [folder for folder in target.parents if not folder.exists()]
    target.parent.mkdir(parents=True, exist_ok=True)
    flush(staged)
    os.replace(staged, target)
    for path in (target, *new_folders):
        flush(path.parent)


@contextlib.contextmanager
def replacing(target: Path, *, sync: bool = True) -> Iterator[Path]:
    """A hidden path to write to, which becomes `target` if all goes well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield staged
        place(staged, target, sync=sync)
    finally:
        staged.unlink(missing_ok=True)


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the file system cannot, as on NFS."""
    libc = ctypes.CDLL(None, use_errno=True)
    one = bytes(first)
    other = bytes(second)
    if hasattr(libc, "renameat2"):
        failed = libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _RENAME_EXCHANGE)
    elif hasattr(libc, "renamex_np"):
        failed = libc.renamex_np(one, other, _RENAME_EXCHANGE)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code), str(second))
    if not failed:
        flush(second.parent)
    return not failed
