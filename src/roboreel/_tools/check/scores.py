"""Scoring episodes against the rest of their dataset, to help choose which to drop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

import numpy as np

from roboreel._core.arrays import Array, starts_of
from roboreel._core.feature import flat_names, is_measurement
from roboreel._source.source import Source
from roboreel._tools.check import motion
from roboreel._tools.check.duplicates import Sketch, originals
from roboreel._tools.check.episode import EpisodeReport
from roboreel._tools.check.hints import Scores, add_hints

_STATE, _ACTION = "observation.state", "action"
_FEWEST_STEPS, _FEWEST_OF_A_TASK, _MOST_DIMENSIONS = 4, 3, 256
_SMOOTH = 1e-4
"""Less jerk than this is rounding."""


def score_episodes(source: Source, reports: Sequence[EpisodeReport]) -> list[Scores]:
    """For the episodes without errors. `reports` has one for each of the source's positions."""
    sound = {
        position: report
        for position, report in enumerate(reports)
        if report.is_readable and all(found.severity != "error" for found in report.findings)
    }
    usual = _usual_lengths(sound)
    scores = {
        position: Scores(
            report.episode,
            frozen_share=max(report.frozen_shares, default=None),
            dark_share=max(report.dark_shares, default=None),
            length_ratio=report.length / usual[position],
        )
        for position, report in sound.items()
    }
    long_enough = {p: usual[p] for p, report in sound.items() if report.length >= _FEWEST_STEPS}
    if long_enough and (keys := _motion_keys(source)):
        _score_motion(source, keys, long_enough, scores)
    firsts: dict[str, int] = {}
    for position, report in sound.items():
        first = firsts.setdefault(report.content or "", report.episode)
        if report.content and first != report.episode and scores[position].duplicate_of is None:
            scores[position].duplicate_of = first
    add_hints(list(scores.values()), source.fps)
    return list(scores.values())


def _usual_lengths(reports: Mapping[int, EpisodeReport]) -> dict[int, float]:
    """The median of the episodes with the same task, or of all if those are few."""
    by_task = defaultdict(list)
    for report in reports.values():
        by_task[tuple(report.tasks)].append(report.length)
    overall = median([report.length for report in reports.values()] or [0])
    usual = {task: median(own) for task, own in by_task.items() if len(own) >= _FEWEST_OF_A_TASK}
    return {position: usual.get(tuple(r.tasks), overall) for position, r in reports.items()}


def _motion_keys(source: Source) -> list[str]:
    """State and action. The first key is the one that says where the robot is."""
    vectors = [
        key
        for key, feature in source.features.items()
        if "float" in feature.dtype
        and is_measurement(key)
        and len(feature.shape) == 1
        and 0 < feature.shape[0] <= _MOST_DIMENSIONS
    ]
    named = [
        next((key for key in sorted(vectors) if key.startswith(start)), None)
        for start in (_STATE, _ACTION)
    ]
    return [key for key in named if key] or vectors[:1]


def _score_motion(
    source: Source, keys: list[str], usual_lengths: dict[int, float], scores: dict[int, Scores]
) -> None:
    positions = list(usual_lengths)
    scales = _scales(source, keys, positions)
    jerks, sketches = {}, {}
    for position, columns in _episodes(source, keys, positions):
        own = scores[position]
        scaled = [scale(column) for scale, column in zip(scales, columns, strict=True)]
        own.idle_share = motion.idle_share(scaled[0], source.fps, usual_lengths[position])
        if gradual := [v for v, scale in zip(scaled, scales, strict=True) if scale.is_gradual]:
            own.largest_jump = max(map(motion.largest_jump, gradual))
            jerks[position] = max(_SMOOTH, *map(motion.jerk, gradual))
        if len(columns) == 2 and columns[0].shape == columns[1].shape:
            states, actions = (column[:, scales[0].kept] for column in columns)
            lag = motion.lag_steps(actions, states, source.fps)
            own.lag_seconds = None if lag is None else lag / source.fps
        if own.idle_share < 1:
            sketches[position] = Sketch.of(np.hstack(columns), np.hstack(scaled))
    usual_jerk = median(jerks.values() or [1])
    for position, jerk in jerks.items():
        scores[position].jerk_ratio = jerk / usual_jerk
    for position, original in originals(sketches).items():
        scores[position].duplicate_of = scores[original].episode


def _scales(source: Source, keys: list[str], positions: list[int]) -> list[motion.Scale]:
    extents = [list(map(motion.extent, own)) for _, own in _episodes(source, keys, positions)]
    return [
        motion.Scale.of(own, _grippers(source, key))
        for key, own in zip(keys, zip(*extents, strict=True), strict=True)
    ]


def _grippers(source: Source, key: str) -> Array:
    feature = source.features[key]
    names = [name.lower() for name in flat_names(feature.names)]
    is_named = len(names) == feature.shape[0]
    return np.array([("grip" in n or "finger" in n) for n in names] if is_named else False)


def _episodes(
    source: Source, keys: list[str], positions: list[int]
) -> Iterator[tuple[int, list[Array]]]:
    for group in source.read_groups(positions):
        columns = source.read(group, keys)
        starts = starts_of(np.array([source.length(position) for position in group]))
        for position, start, stop in zip(group, starts[:-1], starts[1:], strict=True):
            own = (columns[key][start:stop].reshape(stop - start, -1) for key in keys)
            yield int(position), [column.astype(np.float64) for column in own]
