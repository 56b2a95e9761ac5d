"""The HTML report: one file, with its data inside as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._core.feature import STANDARD_FEATURES, flat_names
from roboreel._source.reader import Reader
from roboreel._source.source import Source
from roboreel._statistics.summary import quantile_name
from roboreel._storage.durable import replacing, writing
from roboreel._tools.check.run import DISTRIBUTION, Report

_MOST_DIMENSIONS = 64
_MARKS = ("min", "q01", "q50", "q99", "max")


def write_page(path: Path, reports: Sequence[Report]) -> None:
    """The page's script puts text in with `textContent` alone, and no "<" reaches its parser."""
    data = json.dumps(list(map(_described, reports))).replace("<", "\\u003c")
    page = (
        files(__package__)
        .joinpath("page.html")
        .read_text(encoding="utf-8")
        .replace("__REPORTS__", data)
    )
    with writing(path), replacing(path) as staged:
        staged.write_text(page, encoding="utf-8")


def _charts(source: Source) -> list[dict[str, Any]]:
    shown: dict[Reader, dict[int, int]] = {}
    for position, episode in enumerate(source.episode_indices.tolist()):
        reader, inner = source.origin(position)
        shown.setdefault(reader, {})[episode] = inner
    return [chart for reader, own in shown.items() for chart in reader.extras().charts(own)]


def _described(report: Report) -> dict[str, Any]:
    episodes = [
        {"index": e.episode, "length": e.length, "tasks": e.tasks, **e.preview}
        for e in report.episodes
    ]
    fps = report.source.fps if report.source else 1
    return report.summary() | {
        "fps": fps,
        "list": episodes,
        "recordings": _charts(report.source) if report.source else [],
        "dimensions": list(_dimensions(report)),
    }


def _dimensions(report: Report) -> Iterator[dict[str, Any]]:
    for key, found in report.statistics.items():
        assert report.source is not None
        if key in STANDARD_FEATURES:
            continue
        flat = {name: np.nan_to_num(values).ravel().tolist() for name, values in found.items()}
        names = flat_names(report.source.features[key].names)
        width = len(flat["min"])
        for place in range(min(width, _MOST_DIMENSIONS)):
            yield {
                "feature": key,
                "name": names[place] if len(names) == width else str(place),
                "marks": [flat[name][place] for name in _MARKS],
                "edges": [
                    flat[name][place] for name in ("min", *map(quantile_name, DISTRIBUTION), "max")
                ],
            }
