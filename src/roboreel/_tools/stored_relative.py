"""Recognising stored statistics that describe relative actions.

LeRobot's `recompute_stats(relative_action=True)` leaves no mark in meta/stats.json. So the stored
mean and std are compared with those that each likely chunk size would give.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._core.notices import without_warnings
from roboreel._formats import opening
from roboreel._formats.lerobot.writing.listing import STATS_PATH
from roboreel._formats.messages.mapping import ACTION
from roboreel._source.reader import Reader
from roboreel._source.source import Source
from roboreel._statistics.api import statistics
from roboreel._tools.relative_actions import RelativeActions, action_state_pairs, can_subtract
from roboreel._tools.stored_statistics import read_stored, stored_numbers

_USUAL_CHUNKS = (1, 2, 4, 8, 10, 16, 20, 25, 30, 32, 40, 50, 64, 100)
_LONGEST_CHUNK = 1024
_MOST_REMOVED = 4
"""A count of more than this many times the frames is taken to count chunks."""
_SAME, _NEAR = 0.01, 0.25
"""Distances in standard deviations. Statistics from before the last few episodes are still near."""


@dataclass(frozen=True)
class StoredRelative:
    """The action's entry in a dataset's meta/stats.json, and how it seems to have been made."""

    dataset: Reader
    entry: dict[str, Any]
    definition: RelativeActions
    is_current: bool

    def __str__(self) -> str:
        chunk = f"{'' if self.is_current else 'about '}{len(self.definition.steps)}"
        return (
            f"{self.dataset.info.name}/{STATS_PATH} describes relative actions (action less"
            f" state, in chunks of {chunk})"
        )


def find_relative(dataset: Reader, positions: Sequence[int] | None = None) -> StoredRelative | None:
    """`positions` are the episodes in use. The others are read only if these leave a doubt."""
    try:
        entry: Any = read_stored(dataset).get(ACTION)
    except DataError:  # Whoever needs the file reports that.
        return None
    if entry is None:
        return None
    whole = Source(dataset)
    used = whole if positions is None else whole.take(positions)
    used.scan_all()
    if not can_subtract(whole) or not used.num_frames:
        return None
    if (stored := _stored_moments(entry, whole.features[ACTION].shape[0])) is None:
        return None
    with without_warnings():
        is_part = len(used.episodes) < len(whole.episodes)
        if is_part and _count(entry) in (0, whole.num_frames) and _covers(entry, used):
            return None
        counted = _counted_chunks(whole.lengths, _count(entry))
        whole = _whole(dataset, used) if is_part else used
        fitted = _fit(stored, whole, counted, may_be_stale=_may_be_stale(entry, whole))
    if fitted is None:
        return None
    chunk, mask, distance = fitted
    definition = RelativeActions(mask, tuple(range(chunk)))
    return StoredRelative(dataset, entry, definition, chunk in counted or distance < _SAME)


def stored_relative(source: Source) -> dict[Reader, StoredRelative | None]:
    """For each of the datasets that a source's episodes come from."""
    members: dict[Reader, dict[int, None]] = {}
    for origin, inner in map(source.origin, range(len(source.episodes))):
        members.setdefault(origin, {})[inner] = None
    return {member: find_relative(member, list(used)) for member, used in members.items()}


def _stored_moments(entry: Any, width: int) -> Array | None:
    """[mean and std, width]. Statistics for each step of a chunk are pooled."""
    mean, std = stored_numbers(entry, "mean"), stored_numbers(entry, "std")
    if mean is None or std is None or mean.shape != std.shape or mean.shape[-1:] != (width,):
        return None
    mean, std = mean.reshape(-1, width), std.reshape(-1, width)
    with np.errstate(all="ignore"):
        return np.array([mean.mean(axis=0), np.sqrt((std**2).mean(axis=0) + mean.var(axis=0))])


def _count(entry: Any) -> float:
    count = stored_numbers(entry, "count")
    return float(count.flat[0]) if count is not None and count.size else 0


def _counted_chunks(lengths: Ints, count: float) -> list[int]:
    """The chunk sizes at which the whole chunks have `count` steps in all."""
    sizes = range(1, min(_LONGEST_CHUNK, lengths.max()) + 1)
    divisors = (size for size in sizes if count % size == 0)
    return [size for size in divisors if (lengths - size + 1).clip(0).sum() * size == count]


def _covers(entry: Any, source: Source) -> bool:
    """Whether the stored range holds these actions, as that of absolute statistics must."""
    found = statistics(source, keys=[ACTION])[ACTION]
    least, most = stored_numbers(entry, "min"), stored_numbers(entry, "max")
    if least is None or most is None or not least.shape == most.shape == found["min"].shape:
        return False
    slack = 1e-5 * np.maximum(np.abs(found["min"]), np.abs(found["max"]))
    return not ((found["min"] + slack < least) | (found["max"] - slack > most)).any()


def _may_be_stale(entry: Any, source: Source) -> bool:
    """Whether a loose fit speaks for relative actions. Stale absolute statistics can fit by chance.

    Those count each frame once, and chunks at least twice. Where they count many more, since
    episodes were removed, their range holds all the actions that are left.
    """
    count = _count(entry)
    if 0 < count <= 1.5 * source.num_frames:
        return False
    return count > _MOST_REMOVED * source.num_frames or not _covers(entry, source)


def _whole(dataset: Reader, used: Source) -> Source:
    """Opened anew, since reading may correct a source. Episodes are often left out for damage."""
    try:
        whole = opening.open(dataset.info.name, on_mismatch="trim")
        for _ in action_state_pairs(whole):
            pass
    except DataError:
        return used
    return whole


def _fit(
    stored: Array, source: Source, counted: list[int], *, may_be_stale: bool
) -> tuple[int, tuple[bool, ...], float] | None:
    """The chunk size and mask that explain the stored moments best, and how far off they are."""
    found = statistics(source, keys=[ACTION])[ACTION]
    to_plain = _distance(stored, np.array([found["mean"], found["std"]]))
    if (to_plain < _SAME).all():
        return None
    fits = []
    for chunk, (relative, absolute) in _chunk_moments(source, [*counted, *_USUAL_CHUNKS]).items():
        to_relative = _distance(stored, relative)
        to_absolute = np.minimum(_distance(stored, absolute), to_plain)
        mask = to_relative <= to_absolute
        distance = float(np.minimum(to_relative, to_absolute).max())
        is_clear = (4 * to_relative + _SAME < to_absolute).any()
        # Only LeRobot's relative statistics count each frame many times over.
        is_likely = chunk > 1 and (chunk in counted or (may_be_stale and distance < _NEAR))
        if is_clear and (distance < _SAME or is_likely):
            fits.append((chunk, tuple(mask.tolist()), distance))
    return min(
        fits, key=lambda fit: (fit[2] >= _SAME or fit[0] not in counted, fit[2]), default=None
    )


def _distance(stored: Array, moments: Array) -> Array:
    """By dimension. One that is NaN on either side speaks for nothing."""
    unit = moments[1] + 1e-4 * np.abs(moments[0]) + 1e-9
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.abs(stored - moments).sum(axis=0) / unit, posinf=1e30))


def _chunk_moments(source: Source, chunks: list[int]) -> dict[int, Array]:
    """[relative and absolute, mean and std, width] for each size, from running sums."""
    sums: dict[int, Any] = dict.fromkeys(chunks, 0)
    counts = dict.fromkeys(chunks, 0)
    with np.errstate(all="ignore"):
        for actions, states in action_state_pairs(source):
            padded = np.pad(actions.astype(float), ((1, 0), (0, 0)))
            running = np.cumsum([padded, padded**2], axis=1)
            for chunk in (size for size in sums if size <= len(actions)):
                first, second = (running[:, chunk:] - running[:, :-chunk]) / chunk
                anchors = states[: len(first)].astype(float)
                relative = [first - anchors, second - 2 * anchors * first + anchors**2]
                sums[chunk] += np.sum([relative, [first, second]], axis=2)
                counts[chunk] += len(first)
        means = {chunk: sums[chunk] / count for chunk, count in counts.items() if count}
        return {
            chunk: np.stack([m[:, 0], np.sqrt((m[:, 1] - m[:, 0] ** 2).clip(0))], axis=1)
            for chunk, m in means.items()
        }
