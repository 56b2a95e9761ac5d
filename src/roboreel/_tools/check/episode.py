"""Checking one episode. The same function runs on a thread or as a Ray task."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._core.feature import STANDARD_FEATURES
from roboreel._core.rates import usual_rate
from roboreel._core.threads import map_ahead
from roboreel._source.camera import Camera
from roboreel._source.extras import Examination, Problem
from roboreel._source.source import Source
from roboreel._storage.cache_home import digest
from roboreel._tools.check import preview
from roboreel._tools.check.findings import Finding
from roboreel._tools.check.images import frozen_share, image_problems, watch
from roboreel._tools.check.values import value_problems


@dataclass
class EpisodeReport:
    episode: int
    length: int = 0
    findings: list[Finding] = field(default_factory=list)
    content: str | None = None
    """The same for episodes with the same numbers."""
    tasks: list[str] = field(default_factory=list)
    rates: dict[str, float] = field(default_factory=dict)
    is_readable: bool = False
    """Whether all its columns could be read."""
    frozen_shares: list[float] = field(default_factory=list)
    dark_shares: list[float] = field(default_factory=list)
    """One for each camera."""
    preview: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class EpisodeCheck:
    source: Source
    cameras: dict[str, Camera]
    quick: bool
    with_preview: bool
    threads: int = 0

    def __call__(self, position: int) -> EpisodeReport:
        source = self.source
        report = EpisodeReport(int(source.episode_indices[position]))
        with _noting(report, None):
            source.scan([position])
            report.length = source.length(position)
            if not report.length:
                _add(report, None, [Problem("empty-episode", "it has no frames.")])
                return report
            columns = {} if self.quick else self._read(report, position)
            list(
                map_ahead(
                    lambda key: self._camera(report, position, key, columns),
                    self.cameras,
                    threads=self.threads,
                )
            )
            origin, inner = source.origin(position)
            if (report.is_readable or self.quick) and (fault := origin.extras().wrong_task(inner)):
                _add(report, "task", [Problem("wrong-task", fault, "error")])
            if not self.quick:
                self._examine(report, origin.check(inner))
        origin, inner = source.origin(position)
        for notice in origin.info.notices.about(int(origin.info.episode_indices[inner])):
            report.findings.append(replace(Finding.of(notice), episode=report.episode))
        return report

    def _read(self, report: EpisodeReport, position: int) -> dict[str, Array]:
        source, columns = self.source, {}
        keys = [key for key, feature in source.features.items() if not feature.is_camera]
        try:
            columns = source.read([position], keys)
        except DataError:  # Key by key, to find every one that fails.
            for key in keys:
                with _noting(report, key):
                    columns |= source.read([position], [key])
        report.is_readable = len(columns) == len(keys)
        for key, column in columns.items():
            _add(report, key, value_problems(key, source.features[key], column))
        report.tasks = [
            source.tasks[index]
            for index in dict.fromkeys(columns.get("task_index", np.empty(0)).tolist())
        ]
        own = {
            key: column
            for key, column in columns.items()
            if key not in STANDARD_FEATURES and column.dtype.kind == "f"
        }
        if any((column != column[:1]).any() for column in own.values()):
            report.content = digest(
                [(key, digest(column.tobytes())) for key, column in own.items()]
            )
        if self.with_preview:
            report.preview["curves"] = preview.curves(own)
        return columns

    def _camera(
        self, report: EpisodeReport, position: int, key: str, columns: dict[str, Array]
    ) -> None:
        with _noting(report, key):
            self.source.clip_frames(key, position)
            if not self.quick:
                watched = watch(self.cameras[key], position)
                motion = columns.get("observation.state", columns.get("action"))
                if motion is not None and (motion.dtype.kind != "f" or not motion.size):
                    motion = None
                _add(report, key, image_problems(key, watched, self.source.fps, motion))
                report.frozen_shares.append(frozen_share(watched, self.source.fps, motion))
                report.dark_shares.append(watched.dark_share)
                if self.with_preview:
                    report.preview.setdefault("strips", {})[key] = preview.film_strip(watched.strip)

    def _examine(self, report: EpisodeReport, examination: Examination) -> None:
        problems, stamps = examination
        for stream, own in problems.items():
            _add(report, stream, own)
        report.rates = {stream: rate for stream, own in stamps.items() if (rate := usual_rate(own))}
        if self.with_preview and stamps:
            report.preview["timing"] = preview.timing(dict(stamps))


def _add(report: EpisodeReport, feature: str | None, problems: Iterable[Problem]) -> None:
    for code, sentence, severity in problems:
        report.findings.append(
            Finding(
                code, severity, f"episode {report.episode}: {sentence}", report.episode, feature
            )
        )


@contextlib.contextmanager
def _noting(report: EpisodeReport, feature: str | None) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        report.findings.append(Finding.of(error, report.episode, feature))
