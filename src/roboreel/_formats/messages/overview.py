"""What `roboreel inspect` shows of recordings: their topics, or how a mapping aligns them."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from roboreel._core.errors import DataError, UsageError, some
from roboreel._core.notices import warn
from roboreel._core.progress import Progress
from roboreel._formats.format import Options, Overview
from roboreel._formats.messages.description import StreamSummary, describe_streams
from roboreel._formats.messages.file_names import format_label
from roboreel._formats.messages.hints import Hints, find_hints
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.roots import list_episodes
from roboreel._formats.messages.suggestion import suggest_mapping
from roboreel._source.selection import EpisodeNames
from roboreel._storage.folders import Folder


def overview_of(root: Folder, options: Options, episodes: Sequence[int | str] | None) -> Overview:
    found = describe_recordings(_recordings(root, options.join, episodes), options.progress)
    count, topics, mapping = found["episodes"], found["topics"], found["mcap"]
    overview = Overview(
        f"{found['format']}: {count:,} episode{'s' * (count != 1)}, {found['seconds']:,.1f} s",
        ["topic", "type", "shape", "Hz", "count", "clocks"],
        [_row(name, topic, count) for name, topic in topics.items()],
        None if mapping is None else {"mcap": mapping},
        found,
        warnings=[topic["problem"] for topic in topics.values() if topic["problem"]],
        numeric=["Hz", "count"],
    )
    if found["metadata"]:
        overview.notes.append(f"metadata: {some(found['metadata'])}")
    if found["tf"]:
        overview.notes += ["TF tree:", *(f"  {line}" for line in found["tf"])]
    overview.notes += [f"likely episode marks: {json.dumps(cuts)}" for cuts in found["marks"]]
    if mapping and mapping.get("actions", ()) == mapping.get("states"):
        overview.comments.append(
            "No topic is named like a command, so the states stand in for the actions."
        )
    return overview


def _recordings(
    root: Folder, join: Sequence[Folder], episodes: Sequence[int | str] | None
) -> list[Recording]:
    found = list_episodes([root], join)
    names = EpisodeNames(root.path, [episode.file_sets[0].names for episode in found])
    chosen = [
        names.position(episode) if isinstance(episode, str) else episode
        for episode in episodes or range(len(found))
    ]
    if max(chosen) >= len(found):
        raise UsageError(f"{root.path} has no episode {max(chosen)}: it has {len(found)}.")
    for number in chosen:
        found[number].require_whole()
    return [Recording(found[number].file_sets) for number in chosen]


def _row(name: str, topic: dict[str, Any], episodes: int) -> tuple[Any, ...]:
    clocks = (
        f"{clock} {lead:+.3f} s" if lead else clock for clock, lead in topic["clocks"].items()
    )
    share = f" in {topic['episodes']}" if 0 < topic["episodes"] < episodes else ""
    return (
        name,
        f"{topic['type']} ({topic['encoding']})",
        topic["shape"] or "",
        f"{topic['rate']:.4g}" if topic["rate"] else "",
        f"{topic['count']:,}{share}",
        ", ".join(clocks),
    )


def describe_alignment(reports: list[dict[str, Any]]) -> dict[str, Any]:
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
    readable, seconds, metadata, hints = 0, 0.0, set[str](), Hints()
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
        hints = hints if readable else find_hints(recording)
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
        "format": format_label(each.file_sets[0].files[0] for each in recordings),
        "episodes": len(recordings),
        "seconds": seconds,
        "metadata": sorted(metadata),
        "topics": {
            name: {k: v for k, v in each.items() if k not in ("name", "span")}
            for name, each in streams.items()
        },
        "tf": hints.tree,
        "marks": hints.marks,
        "mcap": suggest_mapping(everywhere, hints, readable)
        or suggest_mapping(summaries, hints, readable),
    }
