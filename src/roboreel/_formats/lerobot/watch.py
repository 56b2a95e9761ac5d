"""Noticing that a dataset's metadata was replaced after it was opened."""

from __future__ import annotations

import numpy as np

from roboreel._core.notices import Notices, without_warnings
from roboreel._formats.lerobot.catalog import Catalog, read_catalog
from roboreel._formats.lerobot.info import INFO_PATH, Info, read_info
from roboreel._formats.lerobot.tasks import read_tasks, tasks_path
from roboreel._storage.files import File, FileChangedError
from roboreel._storage.folders import Folder


class MetadataWatch:
    """Files are read when they are first needed, by the metadata that was read on opening.

    That metadata holds for as long as the dataset only gains episodes, as under a `Writer`.
    """

    def __init__(self, folder: Folder, info: Info, catalog: Catalog, tasks: dict[int, str]) -> None:
        self._folder, self._info, self._catalog, self._tasks = folder, info, catalog, dict(tasks)
        self._files = self._watched(catalog)

    def require_valid(self) -> None:
        try:
            for file in self._files:
                file.require_unchanged()
        except FileChangedError as error:
            with without_warnings():
                info = read_info(self._folder)
                catalog = read_catalog(self._folder, info, Notices())
            if not self._has_only_grown(info, catalog):
                raise FileChangedError(
                    f"{self._folder.path} changed while it was read: meta/ now tells of other"
                    " episodes, tasks or features. Open it again."
                ) from error
            self._files = self._watched(catalog)

    def _watched(self, catalog: Catalog) -> list[File]:
        """There may be a listing for each episode, so the first and last stand for them all."""
        listings = catalog.paths[:1] + catalog.paths[-1:]
        paths = dict.fromkeys([INFO_PATH, tasks_path(self._folder, self._info), *listings])
        return [self._folder.file(path) for path in paths if path]

    def _has_only_grown(self, info: Info, catalog: Catalog) -> bool:
        known = self._catalog
        if len(catalog) < len(known) or (info.fps, info.features) != (
            self._info.fps,
            self._info.features,
        ):
            return False
        first = catalog.take(np.arange(len(known)))
        return (
            self._tasks.items() <= read_tasks(self._folder, info).items()
            and first.tasks.tolist() == known.tasks.tolist()
            and all(
                np.array_equal(first.column(name), column, equal_nan=True)
                for name, column in known.numbers.items()
            )
        )
