"""A LeRobot dataset's own meta/stats.json."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import warn
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._formats.lerobot.writing.listing import (
    STATS_PATH,
    FeatureStatistics,
    json_bytes,
    stats_as_lists,
)
from roboreel._formats.lerobot.writing.store import lock_folder
from roboreel._media.depth import convert_depth
from roboreel._source.source import Source
from roboreel._storage.documents import read_json
from roboreel._storage.durable import replacing, writing
from roboreel._storage.files import is_url


def read_stored(source: LeRobotReader) -> dict[str, Any]:
    return read_json(source.folder.file(STATS_PATH)) if source.folder.has(STATS_PATH) else {}


def stored_numbers(entry: Any, name: str) -> Any:
    """One statistic of a feature's entry as an array, or None if it has none that is usable."""
    try:
        return np.array(entry[name], float)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def require_writable(source: Source) -> LeRobotReader:
    if not isinstance(reader := source.reader, LeRobotReader) or is_url(reader.folder.path):
        raise UsageError(
            "--write is for one whole, local LeRobot dataset. For anything else, save the output of"
            " --json."
        )
    return reader


def replace_stored(source: LeRobotReader, statistics: FeatureStatistics) -> Path:
    """Entries that were not measured, such as the cameras', stay as they are."""
    root = Path(source.folder.path)
    measured = {key: _in_stored_unit(source, key, named) for key, named in statistics.items()}
    lock = lock_folder(root)
    try:
        try:
            kept = {
                key: value for key, value in read_stored(source).items() if _may_have(source, key)
            }
        except DataError as error:
            warn(f"{error} It is replaced whole.")
            kept = {}
        with (
            writing(root / STATS_PATH, "The old file is unchanged."),
            replacing(root / STATS_PATH) as staged,
        ):
            staged.write_bytes(json_bytes(kept | stats_as_lists(measured), 4))
    finally:
        lock.release()
    return root / STATS_PATH


def _in_stored_unit(
    source: LeRobotReader, key: str, named: Mapping[str, Array]
) -> Mapping[str, Array]:
    unit, stored = source.features[key].unit, source.meta.features[key].unit
    if not unit or not stored:
        return named
    return {
        name: values if name == "count" else convert_depth(values, unit, stored)
        for name, values in named.items()
    }


def _may_have(source: LeRobotReader, key: str) -> bool:
    feature = source.features.get(key)
    return feature is None or feature.is_camera or (feature.is_numeric and all(feature.shape))
