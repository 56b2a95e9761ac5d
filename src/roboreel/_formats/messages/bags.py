"""rosbag2's folders: what their metadata lists, and whether files without it are one bag's."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from roboreel._core.errors import DataError
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.containers.channel import FileIndex
from roboreel._formats.messages.file_names import container_by_name
from roboreel._formats.messages.indexing import index_of
from roboreel._storage.documents import read_yaml
from roboreel._storage.files import File
from roboreel._storage.lru import LRUCache
from roboreel._storage.records import Record, remembered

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


def run_on(files: Iterable[File]) -> bool:
    """Whether each of some files begins where the last ends, as splits do and episodes do not."""
    verdicts = itertools.starmap(_is_followed, itertools.pairwise(files))
    try:
        return next(verdicts, False) and all(verdicts)
    except DataError:  # Reading the episode reports it.
        return False


def is_from_rosbag2(file: File) -> bool:
    if container_by_name(file.path) == "db3":
        return True
    return file.size > 0 and "rosbag2" in index_of(file).metadata


def _is_followed(earlier: File, later: File) -> bool:
    """Remembered, so that listing a folder again loads no index."""
    record = remembered(
        f"whether {later.path} runs on from {earlier.path}",
        f"{earlier.version} {later.version}",
        lambda: Record(_follows(index_of(earlier), index_of(later)), {}),
    )
    return bool(record.facts)


def _follows(earlier: FileIndex, later: FileIndex) -> bool:
    ends, starts = (
        [c.log_times for c in index.channels if len(c.sizes)] for index in (earlier, later)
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
