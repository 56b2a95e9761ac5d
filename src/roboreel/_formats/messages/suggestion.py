"""A mapping to start from, guessed from the streams' names."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from roboreel._formats.messages.description import StreamSummary
from roboreel._formats.messages.hints import Hints, is_weak

_COMMANDING = re.compile(r"lead|command|cmd|action|target|goal|desired|teleop", re.IGNORECASE)
_NOT_ROBOT = re.compile(
    r"rosout|parameter_events|_service_event|camera_info|diagnostics|^/?(tf|tf_static|clock)$"
)
_MOST_SUGGESTED = 8


def suggest_mapping(
    streams: Sequence[StreamSummary], hints: Hints, recordings: int
) -> dict[str, Any] | None:
    """Of the `hints`, those are used whose topics are among `streams`."""
    by_name = {stream.name: stream for stream in streams}

    def is_there(entry: dict[str, Any]) -> bool:
        return "topic" not in entry or entry["topic"] in by_name

    def runs_along(feature: dict[str, Any]) -> bool:
        name = feature.get("topic", "/tf")
        if (own := by_name.get(name) or by_name.get(name.lstrip("/"))) is None or not own.span:
            return False
        others = [stream for stream in _usable(streams) if stream is not own]
        return not others or _runs_beside(own, _lead(others))

    # In a folder of recordings, buttons and pauses are more likely part of an episode.
    ways = [c for c in hints.marks if is_there(c) and (recordings == 1 or not is_weak(c))]
    features = {key: each for key, each in hints.features.items() if runs_along(each)}
    task = hints.task if hints.task and is_there(hints.task) else None
    taken = {entry.get("topic") for entry in (*ways[:1], *features.values()) if "gap" not in entry}
    mapping = _vectors_and_cameras([stream for stream in streams if stream.name not in taken])
    if mapping is None and (pose := features.pop("ee", None)):
        mapping = {"states": [pose], "actions": [pose | {"next": True}]}
    if mapping is None and (mapping := _vectors_and_cameras(streams)) is None:
        return None
    cuts = ways[0] | (ways[-1] if "clock_reset" in ways[-1] else {}) if ways else None
    more = {"episodes": cuts, "task": task and task | {"initial": ""}, "features": features}
    return mapping | {key: value for key, value in more.items() if value}


def _vectors_and_cameras(streams: Sequence[StreamSummary]) -> dict[str, Any] | None:
    """Commands as actions; joints, or else all steady numbers, as states; and every camera."""
    if not (usable := _usable(streams)):
        return None
    lead = _lead(usable)
    usable = [s for s in usable if s is lead or _runs_beside(s, lead)]
    if joints := [s for s in usable if s.selector != s.name]:
        usable = [s for s in usable if s in joints or s.is_camera or _COMMANDING.search(s.name)]
    vectors = [s for s in usable if not s.is_camera]
    cameras = [s for s in usable if s.is_camera]
    actions = [s for s in vectors if _COMMANDING.search(s.name)][:_MOST_SUGGESTED]
    states = [s for s in vectors if not _COMMANDING.search(s.name)][:_MOST_SUGGESTED]
    firsts = [s.name.strip("/").split("/")[0] for s in cameras]
    images = [
        s.name if firsts.count(first) == 1 else {re.sub(r"\W+", "_", s.name).strip("_"): s.name}
        for s, first in zip(cameras, firsts, strict=True)
    ]
    mapping: dict[str, Any] = {
        "states": list(map(_entry, states)),
        "actions": [_entry(_in_order_of(states, action)) for action in actions or states],
        "images": images,
        "phase": "camera" if cameras else None,
    }
    pace = (cameras or actions or states)[0]
    if not 0.5 < (pace.rate or 0) < 1e5:
        mapping["fps"] = 1
    return {key: value for key, value in mapping.items() if value}


def _usable(streams: Sequence[StreamSummary]) -> list[StreamSummary]:
    return [s for s in streams if s.selector and not _NOT_ROBOT.search(s.name)]


def _lead(streams: Sequence[StreamSummary]) -> StreamSummary:
    return max(streams, key=lambda s: (s.is_camera and s.count > 1, s.count))


def _entry(stream: StreamSummary) -> Any:
    """Names are written out, or each folder's first message would decide their order."""
    if stream.names is None:
        return stream.selector
    field = str(stream.selector).removeprefix(stream.name).lstrip(".")
    return {"topic": stream.name, **({"field": field} if field else {}), "names": [*stream.names]}


def _in_order_of(states: Sequence[StreamSummary], action: StreamSummary) -> StreamSummary:
    known = list(dict.fromkeys(name for state in states for name in state.names or ()))
    if action.names is None or not set(action.names) <= set(known):
        return action
    return dataclasses.replace(action, names=sorted(action.names, key=known.index))


def _runs_beside(stream: StreamSummary, lead: StreamSummary) -> bool:
    """Whether a stream covers most of the lead's time, so that choosing it keeps the episode."""
    assert stream.span is not None
    assert lead.span is not None
    shared = min(stream.span[1], lead.span[1]) - max(stream.span[0], lead.span[0])
    return shared >= 0.6 * (lead.span[1] - lead.span[0])
