"""What only shows across episodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from roboreel._core.feature import describe_dimensions, is_measurement
from roboreel._core.rates import RATE_TOLERANCE
from roboreel._source.source import Source
from roboreel._statistics.summary import Statistics
from roboreel._tools.check.episode import EpisodeReport
from roboreel._tools.check.findings import Finding


def across_episodes(source: Source, reports: Sequence[EpisodeReport]) -> Iterator[Finding]:
    firsts: dict[str, int] = {}
    expects_tasks = source.origin(0)[0].extras().folder is not None or any(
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
        if "float" not in feature.dtype or not is_measurement(key) or found["count"][0] < 2:
            continue
        if (is_constant := found["min"] == found["max"]).any():
            verb = "changes" if is_constant.sum() == 1 else "change"
            message = f"{describe_dimensions(key, is_constant, feature.names)} never {verb}."
            yield Finding("constant-dimension", "warning", message, None, key)
