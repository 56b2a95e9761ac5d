"""`meta.stats`: measured where the rows are at hand, and otherwise as the dataset stores them."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._formats.messages.mapping import ACTION
from roboreel._source.source import Source
from roboreel._statistics.api import statistics
from roboreel._statistics.pooling import pool
from roboreel._statistics.summary import Statistics
from roboreel._storage.documents import read_json_lines
from roboreel._tools.stored_relative import find_relative
from roboreel._tools.stored_statistics import in_unit, read_stored

Stats = dict[str, Statistics]

_EPISODES_STATS = "meta/episodes_stats.jsonl"


def measured_stats(source: Source, reader: LeRobotReader, *, has_videos: bool) -> Stats:
    """Colour cameras and relative actions keep their stored statistics."""
    stored, measured = _arrays(read_stored(reader)), statistics(source)
    colour = [key for key in source.camera_keys if not source.features[key].unit]
    kept = [*colour, *([ACTION] if find_relative(reader) else [])]
    found = measured | {key: stored[key] for key in kept if key in stored}
    cameras = [key for key in source.camera_keys if key not in found]
    if has_videos:
        return found | statistics(source, keys=cameras)
    return stored_stats(reader) | found


def stored_stats(reader: LeRobotReader) -> Stats:
    """Depth comes in the unit that it is read in."""
    stored = _arrays(read_stored(reader)) or aggregate(list(episodes_stats(reader).values()))
    for key in stored.keys() & reader.features.keys():
        stored[key] = in_unit(
            stored[key], reader.meta.features[key].unit, reader.features[key].unit
        )
    return stored


def episodes_stats(reader: LeRobotReader) -> dict[int, Stats]:
    if not reader.folder.has(_EPISODES_STATS):
        return {}
    rows = read_json_lines(reader.folder.file(_EPISODES_STATS))
    return {row["episode_index"]: _arrays(row["stats"]) for _, row in rows}


def aggregate(parts: Sequence[Stats]) -> Stats:
    """Of the keys that all have. As in LeRobot, a quantile is the outermost of the parts'."""
    found = {}
    for key in parts[0] if parts else ():
        if not all(key in part for part in parts):
            continue
        entries = [part[key] for part in parts]
        found[key] = dict(functools.reduce(pool, entries))
        for name in entries[0]:
            if name.startswith("q") and all(name in entry for entry in entries):
                outermost = np.min if float(f"0.{name[1:]}") <= 0.5 else np.max
                found[key][name] = outermost([entry[name] for entry in entries], axis=0)
    return found


def _arrays(stored: Mapping[str, Any]) -> Stats:
    return {
        key: {name: np.array(values) for name, values in entry.items()}
        for key, entry in stored.items()
        if isinstance(entry, dict)
    }
