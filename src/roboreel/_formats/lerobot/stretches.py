"""Which frames of a video file belong to each of its episodes."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints, starts_of
from roboreel._core.errors import DataError
from roboreel._formats.lerobot.catalog import Catalog
from roboreel._formats.lerobot.frame_times import Stretch, has_other_rate
from roboreel._formats.lerobot.paths import EpisodeFiles
from roboreel._media.packets import PacketIndex
from roboreel._storage.lru import LRUCache


class _Division(NamedTuple):
    """One file's episodes. Each array has an entry for each, in order of their positions."""

    firsts: Ints
    stops: Ints
    limits: Ints
    """Where the next episode, or the file's end, comes."""
    rivals: Ints
    """The place of another episode that claims the same frames, or -1."""
    lead: float
    """The seconds that are missing before the file's first frame."""


class Stretches:
    """Each episode's stretch of one camera's video."""

    def __init__(self, key: str, files: EpisodeFiles, catalog: Catalog, fps: float) -> None:
        self.files, self._fps, self._catalog = files, fps, catalog
        self._lengths = catalog.whole("length").clip(0)
        self._from = catalog.column(f"videos/{key}/from_timestamp")
        self._to = catalog.column(f"videos/{key}/to_timestamp")
        self._divisions: LRUCache[_Division] = LRUCache(4096)

    def stretch(self, position: int, index: PacketIndex, rows: int) -> Stretch:
        """The episode's frames. They never reach into those of another episode."""
        path = self.files.layout[position]
        sharing = self._sharing[path]
        place = sharing.index(position)
        if np.isnan(start := self._from[position]):
            return Stretch(index, self._by_lengths(path, place, index), -index.start_seconds)
        firsts, stops, limits, rivals, lead = self._divisions.get(
            path, lambda: self._divide(np.array(sharing), index)
        )
        if rivals[place] >= 0:
            rival = sharing[rivals[place]]
            raise DataError(
                f"its frames from {start:.3f} s on in {path} overlap those of episode"
                f" {self._catalog.whole('episode_index')[rival]}, which start at"
                f" {self._from[rival]:.3f} s. Correct their from_timestamp or file_index.",
                "bad-metadata",
            )
        first, limit = int(firsts[place]), int(limits[place])
        frames = range(first, limit if limit - first == rows else int(stops[place]))
        return Stretch(index, frames, start - lead)

    def unexplained_frames(self, position: int, index: PacketIndex) -> int:
        """How many frames follow the file's last episode, if that suggests another file's content.

        They may rightly be those of an episode that was taken off the list, or never finished.
        """
        sharing = self._sharing[path := self.files.layout[position]]
        if np.isnan(self._ends[path]):
            return 0
        end = index.seconds[-1] + index.period
        extra = min(
            round((end - self._ends[path]) / max(index.period, 1 / self._fps)),
            len(index) - int(self._lengths[sharing].sum()),
        )
        if extra <= 0:
            return 0
        numbers = self._catalog.whole("episode_index")
        last = numbers[sharing].max()
        if last < numbers.max():
            return extra if last + 1 in numbers else 0
        is_like_another = any(abs(end - other) < 0.5 / self._fps for other in self._ends.values())
        return extra if is_like_another else 0

    def _by_lengths(self, path: str, place: int, index: PacketIndex) -> range:
        firsts = starts_of(self._lengths[self._sharing[path]])
        if len(firsts) > 2 and firsts[-1] < len(index):
            raise DataError(
                f"{path} has {len(index)} frames for the {firsts[-1]} rows of its episodes, and no"
                " from_timestamp says which are whose. Add that.",
                "bad-metadata",
            )
        end = len(index) if place == len(firsts) - 2 else firsts[place + 1]
        return range(len(index))[firsts[place] : end]

    def _divide(self, sharing: Ints, index: PacketIndex) -> _Division:
        starts, lengths = self._from[sharing], self._lengths[sharing]
        ends = self._to[sharing] + self._ends_are_inclusive / self._fps
        row_ends = starts + lengths / self._fps
        if (firsts := self._firsts_by_count(starts, ends, lengths, index)) is not None:
            none = np.full(len(sharing), -1)
            return _Division(firsts, firsts + lengths, firsts + lengths, none, 0.0)

        lead = _missing_lead(index, float(np.nanmax(row_ends)), int(lengths.sum()))
        firsts = _frames_at(index, starts - lead)
        ordered = np.append(np.sort(starts[~np.isnan(starts)]), np.inf)
        following = ordered[ordered[:-1].searchsorted(starts, side="right")]
        limits = _frames_at(index, following - lead)
        stated = _frames_at(index, self._to[sharing] - lead) + self._ends_are_inclusive
        claims = np.minimum(_frames_at(index, np.fmin(ends, row_ends) - lead) - firsts, lengths)
        rivals = _rivals(firsts, claims, is_exact=lengths.sum() == len(index))
        return _Division(firsts, np.minimum(limits, stated), limits, rivals, lead)

    def _firsts_by_count(
        self, starts: Array, ends: Array, lengths: Ints, index: PacketIndex
    ) -> Ints | None:
        """Each episode's first frame, in a file that has all its frames but at the wrong times.

        LeRobot writes such files when it merges videos of different time bases.
        """
        places, stops = np.rint(starts * self._fps), np.rint(ends * self._fps)
        order = np.argsort(places, kind="stable")
        is_orderly = (stops - places == lengths).all() and (
            places[order][1:] >= stops[order][:-1]
        ).all()
        if (
            not is_orderly
            or abs((index.seconds[-1] + index.period) * self._fps - stops.max()) < 1.5
        ):
            return None
        if lengths.sum() == len(index):
            places[order] = starts_of(lengths[order])[:-1]
        elif stops.max() != len(index) or places.min() < 0:
            return None
        firsts: Ints = places.astype(np.int64)
        stretches = map(range, firsts.tolist(), (firsts + lengths).tolist())
        return firsts if any(has_other_rate(index, each, self._fps) for each in stretches) else None

    @functools.cached_property
    def _sharing(self) -> dict[str, list[int]]:
        return self.files.positions_by_file()

    @functools.cached_property
    def _ends(self) -> dict[str, float]:
        """Where each file's last episode ends, in seconds. NaN where the metadata does not say."""
        stated = self._to + self._ends_are_inclusive / self._fps
        ends = np.maximum(stated, self._from + self._lengths / self._fps)
        return {path: float(ends[sharing].max()) for path, sharing in self._sharing.items()}

    @functools.cached_property
    def _ends_are_inclusive(self) -> bool:
        """Whether this dataset's `to_timestamp` is the start of the last frame, not its end."""
        short_by = self._lengths - np.rint((self._to - self._from) * self._fps)
        return bool((short_by == 1).sum() > (short_by == 0).sum())


def _missing_lead(index: PacketIndex, end: float, rows: int) -> float:
    """A video that starts late has lost its first frames, if it lacks some and ends on time."""
    lateness = index.start_seconds + index.seconds[-1] + index.period - end
    return index.start_seconds if len(index) < rows and abs(lateness) < index.period / 2 else 0.0


def _frames_at(index: PacketIndex, seconds: Array) -> Ints:
    """The frames that start nearest to these times; in a gap, the frame after it.

    The video's end counts as a frame, and is what NaN gives.
    """
    times = np.append(index.seconds, index.seconds[-1] + index.period)
    after = times[:-1].searchsorted(seconds)
    reach = np.minimum(times[after] - seconds, index.period / 2)
    frames: Ints = after - ((after > 0) & (seconds - times[after - 1] < reach))
    return frames


def _rivals(firsts: Ints, counts: Ints, *, is_exact: bool) -> Ints:
    """For each claim to frames another that overlaps it, or -1.

    Unless the file has a frame for each row, a claim may run a little into the next, as it does
    when its own episode is short of frames.
    """
    rivals, furthest = np.full(len(firsts), -1), -1
    stops = firsts + counts
    for place in np.argsort(firsts, kind="stable").tolist():
        if counts[place] <= 0:
            continue
        if furthest >= 0:
            shared = min(stops[place], stops[furthest]) - firsts[place]
            if shared > (0 if is_exact else min(counts[place], counts[furthest]) / 2):
                rivals[place], rivals[furthest] = furthest, place
        if furthest < 0 or stops[place] > stops[furthest]:
            furthest = place
    return rivals
