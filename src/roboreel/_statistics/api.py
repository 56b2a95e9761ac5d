"""`roboreel.statistics`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from roboreel._core.arguments import require_flag, require_list, require_whole
from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import warn
from roboreel._core.progress import Progress, no_progress, require_progress
from roboreel._media.resize import PIXEL_VERSION
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Numbers
from roboreel._source.source import Episode, Source
from roboreel._statistics.inputs import StatisticsInput, input_of
from roboreel._statistics.numbers import finish, summarise, worries
from roboreel._statistics.pixels import sample_camera
from roboreel._statistics.summary import MEMORY, QUANTILES, Statistics
from roboreel._storage.cache_home import digest
from roboreel._storage.records import Record, load_record, save_record

_METHOD = 2
"""Part of every cache key; raise it when a result could change."""

_Result = tuple[dict[str, Statistics], list[str]]


def statistics(
    data: Source | Episode | BaseDataset,
    *,
    keys: Iterable[str] | None = None,
    quantiles: Iterable[float] = (),
    per_step: bool = False,
    cameras: bool = False,
    memory: int = MEMORY,
    cache: bool = True,
    progress: Progress | None = no_progress,
) -> dict[str, Statistics]:
    """Exact statistics, equal to NumPy's in float64: `{feature: {name: array}}`.

    The names are count, min, max, mean, std (of the population), q01, q10, q50, q90 and q99. Text
    and features with a zero in their shape have none. NaN and infinity are left out, with a
    warning.

    Args:
        data: A source, an episode, or a dataset after its windows and transforms. Padded steps of a
            window are left out.
        keys: The features to measure; by default all numeric ones.
        quantiles: Further quantiles, between 0 and 1. 0.999 is named q999.
        per_step: Whether the steps of a window are measured apart, on a leading axis.
        cameras: Whether cameras are measured too, by channel, on an even sample of their frames.
        memory: About the most bytes of values to hold. The rest goes to a temporary file.
        cache: Whether the result may come from, and go to, the cache folder.
        progress: Called with the rows done and their total.

    Raises:
        DataError: There are no frames, or some cannot be read.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> roboreel.statistics(source)["action"]["max"].round(1).tolist()
        [1.8, 0.9, 1.0]
        >>> chunks = roboreel.Dataset(source, keys=["action"], windows={"action": range(16)})
        >>> roboreel.statistics(chunks, per_step=True)["action"]["q99"].shape
        (16, 3)
    """
    measured, progress = input_of(data), require_progress(progress)
    per_step, cameras = require_flag("per_step", per_step), require_flag("cameras", cameras)
    cache, memory = require_flag("cache", cache), require_whole("memory", memory, 1)
    wanted = _parse_quantiles(quantiles)
    if cameras and not measured.has_stored_images:
        raise UsageError(
            "Camera statistics are of stored images. Give a source, not a config or a mixture."
        )
    chosen = measured.numeric_keys if keys is None else require_list("keys", keys)
    for key in chosen:
        if key not in measured.numeric_keys and key not in measured.camera_keys:
            measured.refuse(key)
    numeric = [key for key in chosen if key in measured.numeric_keys]
    if not measured.rows:
        raise DataError(f"{measured.name} has no frames, so it has no statistics.", "empty")

    version = measured.version()
    cache = cache and version is not None
    name = digest("statistics", measured.name, version, numeric, wanted, per_step)
    result = _load(name) if cache else None
    if result is None:
        result = _measure(measured, numeric, wanted, per_step, memory, progress)
        if cache:
            _save(name, result)
    found, messages = result
    for message in messages:
        warn(message)
    for key in measured.camera_keys:
        if key in chosen or (cameras and keys is None):
            found[key] = _measure_camera(measured, key, wanted, cache=cache)
    return found


def _parse_quantiles(quantiles: Iterable[float]) -> list[float]:
    try:
        asked = [float(quantile) for quantile in require_list("quantiles", quantiles)]
    except (TypeError, ValueError) as error:
        raise UsageError(f"quantiles must be a list of numbers, not {quantiles!r}.") from error
    if not all(0 <= quantile <= 1 for quantile in asked):
        raise UsageError(f"quantiles must lie between 0 and 1, such as 0.999, not {asked}.")
    return sorted({*QUANTILES, *asked})


def _measure(
    measured: StatisticsInput,
    keys: list[str],
    quantiles: Sequence[float],
    per_step: bool,
    memory: int,
    progress: Progress,
) -> _Result:
    def blocks() -> Iterator[dict[str, Numbers]]:
        done = 0
        for block in measured.blocks(keys, memory) if keys else ():
            yield block
            done = min(measured.rows, done + max(len(found.values) for found in block.values()))
            progress(done, measured.rows)

    summaries = summarise(blocks(), per_step=per_step, memory=memory)
    results = finish(summaries, quantiles)
    messages = [
        message
        for key, (found, left_out) in results.items()
        for message in worries(
            key, found, left_out, measured.dimension_names(key), is_float=summaries[key].is_float
        )
    ]
    return {key: found for key, (found, _) in results.items()}, messages


def _measure_camera(
    measured: StatisticsInput, key: str, quantiles: Sequence[float], *, cache: bool
) -> Statistics:
    camera, positions = measured.camera(key)
    clip_frames = (camera.source.clip_frames(key, p) for p in positions if camera.source.length(p))
    versions = [
        (clip.name, clip.version, digest(np.asarray(frames).tobytes()))
        for clip, frames in clip_frames
    ]
    name = digest("pixels", measured.version(), versions, camera.images, quantiles, PIXEL_VERSION)
    if cache and (result := _load(name)) is not None:
        return result[0]["pixels"]
    found = sample_camera(camera, positions).result(quantiles)
    if cache:
        _save(name, ({"pixels": found}, []))
    return found


def _load(name: str) -> _Result | None:
    if (record := load_record(name, str(_METHOD))) is None:
        return None
    found: dict[str, Statistics] = {}
    for path, values in record.arrays.items():
        key, _, statistic = path.rpartition("/")
        found.setdefault(key, {})[statistic] = values.copy()
    return found, record.facts


def _save(name: str, result: _Result) -> None:
    found, messages = result
    arrays = {
        f"{key}/{statistic}": v for key, named in found.items() for statistic, v in named.items()
    }
    save_record(name, str(_METHOD), Record(messages, arrays))
