"""What a dataset holds, as plain values for `roboreel inspect`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._core.errors import DataError
from roboreel._core.feature import flat_names
from roboreel._core.notices import warn
from roboreel._core.progress import Progress
from roboreel._formats.lerobot.source import LeRobotSource
from roboreel._formats.messages.description import StreamSummary, describe_streams
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.source import McapSource
from roboreel._formats.messages.suggestion import suggest_mapping
from roboreel._source.source import Source


def describe_source(source: Source) -> dict[str, Any]:
    origins = [source.origin(position) for position in range(len(source.episodes))]
    first = origins[0][0] if origins else source
    features = {
        key: {
            "dtype": f.dtype,
            "shape": list(f.shape),
            "unit": f.unit,
            "codec": f.info.get("video.codec"),
        }
        | {"names": None if f.is_camera else flat_names(f.names) or None}
        for key, f in source.features.items()
    }
    described = {
        "path": source.name,
        "format": f"LeRobot {first.info.version}" if isinstance(first, LeRobotSource) else "MCAP",
        "fps": source.fps,
        "episodes": len(source.episodes),
        "frames": source.num_frames,
        "lengths": [int(f(source.lengths)) for f in (np.min, np.median, np.max)] if origins else [],
        "tasks": [text for _, text in sorted(source.tasks.items())],
        "features": features,
    }
    reports = [
        origin.aligned(inner).facts for origin, inner in origins if isinstance(origin, McapSource)
    ]
    return described | _alignment(reports) if reports else described


def _alignment(reports: list[dict[str, Any]]) -> dict[str, Any]:
    streams: dict[str, dict[str, float]] = {}
    for report in reports:
        for name, own in report["streams"].items():
            total = streams.setdefault(name, {"repeated": 0, "skipped": 0, "oldest": 0.0})
            total.update(
                {key: total[key] + own[key] for key in ("repeated", "skipped")},
                oldest=max(total["oldest"], own["oldest"]),
            )
    return {
        "lock_step_episodes": sum(report["is_paired"] for report in reports),
        "alignment": streams,
    }


def describe_recordings(recordings: Sequence[Recording], progress: Progress) -> dict[str, Any]:
    """Types, shapes, rates and clocks are those of the first episode that has the stream."""
    streams: dict[str, dict[str, Any]] = {}
    summaries: list[StreamSummary] = []
    readable, seconds, metadata = 0, 0.0, set[str]()
    for done, recording in enumerate(recordings, 1):
        try:
            counts = {name: topic.count for name, topic in recording.topics.items()}
            counts |= {
                name: len(a.video().index) if a.is_video else 1
                for name, a in recording.attachments.items()
            }
            seconds += recording.duration
        except DataError as error:
            if done == len(recordings) and not readable:
                raise
            warn(f"{error} It is not counted here.")
            continue
        readable += 1
        metadata |= recording.metadata.keys()
        if counts.keys() - streams:
            new = [
                summary for summary in describe_streams(recording) if summary.name not in streams
            ]
            summaries = summaries or new
            streams |= {s.name: dataclasses.asdict(s) | {"count": 0, "episodes": 0} for s in new}
        for name, count in counts.items():
            streams[name]["count"] += count
            streams[name]["episodes"] += count > 0
        progress(done, len(recordings))
    everywhere = [summary for summary in summaries if streams[summary.name]["episodes"] == readable]
    return {
        "format": "MCAP",
        "episodes": len(recordings),
        "seconds": seconds,
        "metadata": sorted(metadata),
        "topics": {
            name: {k: v for k, v in each.items() if k not in ("name", "span")}
            for name, each in streams.items()
        },
        "mcap": suggest_mapping(everywhere) or suggest_mapping(summaries),
    }
