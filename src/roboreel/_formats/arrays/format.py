"""What the formats for HDF5 and Zarr share. Imports are late, since every `open` loads this."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from roboreel.formats import Folder, Format, Notices, Options, Overview, Reader, UsageError

if TYPE_CHECKING:
    from roboreel._formats.arrays.layout import Layout
    from roboreel._formats.arrays.options import ArrayOptions
    from roboreel._formats.arrays.tree import Store, Tree

_FILES_TRIED = 4
"""A file of statistics or calibration may come before the episodes."""


class ArrayFormat(Format):
    title: str

    @abstractmethod
    def stores(self, root: Folder, options: ArrayOptions, notices: Notices) -> Sequence[Store]:
        """Those at or below `root`, in natural order. There is at least one."""

    @abstractmethod
    def recognise(self, tree: Tree, store: Store) -> Layout | None: ...

    def open(self, roots: list[Folder], options: Options) -> list[Reader]:
        from roboreel._formats.arrays.agreement import keep_what_all_have
        from roboreel._formats.arrays.reader import ArrayReader
        from roboreel._formats.arrays.survey import survey

        settings = self._settings(options)
        names, notices = [root.path for root in roots], [Notices() for _ in roots]
        surveys = [
            survey(
                self.stores(root, settings, own), self.recognise, settings, own, options.progress
            )
            for root, own in zip(roots, notices, strict=True)
        ]
        keep_what_all_have([found.plan for found in surveys], names, notices[0])
        return [
            ArrayReader(name, self.title, found, settings, own, options.depth_unit)
            for name, found, own in zip(names, surveys, notices, strict=True)
        ]

    def overview(
        self, root: Folder, options: Options, episodes: Sequence[int | str] | None
    ) -> Overview | None:
        from roboreel._formats.arrays.overview import overview_of
        from roboreel._formats.arrays.survey import layout_of

        settings = self._settings(options)
        stores = self.stores(root, settings, Notices())
        for store in stores[:_FILES_TRIED]:
            with store.open() as tree:
                if layout_of(tree, store, self.recognise, settings) is not None:
                    return None
        with stores[0].open() as tree:
            return overview_of(tree, stores[0], settings, self.title)

    def _settings(self, options: Options) -> ArrayOptions:
        from roboreel._formats.arrays.options import ArrayOptions

        if options.join:
            raise UsageError(f"join is for recordings of messages, not for {self.title}.")
        settings = options.parse(ArrayOptions)
        return settings.model_copy(update={"trim": settings.trim or options.on_mismatch == "trim"})
