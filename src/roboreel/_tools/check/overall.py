"""What only shows across episodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from roboreel._formats.lerobot.source import LeRobotSource
from roboreel._formats.lerobot.writing.listing import EPISODE_STATS_JSONL, STATS_PATH
from roboreel._formats.mcap.source import McapSource
from roboreel._model.errors import DataError
from roboreel._model.feature import STANDARD_FEATURES, describe_dimensions
from roboreel._model.source import Source
from roboreel._statistics.summary import Statistics
from roboreel._storage.documents import read_json_lines
from roboreel._tools.check.episode import EpisodeReport
from roboreel._tools.check.findings import Finding
from roboreel._tools.check.streams import RATE_TOLERANCE
from roboreel._tools.stored_statistics import read_stored

_STATISTICS_TOLERANCE = 0.005
"""As a share of a dimension's range."""


def across_episodes(source: Source, reports: Sequence[EpisodeReport]) -> Iterator[Finding]:
    firsts: dict[str, int] = {}
    expects_tasks = not isinstance(source.origin(0)[0], McapSource) or any(
        text for r in reports for text in r.tasks
    )
    streams = {stream for report in reports for stream in report.rates}
    usual = {
        stream: float(np.median([r.rates[stream] for r in reports if stream in r.rates]))
        for stream in streams
    }
    for report in reports:
        episode = report.episode
        if report.content and (first := firsts.setdefault(report.content, episode)) != episode:
            yield Finding(
                "duplicate-episode",
                "warning",
                f"episode {episode} has the same values as episode {first}.",
                episode,
            )
        if expects_tasks and not all(text.strip() for text in report.tasks):
            yield Finding(
                "empty-task", "warning", f"episode {episode} has an empty task.", episode, "task"
            )
        for stream, rate in report.rates.items():
            if abs(rate / usual[stream] - 1) > RATE_TOLERANCE:
                message = (
                    f"episode {episode}: {stream} runs at {rate:.1f} Hz, but usually at"
                    f" {usual[stream]:.1f} Hz."
                )
                yield Finding("rate-drift", "warning", message, episode, stream)


def constant_dimensions(source: Source, statistics: Mapping[str, Statistics]) -> Iterator[Finding]:
    for key, found in statistics.items():
        feature = source.features[key]
        is_measured = (
            "float" in feature.dtype
            and key not in STANDARD_FEATURES
            and not key.startswith("next.")
        )
        if (
            is_measured
            and found["count"][0] > 1
            and (is_constant := found["min"] == found["max"]).any()
        ):
            yield Finding(
                "constant-dimension",
                "warning",
                f"{describe_dimensions(key, is_constant, feature.names)} never changes.",
                None,
                key,
            )


def stored_statistics(
    source: LeRobotSource, statistics: Mapping[str, Statistics]
) -> Iterator[Finding]:
    try:
        stored, path = read_stored(source), STATS_PATH
        if not stored and source.folder.has(EPISODE_STATS_JSONL):
            stored, path = _pooled(source), EPISODE_STATS_JSONL
    except DataError as error:
        yield Finding("stored-statistics", "warning", str(error))
        return
    for key in statistics.keys() & stored.keys() - STANDARD_FEATURES.keys():
        wrong = list(_differences(statistics[key], stored[key]))
        if wrong:
            yield Finding(
                "stored-statistics",
                "warning",
                f"{path} is wrong for {key}: {'; '.join(wrong[:3])}.",
                None,
                key,
            )


def _differences(found: Statistics, stored: Any) -> Iterator[str]:
    spread, size = found["max"] - found["min"], np.abs(found["mean"])
    allowed = (_STATISTICS_TOLERANCE * spread + 1e-5 * size + 1e-6).ravel()
    for name, ours in found.items():
        theirs = _numbers(stored, name)
        if name == "count" or theirs is None or theirs.size != ours.size:
            continue
        if (is_off := ~(np.abs(theirs.ravel() - ours.ravel()) <= allowed)).any():
            place = int(is_off.argmax())
            yield f"{name}[{place}] is {theirs.flat[place]:.5g}, not {ours.flat[place]:.5g}"


def _numbers(stored: Any, name: str) -> Any:
    try:
        return np.array(stored[name], float)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _pooled(source: LeRobotSource) -> dict[str, Any]:
    """The extremes and means that LeRobot would make of v2.1's statistics by episode."""
    rows = [row.get("stats") for _, row in read_json_lines(source.folder.file(EPISODE_STATS_JSONL))]
    pooled = {}
    for key in source.features:
        own = {
            name: [_numbers(row.get(key), name) for row in rows if isinstance(row, dict)]
            for name in ("min", "max", "mean", "count")
        }
        shapes = {
            name: {None if each is None else each.shape for each in listed}
            for name, listed in own.items()
        }
        if (
            all(len(found) == 1 and None not in found for found in shapes.values())
            and shapes["count"] == {(1,)}
            and np.sum(own["count"]) > 0
        ):
            mean = np.average(own["mean"], axis=0, weights=np.ravel(own["count"]))
            pooled[key] = {
                "min": np.min(own["min"], axis=0),
                "max": np.max(own["max"], axis=0),
                "mean": mean,
            }
    return pooled
