"""Checking whatever a path names: a dataset, recordings, or a `shape_meta` config."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._config.directories import Directory
from roboreel._config.loading import from_config
from roboreel._config.opening import open_directories
from roboreel._core.errors import DataError, UsageError
from roboreel._core.feature import STANDARD_FEATURES
from roboreel._core.notices import without_warnings
from roboreel._core.progress import Progress
from roboreel._formats import opening
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.roots import list_episodes
from roboreel._sampling.batches import Request
from roboreel._source.selection import select
from roboreel._source.source import Source
from roboreel._tools.check.findings import Finding
from roboreel._tools.check.run import Report, check_source
from roboreel._tools.inspection import describe_recordings

_SAMPLES_AT_ONCE = 4096

log = logging.getLogger("roboreel")


def check_path(
    path: str,
    mcap: Any,
    join: Sequence[str] | None,
    episodes: Sequence[int | str] | None,
    progress: Progress,
    **options: Any,
) -> Report:
    """`options` go to `check_source`. A dataset that does not open at all is one finding."""
    try:
        with without_warnings():
            (folder,) = opening.folders_of(path)
            if mcap is None and not opening.is_lerobot(folder) and opening.has_mcap(folder):
                mcap = _guessed_mapping(path, progress)
            (source,) = opening.open_members(path, mcap=mcap, join=join, progress=progress)
    except DataError as error:
        return Report(path, [Finding.of(error)])
    return check_source(
        source if episodes is None else select(source, episodes), progress=progress, **options
    )


def check_config(
    path: str, overrides: Sequence[str], progress: Progress, **options: Any
) -> list[Report]:
    """Each directory, in the features that the config reads; then every sample's numbers."""
    try:
        with without_warnings():
            directories = open_directories(path, overrides, progress, checked=False)
    except DataError as error:
        return [Report(path, [Finding.of(error)])]
    reports = [
        check_source(_narrowed(each), any_size=True, progress=progress, **options)
        for each in directories
    ]
    if not options.get("quick") and not any(report.errors for report in reports):
        try:
            _process_all(
                path,
                overrides,
                has_val=any(each.entry.settings.val_set_proportion for each in directories),
            )
        except DataError as error:
            reports.append(Report(path, [Finding.of(error)]))
    return reports


def _guessed_mapping(path: str, progress: Progress) -> Any:
    recordings = [
        Recording(episode.file_sets) for episode in list_episodes(opening.folders_of(path))
    ]
    if (mapping := describe_recordings(recordings, progress)["mcap"]) is None:
        raise UsageError(
            f"{path} has no topic of numbers or images to check. Give a mapping with -c."
        )
    log.info(
        'Checking the topics that "roboreel inspect" suggests. Pass -c to check your own mapping.'
    )
    return mapping


def _narrowed(directory: Directory) -> Source:
    meta, source = directory.entry.settings.shape_meta, directory.source
    used = meta.numeric_columns + [image.column for image in directory.images if image.column]
    kept = {*map(directory.column, used), *STANDARD_FEATURES}
    for key in source.features.keys() - kept:
        del source.features[key]
    for key in source.absent.keys() - kept:
        del source.absent[key]
    return source


def _process_all(path: str, overrides: Sequence[str], *, has_val: bool) -> None:
    for split in ("train", "val") if has_val else ("train",):
        for member in from_config(path, split, overrides=overrides, cache=False).members:
            member.batch([0])
            for start in range(0, len(member), _SAMPLES_AT_ONCE):
                rows = np.arange(start, min(start + _SAMPLES_AT_ONCE, len(member)))
                member.numbers(Request.of(rows))
