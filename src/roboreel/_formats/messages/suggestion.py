"""A mapping to start from, guessed from the streams' names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from roboreel._formats.messages.description import StreamSummary

_COMMANDING = re.compile(r"lead|command|cmd|action|target|goal|desired|teleop", re.IGNORECASE)
_NOT_ROBOT = re.compile(
    r"rosout|parameter_events|_service_event|camera_info|diagnostics|^/?(tf|tf_static|clock)$"
)
_MOST_SUGGESTED = 8


def suggest_mapping(streams: Sequence[StreamSummary]) -> dict[str, Any] | None:
    """Commands as actions; joints, or else all steady numbers, as states; and every camera."""
    usable = [s for s in streams if s.selector and not _NOT_ROBOT.search(s.name)]
    if not usable:
        return None
    lead = max(usable, key=lambda s: (s.is_camera and s.count > 1, s.count))
    usable = [s for s in usable if s is lead or _runs_beside(s, lead)]
    if joints := [s for s in usable if s.selector != s.name]:
        usable = [s for s in usable if s in joints or s.is_camera or _COMMANDING.search(s.name)]
    vectors = [s for s in usable if not s.is_camera]
    cameras = [s for s in usable if s.is_camera]
    actions = [s.selector for s in vectors if _COMMANDING.search(s.name)][:_MOST_SUGGESTED]
    states = [s.selector for s in vectors if not _COMMANDING.search(s.name)][:_MOST_SUGGESTED]
    firsts = [s.name.strip("/").split("/")[0] for s in cameras]
    images = [
        s.name if firsts.count(first) == 1 else {re.sub(r"\W+", "_", s.name).strip("_"): s.name}
        for s, first in zip(cameras, firsts, strict=True)
    ]
    mapping: dict[str, Any] = {
        "states": states,
        "actions": actions or list(states),
        "images": images,
    }
    pace = next(
        s for s in [*cameras, *vectors] if s.is_camera or s.selector == (actions or states)[0]
    )
    if not 0.5 < (pace.rate or 0) < 1e5:
        mapping["fps"] = 1
    return {key: value for key, value in mapping.items() if value}


def _runs_beside(stream: StreamSummary, lead: StreamSummary) -> bool:
    """Whether a stream covers most of the lead's time, so that choosing it keeps the episode."""
    assert stream.span is not None
    assert lead.span is not None
    shared = min(stream.span[1], lead.span[1]) - max(stream.span[0], lead.span[0])
    return shared >= 0.6 * (lead.span[1] - lead.span[0])
