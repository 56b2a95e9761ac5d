"""HDF5 as a `Format`. Its imports are late, since every `open` loads this."""

from __future__ import annotations

from typing import TYPE_CHECKING

from roboreel._formats.arrays.format import ArrayFormat
from roboreel.formats import DataError, Folder, Notices, find_files

if TYPE_CHECKING:
    from roboreel._formats.arrays.layout import Layout
    from roboreel._formats.arrays.options import ArrayOptions
    from roboreel._formats.arrays.tree import Store, Tree

_SUFFIXES = (".hdf5", ".h5", ".hdf")
_MAGIC = b"\x89HDF\r\n\x1a\n"


class Hdf5Format(ArrayFormat):
    name, title = "hdf5", "HDF5"

    def detect(self, root: Folder) -> bool:
        if find_files(root, *_SUFFIXES):
            return True
        return root.is_file() and (file := root.file(".")).read(0, min(file.size, 8)) == _MAGIC

    def stores(self, root: Folder, options: ArrayOptions, notices: Notices) -> list[Store]:
        from roboreel._formats.hdf5.store import Hdf5Store

        files = [root.file(".")] if root.is_file() else find_files(root, *_SUFFIXES)
        if not files:
            raise DataError(f"{root.path} has no .hdf5 or .h5 files.", "missing-file")
        return [Hdf5Store(root, file, options.follow_links, notices) for file in files]

    def recognise(self, tree: Tree, store: Store) -> Layout | None:
        from roboreel._formats.hdf5.aloha import Aloha
        from roboreel._formats.hdf5.robomimic import Robomimic
        from roboreel._formats.hdf5.robotwin import RoboTwin

        return Robomimic.of(tree) or Aloha.of(tree) or RoboTwin.of(tree)
