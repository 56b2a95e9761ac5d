"""rosbag2's folders: what their metadata lists, and whether files without it are one bag's."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.mcap.index import FileIndex
from roboreel._formats.messages.mcap.indexing import index_of
from roboreel._storage.documents import read_yaml
from roboreel._storage.files import File
from roboreel._storage.lru import LRUCache

METADATA = "metadata.yaml"
_SECTION = "rosbag2_bagfile_information"
_sections: LRUCache[Any] = LRUCache(4)


def is_bag(metadata: File) -> bool:
    return _SECTION.encode() in metadata.read(0, min(metadata.size, 4096))


def listed_files(metadata: File) -> list[str]:
    paths = _entry(metadata, "relative_file_paths")
    return list(map(str, paths)) if isinstance(paths, list) else []


def listed_count(metadata: File) -> int:
    count = _entry(metadata, "message_count")
    return count if isinstance(count, int) else 0


def run_on(files: Sequence[File]) -> bool:
    """Whether each file begins where the last one ends, as splits do and episodes do not."""
    try:
        return all(_follows(*map(index_of, pair)) for pair in itertools.pairwise(files))
    except DataError:  # Reading the episode reports it.
        return False


def is_from_rosbag2(file: File) -> bool:
    return "rosbag2" in index_of(file).metadata


def _follows(earlier: FileIndex, later: FileIndex) -> bool:
    ends, starts = (
        [p.log_time for p in index.places.values() if len(p.size)] for index in (earlier, later)
    )
    if not ends or not starts or len(densest := max(ends, key=len)) < 2:
        return False
    interval = int(densest.max() - densest.min()) / (len(densest) - 1)
    gap = min(int(times.min()) for times in starts) - max(int(times.max()) for times in ends)
    return -interval / 2 <= gap <= min(1.5 * interval, SECOND)


def _entry(metadata: File, key: str) -> Any:
    value = _sections.get(metadata, lambda: read_yaml(metadata))
    for name in (_SECTION, key):
        value = value.get(name) if isinstance(value, dict) else None
    return value
