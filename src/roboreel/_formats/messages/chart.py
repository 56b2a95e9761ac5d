"""A recording's topics, their gaps and its cuts along one axis of seconds, for the report."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.catalog import Catalog
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.cuts.finding import extent
from roboreel._formats.messages.cuts.span import Span
from roboreel._formats.messages.streams import Streams
from roboreel._source.extras import Extras

_MOST_CHARTS = 20
_MOST_TOPICS = 64
_MOST_PIECES = 400
_GAP_INTERVALS = 2.5


class RecordingExtras(Extras):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def charts(self, episodes: Mapping[int, int]) -> list[dict[str, Any]]:
        """One for each of the first recordings behind these episodes."""
        spans: dict[int, dict[int, Span]] = defaultdict(dict)
        for episode, position in episodes.items():
            if not (entry := self._catalog.entries[position]).fault:
                spans[entry.recording][episode] = entry.span
        charts = []
        for recording, own in itertools.islice(spans.items(), _MOST_CHARTS):
            with contextlib.suppress(DataError):  # Its episodes' own findings say why.
                charts.append(_chart(self._catalog.streams(recording), own))
        return charts


def _chart(streams: Streams, spans: Mapping[int, Span]) -> dict[str, Any]:
    """`spans` are by episode. Where the clock steps back, its runs lie end to end."""
    runs = (
        [(run.start, run.end) for run in streams.resets.runs]
        if streams.resets
        else [extent(streams)]
    )
    edges = np.ravel(runs)
    lengths = np.diff(edges) / SECOND * (np.arange(len(edges) - 1) % 2 == 0)
    axis = np.concatenate([[0], np.cumsum(lengths)])

    def seconds(times: Ints) -> Array:
        return np.asarray(np.interp(times - edges[0], edges - edges[0], axis))

    topics = [topic for topic in streams.topics.values() if topic.count][:_MOST_TOPICS]
    return {
        "name": streams.recording.name,
        "seconds": float(axis[-1]),
        "topics": [
            {"name": topic.name} | _pieces(seconds(np.sort(streams.from_log(topic.log_times))))
            for topic in topics
        ],
        "cuts": [
            {"episode": episode, "stop": span.metadata.get("stop")}
            | {
                "span": seconds(np.clip([span.start, span.end], edges[0], edges[-1]))
                .round(3)
                .tolist()
            }
            for episode, span in spans.items()
        ],
    }


def _pieces(times: Array) -> dict[str, Any]:
    """A steady topic's stretches between its longest gaps. Other topics' messages stand alone."""
    intervals = np.diff(times)
    usual = float(np.median(intervals)) if len(times) > 9 else np.inf
    is_steady = usual < 1
    breaks = np.flatnonzero(intervals > (_GAP_INTERVALS * usual if is_steady else 0))
    breaks = np.sort(breaks[np.argsort(-intervals[breaks])[:_MOST_PIECES]])
    pieces = np.stack([times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]]], axis=1)
    return {"count": len(times), "is_steady": is_steady, "pieces": pieces.round(3).tolist()}
