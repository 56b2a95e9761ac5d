"""One recording in two containers, as `ros2 bag convert` and `mcap convert` leave it."""

from __future__ import annotations

import numpy as np
from xxhash import xxh3_128_hexdigest

from roboreel._core.errors import DataError
from roboreel._core.notices import Notices
from roboreel._formats.messages.episodes import EpisodeFiles
from roboreel._formats.messages.file_names import CONTAINERS, container_by_name
from roboreel._formats.messages.indexing import index_of
from roboreel._storage.records import Record, remembered


def without_copies(episodes: list[EpisodeFiles], notices: Notices) -> list[EpisodeFiles]:
    """Drop a copy that has its original's name. One with another name warns, and stays."""
    if len(set(map(_rank, episodes))) < 2:
        return episodes
    by_name: dict[str, EpisodeFiles] = {}
    by_times: dict[str | None, EpisodeFiles] = {}
    dropped = set()
    for episode in sorted(episodes, key=_rank):
        times, namesake = _times(episode), by_name.setdefault(episode.name, episode)
        if _rank(namesake) < _rank(episode) and times in (None, _times(namesake)):
            dropped.add(id(episode))
        elif times and _rank(first := by_times.setdefault(times, episode)) < _rank(episode):
            text = (
                f"{episode.path} has the log times of {first.path}, so that episode seems to come"
                " twice. Leave one out."
            )
            notices.add("duplicate-episode", text, feature=first.name)
    return [episode for episode in episodes if id(episode) not in dropped]


def _rank(episode: EpisodeFiles) -> int:
    return CONTAINERS.index(container_by_name(episode.files[0].path))


def _times(episode: EpisodeFiles) -> str | None:
    """A digest of all its log times, or None if it cannot be read."""

    def make() -> Record:
        times = [each.log_times for file in episode.files for each in index_of(file).channels]
        rising = np.sort(np.concatenate([np.empty(0, np.int64), *times]))
        return Record(xxh3_128_hexdigest(rising.data), {})

    try:
        return str(remembered(f"log times of {episode.path}", episode.version, make).facts)
    except DataError:  # Reading the episode reports it.
        return None
