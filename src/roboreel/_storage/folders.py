"""A dataset's folder, which no path in its metadata can lead out of."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from roboreel._core.arguments import require_path
from roboreel._core.errors import DataError, UsageError
from roboreel._storage.files import File, PathLike, is_url, unreadable


@dataclass(frozen=True)
class Folder:
    """A dataset's folder. Paths into it are relative and may not lead out, except by symlink.

    Attributes:
        path: Its absolute path, or its URL. For a dataset that is one file, that file's.
    """

    path: str

    @staticmethod
    def at(path: PathLike) -> Folder:
        """A local folder.

        Args:
            path: Where it is, or is to be. A URL is refused.
        """
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"Expected the path of a dataset, found {path!r}.")
        if is_url(path):
            raise UsageError("Only a local folder can be written to. Upload it afterwards.")
        return Folder(os.path.abspath(require_path("The folder", path)))

    def locate(self, relative: str) -> str:
        """The full path of something in the folder, which need not exist.

        Args:
            relative: Its path within this folder.

        Raises:
            DataError: That path leads out of the folder.
        """
        clean = posixpath.normpath(relative)
        if posixpath.isabs(clean) or clean.split("/")[0] == ".." or "\0" in clean:
            raise DataError(
                f"{self.path} refers to {relative!r}, which is outside the dataset's folder. "
                "Correct the path in its metadata.",
                "path-escapes",
            )
        return self.path if clean == "." else f"{self.path}/{clean}"

    def file(self, relative: str) -> File:
        """A file in the folder, or a `DataError` if it is missing.

        Args:
            relative: Its path within this folder.
        """
        return File.at(self.locate(relative))

    def has(self, relative: str) -> bool:
        """Whether a file or subfolder exists.

        Args:
            relative: Its path within this folder.
        """
        return os.path.exists(self.locate(relative))

    def beside(self, relative: str, suffix: str) -> File | None:
        """The file that is named like another with a suffix, or like the target of that link.

        Args:
            relative: The other file's path within this folder.
            suffix: What follows its whole name.

        Returns:
            None if there is no such file.
        """
        path = self.locate(relative)
        paths = path + suffix, os.path.realpath(path) + suffix
        return next((File.at(each) for each in paths if os.path.exists(each)), None)

    def is_file(self) -> bool:
        """Whether the path that was given for a dataset names a single file."""
        return os.path.isfile(self.path)

    def walk(self, relative: str = ".", *, hidden: bool = False) -> list[str]:
        """The paths of the files below a subfolder, relative to this folder, in natural order.

        Args:
            relative: The subfolder. A missing one has no files.
            hidden: Whether names that start with a dot count.
        """
        found = _walk(self.locate(relative), frozenset(), hidden)
        return sorted((path[len(self.path) + 1 :] for path in found), key=natural_key)


def natural_key(name: str) -> list[tuple[str, int]]:
    """A key for `sorted` that puts "episode_2" before "episode_10".

    Args:
        name: A file's name or path.
    """
    pieces = re.findall(r"([^0-9]*)([0-9]{0,64})", name)
    return [(text, int(digits or -1)) for text, digits in pieces]


def _walk(path: str, above: frozenset[str], hidden: bool) -> Iterator[str]:
    real = os.path.realpath(path)
    if real in above or not os.path.isdir(path):
        return
    try:
        entries = list(os.scandir(path))
    except OSError as error:
        raise unreadable(path, error) from error
    for entry in entries:
        if entry.name.startswith(".") and not hidden:
            continue
        if entry.is_dir():
            yield from _walk(entry.path, above | {real}, hidden)
        else:
            yield entry.path
