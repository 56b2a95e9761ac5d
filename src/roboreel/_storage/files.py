"""Read-only access to a dataset's files, by byte range."""

from __future__ import annotations

import io
import os
import re
import stat
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO

from roboreel._core import limits
from roboreel._core.errors import DataError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

PathLike = str | os.PathLike[str]

_COPY_AGAIN = "Copy or download it again."
_LFS_POINTER = b"version https://git-lfs"


class FileChangedError(DataError):
    """A file is no longer the one whose index is in use."""


@dataclass(frozen=True)
class File:
    """One version of a file. It holds no descriptor, so it forks and pickles freely.

    Get one from `Folder.file`, `find_files` or `File.at`.

    Attributes:
        path: Its path, or its URL.
        size: In bytes.
        version: What caches know it by. It also moves when only the permissions do.
        inode: None unless the file is local.
    """

    path: str
    size: int
    version: str
    inode: int | None = field(default=None, compare=False, repr=False, kw_only=True)

    @staticmethod
    def at(path: str) -> File:
        """A local file as it is now.

        Args:
            path: Where it is.

        Raises:
            DataError: It is missing, or is no regular file.
        """
        try:
            status = os.stat(path)
        except OSError as error:
            raise unreadable(path, error) from error
        if not stat.S_ISREG(status.st_mode):
            raise DataError(f"{path} should be a file, but is not.")
        return File(path, status.st_size, _version(status), inode=status.st_ino)

    @property
    def content_version(self) -> str:
        """`version`, less the part that permissions and links move."""
        return self.version if self.inode is None else self.version.rpartition("-")[0]

    def require_unchanged(self) -> None:
        """Raise if a local file is no longer this one. A remote one tells when it is read."""
        if self.inode is None:
            return
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise FileChangedError(
                f"{self.path} is missing, though it was there when the dataset was opened. Put it"
                " back, or open the dataset again.",
                "missing-file",
            ) from error
        except OSError as error:
            raise unreadable(self.path, error) from error
        if not self._matches(status):
            raise self.changed()

    def read(self, offset: int, size: int) -> bytes:
        """A range of its bytes, whole.

        Args:
            offset: The first byte.
            size: The number of bytes.

        Raises:
            DataError: The range goes past the end, or the file has changed.
        """
        if offset < 0 or size < 0 or offset + size > self.size:
            raise DataError(
                f"{self.path} has {self.size:,} bytes, but bytes {offset:,} to {offset + size:,} "
                "are needed. It is cut off or damaged; copy it again.",
                "cut-off",
            )
        return self.fetch(offset, size)

    def fetch(self, offset: int, size: int) -> bytes:
        """`read` for a range that is known to lie within the file.

        Args:
            offset: The first byte.
            size: The number of bytes.
        """
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                data = os.pread(descriptor, size, offset)
                while len(data) < size and (
                    more := os.pread(descriptor, size - len(data), offset + len(data))
                ):
                    data += more
                unchanged = self._matches(os.fstat(descriptor))
            finally:
                os.close(descriptor)
        except OSError as error:
            raise unreadable(self.path, error) from error
        if not unchanged or len(data) != size:
            raise self.changed()
        return data

    def prefetch(self, offset: int, size: int) -> None:
        """Say that a range will be read soon. A local file has no use for that.

        Args:
            offset: The first byte.
            size: The number of bytes.
        """

    def open(self, offset: int = 0, size: int | None = None) -> BinaryIO:
        """A range of the file as a file object, for libraries that want one.

        Args:
            offset: The byte that the file object starts with.
            size: Its length. By default it goes to the end.
        """
        return io.BufferedReader(_Range(self, offset, self.size - offset if size is None else size))

    def open_for_arrow(self) -> Any:
        """The file in the form that pyarrow reads fastest."""
        import pyarrow

        self.require_unchanged()
        return pyarrow.OSFile(os.fsencode(self.path))

    def text(self) -> str:
        """The whole file as UTF-8 text, or a `DataError` if it is empty, too large or no text."""
        limits.enforce(f"The size of {self.path}", self.size, limits.METADATA_BYTES)
        self.require_content()
        try:
            return self.read(0, self.size).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise DataError(
                f"{self.path} is not UTF-8 text (byte {error.start}). Save it as UTF-8."
            ) from error

    def require_content(self) -> None:
        """Refuse the stand-ins that an unfinished download leaves."""
        if self.size == 0:
            raise DataError(f"{self.path} is empty.", "empty-file", _COPY_AGAIN)
        if self.size < 1024 and self.read(0, self.size).startswith(_LFS_POINTER):
            raise DataError(
                f'{self.path} is a Git LFS pointer, not the file itself. Run "git lfs pull".',
                "lfs-pointer",
            )

    def changed(self) -> FileChangedError:
        """The error to raise on finding that the file is no longer this version."""
        return FileChangedError(f"{self.path} changed while it was read. Open it again.")

    def _matches(self, status: os.stat_result) -> bool:
        """chmod, chown and a new hard link move the change time of an inode, and nothing else."""
        version = _version(status)
        return version == self.version or (
            status.st_ino == self.inode and version.rpartition("-")[0] == self.content_version
        )


def is_url(path: object) -> bool:
    return isinstance(path, str) and re.match(r"[a-z0-9]+://", path) is not None


def is_yaml(path: object) -> bool:
    return str(path).lower().endswith((".yaml", ".yml"))


def _version(status: os.stat_result) -> str:
    # The change time is there because copying tools can forge the modification time.
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def without_change_times(version: str) -> str:
    """Any version that spells out those of its files, less what permissions and links move."""
    return re.sub(r"(\b\d+--?\d+)-\d+\b", r"\1", version)


def unreadable(path: str, error: OSError) -> DataError:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return DataError(f"{path} is missing.", "missing-file", _COPY_AGAIN)
    return DataError(f"{path} cannot be read: {error.strerror}.")


class _Range(io.RawIOBase):
    def __init__(self, file: File, offset: int, size: int) -> None:
        self._file, self._offset, self._size, self._at = file, offset, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer).cast("B")
        size = max(0, min(len(view), self._size - self._at))
        if size:
            view[:size] = self._file.read(self._offset + self._at, size)
        self._at += size
        return size
