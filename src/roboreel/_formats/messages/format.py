"""Recordings of messages as a `Format`. Its imports are late, since every `open` loads this."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from roboreel._core.errors import UsageError, located
from roboreel._core.notices import Notices
from roboreel._formats.format import Format, Options, Overview
from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._formats.messages.file_names import container_by_name, container_of
from roboreel._formats.misplaced import no_dataset
from roboreel._source.reader import Reader
from roboreel._storage.folders import Folder


class McapFormat(Format):
    name = "mcap"

    def detect(self, root: Folder) -> bool:
        return not root.has(INFO_PATH) and _has_recordings(root)

    def open(self, roots: list[Folder], options: Options) -> list[Reader]:
        if not options:
            if not _has_recordings(root := roots[0]):
                raise no_dataset(root)
            raise UsageError(
                f"{root.path} holds recordings, which need a mapping from topics to features "
                f'(mcap= in Python, -c FILE in a command). "roboreel inspect {root.path}" prints'
                " one."
            )
        from roboreel._formats.messages.mapping import parse_mapping, with_paths_beside
        from roboreel._formats.messages.roots import list_episodes
        from roboreel._formats.messages.source import McapReader
        from roboreel._formats.spec import folders_of

        with located(options.file) if options.file else contextlib.nullcontext():
            mapping = parse_mapping(with_paths_beside(options.given, options.file))
        notices = Notices()
        definitions = folders_of(mapping.definitions) if mapping.definitions else []
        episodes = list_episodes(roots, options.join, notices, definitions)
        unit, progress = options.depth_unit, options.progress
        return [McapReader(episodes, mapping, notices=notices, depth_unit=unit, progress=progress)]

    def overview(
        self, root: Folder, options: Options, episodes: Sequence[int | str] | None
    ) -> Overview | None:
        from roboreel._formats.messages.overview import overview_of

        return None if options else overview_of(root, options, episodes)


def _has_recordings(folder: Folder) -> bool:
    if container_by_name(folder.path):
        return True
    if folder.is_file():
        return container_of(folder.file(".")) is not None
    return any(map(container_by_name, folder.walk()))
