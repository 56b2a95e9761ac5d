"""A LeRobot dataset's own meta/stats.json."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import warn
from roboreel._formats.lerobot.writing.listing import (
    STATS_PATH,
    FeatureStatistics,
    json_bytes,
    stats_as_lists,
)
from roboreel._formats.lerobot.writing.store import lock_folder
from roboreel._media.depth import convert_depth
from roboreel._source.reader import Reader
from roboreel._source.source import Source
from roboreel._storage.documents import read_json
from roboreel._storage.durable import replacing, writing
from roboreel._storage.files import is_url


def read_stored(source: Reader) -> dict[str, Any]:
    folder = source.extras().folder
    return read_json(folder.file(STATS_PATH)) if folder and folder.has(STATS_PATH) else {}


def stored_numbers(entry: Any, name: str) -> Any:
    """One statistic of a feature's entry as an array, or None if it has none that is usable."""
    try:
        return np.array(entry[name], float)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def require_writable(source: Source) -> Reader:
    if (reader := source.reader).extras().folder is None or is_url(source.name):
        raise UsageError(
            "--write is for one whole, local LeRobot dataset. For anything else, save the output of"
            " --json."
        )
    return reader


def replace_stored(source: Reader, statistics: FeatureStatistics) -> Path:
    """Entries that were not measured, such as the cameras', stay as they are."""
    root = Path(source.info.name)
    measured = {
        key: in_unit(named, source.info.features[key].unit, source.extras().stored_unit(key))
        for key, named in statistics.items()
    }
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


def in_unit(named: Mapping[str, Array], unit: str | None, wanted: str | None) -> dict[str, Array]:
    """A depth camera's statistics in another unit. Without both units they stay as they are."""
    return {
        name: convert_depth(values, unit, wanted) if unit and wanted and name != "count" else values
        for name, values in named.items()
    }


def _may_have(source: Reader, key: str) -> bool:
    feature = source.info.features.get(key)
    return feature is None or feature.is_camera or (feature.is_numeric and all(feature.shape))
