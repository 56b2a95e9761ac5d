"""Checking a whole source."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from roboreel._core.errors import DataError
from roboreel._core.executor import executor
from roboreel._core.notices import without_warnings
from roboreel._core.progress import Progress, no_progress
from roboreel._core.threads import core_count
from roboreel._source.camera import Camera
from roboreel._source.source import Source
from roboreel._statistics.api import statistics
from roboreel._statistics.summary import Statistics
from roboreel._tools.check import overall
from roboreel._tools.check.absent import with_absences
from roboreel._tools.check.episode import EpisodeCheck, EpisodeReport
from roboreel._tools.check.findings import Finding
from roboreel._tools.check.hints import Scores
from roboreel._tools.check.images import THUMBNAIL_HEIGHT
from roboreel._tools.check.scores import score_episodes
from roboreel._tools.check.stored import stored_statistics

DISTRIBUTION = tuple(np.round(np.linspace(0.05, 0.95, 19), 2).tolist())
"""The quantiles from which the report draws each dimension's distribution."""


@dataclass
class Report:
    """What `check` found.

    Attributes:
        findings: The errors and warnings.
        scores: Each episode's measures of quality, and its hints.
    """

    path: str
    findings: list[Finding]
    source: Source | None = None
    episodes: list[EpisodeReport] = field(default_factory=list)
    statistics: dict[str, Statistics] = field(default_factory=dict)
    scores: list[Scores] = field(default_factory=list)

    def __repr__(self) -> str:
        warnings = len(self.findings) - self.errors
        return (
            f"<Report on {self.path}: episodes {len(self.episodes)}, errors {self.errors},"
            f" warnings {warnings}>"
        )

    @property
    def errors(self) -> int:
        return sum(finding.severity == "error" for finding in self.findings)

    @property
    def ok(self) -> bool:
        """Whether there is no error. Warnings and hints do not count."""
        return not self.errors

    @property
    def leave_out(self) -> list[int]:
        """The `episode_index` of each episode that has an error, for `exclude_episodes=`."""
        return sorted(
            {f.episode for f in self.findings if f.severity == "error" and f.episode is not None}
        )

    @property
    def consider_dropping(self) -> list[int]:
        """The episodes that have a hint, the worst first."""
        return [s.episode for s in sorted(self.scores, key=lambda s: -s.score) if s.hints]

    def summary(self) -> dict[str, Any]:
        """The report as plain values, which `roboreel check --json` prints."""
        leave_out = set(self.leave_out)
        return {
            "path": self.path,
            "ok": not self.errors,
            "episodes": len(self.episodes),
            "frames": sum(episode.length for episode in self.episodes),
            "errors": self.errors,
            "warnings": len(self.findings) - self.errors,
            "findings": [asdict(finding) | {"remedy": finding.remedy} for finding in self.findings],
            "leave_out": self.leave_out,
            "keep": [
                episode.episode for episode in self.episodes if episode.episode not in leave_out
            ],
            "consider_dropping": self.consider_dropping,
            "scores": list(map(asdict, self.scores)),
        }


def check_source(
    source: Source,
    *,
    quick: bool = False,
    with_preview: bool = False,
    any_size: bool = False,
    progress: Progress = no_progress,
) -> Report:
    """With `any_size`, episodes may differ in image size, as under a config that resizes."""
    positions = range(len(source.episodes))
    with without_warnings():
        with contextlib.suppress(DataError):  # Each episode's own check will say what is wrong.
            source.scan_all()
        cameras = {
            key: camera for key in source.camera_keys if (camera := _camera(source, key, any_size))
        }
        check = EpisodeCheck(
            source, cameras, quick, with_preview, core_count() // max(1, len(positions))
        )
        report = Report(source.name, [], source)
        for done, episode in enumerate(executor().map(check, positions), 1):
            report.episodes.append(episode)
            progress(done, len(positions))
        found = [finding for episode in report.episodes for finding in episode.findings]
        found += _unopened(
            source, [key for key in source.camera_keys if key not in cameras], report.episodes
        )
        if report.episodes and not quick:
            found += [
                *overall.across_episodes(source, report.episodes),
                *_measure(source, report, with_preview),
            ]
            report.scores = score_episodes(source, report.episodes)
    for reader in {source.reader, *(source.origin(position)[0] for position in positions)}:
        found += map(Finding.of, reader.info.notices.about(None))
    report.findings = sorted(
        set(with_absences(found, source)),
        key=lambda f: (f.severity, -1 if f.episode is None else f.episode, f.code, f.message),
    )
    return report


def _camera(source: Source, key: str, any_size: bool) -> Camera | None:
    """At the size of a thumbnail, like the first episode whose images open."""
    for position in range(len(source.episodes)):
        with contextlib.suppress(DataError):
            source.scan([position])
            if source.length(position) and key in source.features:
                found = source.frame_spec(key, position)
                width = THUMBNAIL_HEIGHT * found.width // found.height
                size = THUMBNAIL_HEIGHT, min(4 * THUMBNAIL_HEIGHT, max(2, width))
                return Camera(source, key, size, like=position, any_size=any_size)
    return None


def _unopened(source: Source, keys: list[str], episodes: list[EpisodeReport]) -> Iterator[Finding]:
    for position, episode in enumerate(episodes):
        for key in keys if episode.length else ():
            try:
                source.frame_spec(key, position)
            except DataError as error:
                yield Finding.of(error, episode.episode, key)


def _measure(source: Source, report: Report, with_preview: bool) -> Iterator[Finding]:
    readable = [position for position, episode in enumerate(report.episodes) if episode.is_readable]
    if readable:
        report.statistics = statistics(
            source.take(readable), quantiles=DISTRIBUTION if with_preview else ()
        )
        yield from overall.constant_dimensions(source, report.statistics)
    if len(readable) == len(report.episodes):
        yield from stored_statistics(source.reader, report.statistics)
