"""What in a folder a writer may touch: nothing that it did not make, and nothing behind a link."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from roboreel._core.errors import UsageError
from roboreel._formats.lerobot.writing.layout import LOOSE_CHUNK, STAGING
from roboreel._storage.durable import replacing
from roboreel._storage.folders import Folder

_WRITTEN_FOLDERS = ("meta", "data", "videos", STAGING)
_MADE_BY_SYSTEMS = ("Thumbs.db", "desktop.ini", "lost+found")
_NUMBERED = re.compile(
    r"data/chunk-\d+/(file-|episode_)\d+\.parquet|videos/chunk-\d+/[^/]+/episode_\d+\.mp4"
    r"|videos/[^/]+/chunk-(?P<chunk>\d+)/file-\d+\.mp4"
)


def first_content(root: Path) -> str | None:
    """The name of something that keeps a folder from counting as empty."""
    for path in root.iterdir():
        is_bare_meta = path.name == "meta" and path.is_dir() and not Folder(str(path)).walk()
        if not (path.name.startswith(".") or path.name in _MADE_BY_SYSTEMS or is_bare_meta):
            return path.name
    return None


def require_no_linked_folders(root: Path) -> None:
    """A link to a file is only ever replaced, but one to a folder would be written through."""
    tops = [root / name for name in _WRITTEN_FOLDERS]
    below = (Path(at, name) for top in tops for at, names, _ in os.walk(top) for name in names)
    for folders in (tops, below):
        if link := next(filter(Path.is_symlink, folders), None):
            raise UsageError(
                f"{link} is a link to {os.readlink(link)}, which recording would change too."
                " Replace the link by a copy, or record into a new folder."
            )


def require_all_listed(root: Path, listed: Collection[str]) -> None:
    """New episodes would take the numbers of unlisted ones. Only a packed video can be passed."""
    folder = Folder(str(root))
    for path in (*folder.walk("data"), *folder.walk("videos")):
        match = None if path in listed else _NUMBERED.fullmatch(path)
        if match and int(match["chunk"] or LOOSE_CHUNK) >= LOOSE_CHUNK:
            raise UsageError(
                f"{root} cannot be added to as it is. {path} is in the way, though no listed"
                " episode uses it: part of meta/ may be missing. Restore that, or move the file"
                " out of the dataset."
            )


def detach(path: Path) -> None:
    """Before a file is changed in place, make sure that no other name leads to its bytes."""
    if path.is_symlink() or (path.exists() and path.stat().st_nlink > 1):
        with replacing(path) as staged:
            shutil.copyfile(path, staged)
