"""Checking whatever a path names: a dataset, recordings, or a `shape_meta` config."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._config.directories import Directory
from roboreel._config.loading import from_config
from roboreel._config.opening import open_directories
from roboreel._core.arguments import require_flag, require_path
from roboreel._core.errors import DataError, UsageError
from roboreel._core.notices import without_warnings
from roboreel._core.progress import Progress, no_progress, require_progress
from roboreel._formats.spec import SourceSpec
from roboreel._sampling.batches import Request
from roboreel._source.concatenation import concatenated
from roboreel._source.source import Source
from roboreel._storage.files import PathLike
from roboreel._tools.check.findings import Finding
from roboreel._tools.check.page import write_page
from roboreel._tools.check.run import Report, check_source

_SAMPLES_AT_ONCE = 4096

log = logging.getLogger("roboreel")


def check(
    source: Source | PathLike,
    *,
    quick: bool = False,
    html: PathLike | None = None,
    progress: Progress | None = no_progress,
) -> Report:
    """Load every sample of a source, a view or a path, and report all that is wrong.

    Args:
        source: A source, a view, or the path of a dataset. Faults in its data become findings, and
            are not raised.
        quick: Whether to read indexes only, and decode nothing.
        html: A file to write the report to as a page, with images.
        progress: Called with the episodes done and their total.

    Returns:
        A report with `ok` (no finding is an error), `findings`, `leave_out` (the episodes with
            errors), `scores` and `consider_dropping` (those with hints, the worst first). Its
            `summary()` is what `roboreel check --json` prints.

    Examples:
        >>> report = roboreel.check("demo/lerobot", quick=True)
        >>> report.ok, report.leave_out
        (True, [])
    """
    page = None if html is None else Path(require_path("html", html))
    if page is not None and page.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"html must be the path of an .html file, not {html!r}.")
    progress = require_progress(progress)
    options = {"quick": require_flag("quick", quick), "with_preview": page is not None}
    if isinstance(source, Source):
        report = check_source(source, progress=progress, **options)
    else:
        report = check_path(require_path("source", source), None, None, None, progress, **options)
    if page is not None:
        write_page(page, [report])
    return report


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
            spec = SourceSpec(path, episodes, options=mcap, join=join)
            source = concatenated(_with_guess(spec, progress).members(progress))
            source = spec.edited(spec.chosen(source))
    except DataError as error:
        return Report(path, [Finding.of(error)])
    return check_source(source, progress=progress, **options)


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
                has_val=any(
                    d.is_validation or d.entry.settings.val_set_proportion for d in directories
                ),
            )
        except DataError as error:
            reports.append(Report(path, [Finding.of(error)]))
    return reports


def _with_guess(spec: SourceSpec, progress: Progress) -> SourceSpec:
    """With the suggested mapping, if the data needs one and has none."""
    if (overview := replace(spec, episodes=None, join=None).overview(progress)) is None:
        return spec
    if overview.options is None:
        raise UsageError(
            f"{spec.path} has no topic of numbers or images to check. Give a mapping with -c."
        )
    log.info(
        'Checking the topics that "roboreel inspect" suggests. Pass -c to check your own mapping.'
    )
    return replace(spec, options=overview.options)


def _narrowed(directory: Directory) -> Source:
    meta, source = directory.entry.settings.shape_meta, directory.source
    used = meta.numeric_columns + [image.column for image in directory.images if image.column]
    used += [
        key for image in directory.images for key in image.alternatives if key in source.features
    ]
    return source.narrowed(map(directory.column, used))


def _process_all(path: str, overrides: Sequence[str], *, has_val: bool) -> None:
    for split in ("train", "val") if has_val else ("train",):
        for member in from_config(path, split, overrides=overrides, cache=False).members:
            member.batch([0])
            for start in range(0, len(member), _SAMPLES_AT_ONCE):
                rows = np.arange(start, min(start + _SAMPLES_AT_ONCE, len(member)))
                member.numbers(Request.of(rows))
