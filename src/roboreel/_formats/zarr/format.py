"""Zarr as a `Format`. Its imports are late, since every `open` loads this."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from roboreel._formats.arrays.format import ArrayFormat
from roboreel.formats import DataError, Folder, Notices

if TYPE_CHECKING:
    from roboreel._formats.arrays.layout import Layout
    from roboreel._formats.arrays.options import ArrayOptions
    from roboreel._formats.arrays.tree import Store, Tree

_STORE = re.compile(r".*?\.zarr(\.zip$|(?=/))|.*?(?=/meta/episode_ends/)", re.IGNORECASE)


class ZarrFormat(ArrayFormat):
    name, title = "zarr", "Zarr"

    def detect(self, root: Folder) -> bool:
        return bool(_find_stores(root))

    def stores(self, root: Folder, options: ArrayOptions, notices: Notices) -> list[Store]:
        from roboreel._formats.zarr.store import ZarrStore

        if not (paths := ["."] if root.is_file() else _find_stores(root)):
            raise DataError(f"{root.path} has no Zarr folder or .zarr.zip.", "missing-file")
        return [ZarrStore(root, path, notices) for path in paths]

    def recognise(self, tree: Tree, store: Store) -> Layout | None:
        from roboreel._formats.zarr.replay_buffer import ReplayBuffer

        return ReplayBuffer.of(tree)


def _find_stores(root: Folder) -> list[str]:
    if root.is_file():
        from roboreel._formats.zarr.files import is_zipped_store

        return ["."] if is_zipped_store(root.file(".")) else []
    if root.has("meta/info.json"):  # Whatever lies within a LeRobot dataset belongs to that.
        return []
    marks = ".zgroup", "zarr.json", "meta/episode_ends/.zarray"
    if any(map(root.has, marks)) or root.path.lower().endswith(".zarr"):
        return ["."]
    return list({match[0]: None for path in root.walk() if (match := _STORE.match(path))})
