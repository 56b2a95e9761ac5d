"""What a dataset holds beyond the format: unknown episode metadata, and side files."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING, Any

from roboreel._core.errors import DataError
from roboreel._core.feature import CAMERA_DTYPES
from roboreel._formats.lerobot.catalog import listing_files
from roboreel._formats.lerobot.misnamed import renaming
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._source.extras import Extras, Problem
from roboreel._storage.documents import read_json_lines, to_whole
from roboreel._storage.files import File

if TYPE_CHECKING:
    from roboreel._formats.lerobot.reader import LeRobotReader

_KNOWN_COLUMN = re.compile(
    r"episode_index|length|dataset_(from|to)_index|(data|meta/episodes)[/_](chunk|file)_index"
    r"|videos/.+/((chunk|file)_index|(from|to)_timestamp)|stats/.+|__index_level_0__"
)
_KNOWN_FILE = re.compile(
    r"meta/(info\.json|stats\.json|(tasks|episodes|episodes_stats)\.(jsonl|parquet)|episodes/.*\.parquet)"
)


def episode_extras(source: LeRobotReader) -> dict[int, dict[str, Any]]:
    """By `episode_index`: each episode's listed tasks, and every entry that the format lacks."""
    extras: dict[int, dict[str, Any]] = {}
    for path in listing_files(source.folder, source.meta):
        if path.endswith(".jsonl"):
            rows = [row for _, row in read_json_lines(source.folder.file(path))]
        else:
            with open_parquet(source.folder.file(path)) as parquet:
                names = [name for name in parquet.names if not _KNOWN_COLUMN.fullmatch(name)]
                rows = parquet.read(["episode_index", *names]).to_pylist()
        for row in rows:
            own = {name: value for name, value in row.items() if not _KNOWN_COLUMN.fullmatch(name)}
            extras.setdefault(to_whole(row["episode_index"], "episode_index"), own)
    return extras


class LeRobotExtras(Extras):
    def __init__(self, reader: LeRobotReader) -> None:
        self._reader, self._meta = reader, reader.meta
        self.folder, self.layout_version = reader.folder, reader.meta.version

    def details(self) -> dict[str, Any]:
        return self._meta.raw

    def side_files(self) -> dict[str, File]:
        folder = self._reader.folder
        ours = {path for files in self._reader.episode_files() for path in files.on_disk}
        return {
            path: folder.file(path)
            for path in folder.walk()
            if path not in ours
            and not _KNOWN_FILE.fullmatch(path)
            and not re.fullmatch(r"videos/.*\.mp4", path)
        }

    def undeclared_columns(self) -> set[str]:
        stored = {piece.columns for pieces in self._reader.rows.pieces.values() for piece in pieces}
        declared = {*self._meta.features, "__index_level_0__"}
        return {name for names in stored for name in names} - declared

    def stored_unit(self, key: str) -> str | None:
        return self._meta.features[key].unit

    def is_declared_camera(self, key: str) -> bool:
        return self._declared_dtype(key) in CAMERA_DTYPES

    def is_declared(self, key: str) -> bool:
        return self._declared_dtype(key) is not None

    def video_versions(self, episode: int) -> list[str]:
        versions = []
        for camera in self._reader.videos.values():
            with contextlib.suppress(DataError):  # It recurs if the episode's frames are read.
                versions.append(camera.clip(episode).version)
        return versions

    def wrong_task(self, episode: int) -> str | None:
        return self._reader.task_contradiction(episode)

    def layout_problems(self) -> list[tuple[str | None, Problem]]:
        """For the rows, and each camera, of which no file is where it should be."""
        reader = self._reader
        lost = [key for key in reader.absent if self._declared_dtype(key) == "video"]
        expected = {
            key: EpisodeFiles(reader.folder, self._meta, reader.catalog, reader.notices, key)
            for key in ((None, *lost) if len(reader.catalog) else ())
        }
        if not (missing := {key: each for key, each in expected.items() if not each.any_exist()}):
            return []
        used = {path for files in reader.episode_files() for path in files.layout}
        others = [p for p in reader.folder.walk() if p not in used and not p.startswith("meta/")]
        problems = []
        for key, files in missing.items():
            if guess := renaming(files.layout[0], others):
                sentence = f"no file of {key or 'the rows'} is in its place. {guess}"
                problems.append((key, Problem("misnamed-folder", sentence, "error")))
        return problems

    def _declared_dtype(self, key: str) -> object:
        declared = self._meta.raw["features"].get(key)
        return declared.get("dtype") if isinstance(declared, dict) else None
