"""What a dataset holds beyond the format: unknown episode metadata, and side files."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from roboreel._formats.lerobot.catalog import listing_files
from roboreel._formats.lerobot.parquet import open_parquet
from roboreel._storage.documents import read_json_lines, to_whole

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


def side_files(source: LeRobotReader) -> list[str]:
    """The files that the format does not describe, such as meta/modality.json."""
    ours = {path for files in source.episode_files() for path in files.on_disk}
    return [
        path
        for path in source.folder.walk()
        if path not in ours
        and not _KNOWN_FILE.fullmatch(path)
        and not re.fullmatch(r"videos/.*\.mp4", path)
    ]


def undeclared_columns(source: LeRobotReader) -> set[str]:
    stored = {piece.columns for pieces in source.rows.pieces.values() for piece in pieces}
    return {name for names in stored for name in names} - {
        *source.meta.features,
        "__index_level_0__",
    }
