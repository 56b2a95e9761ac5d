"""MCAP recordings under a mapping, as a `Reader`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from roboreel._core.arrays import Array, Columns, Ints, starts_of
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.notices import Notices
from roboreel._core.progress import Progress, no_progress
from roboreel._formats.messages.alignment import STEPS, Aligner
from roboreel._formats.messages.cameras.stills import MessageClip
from roboreel._formats.messages.cameras.streams import Siblings
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.digests import mapping_digest, plan_digest
from roboreel._formats.messages.mapping import McapMapping
from roboreel._formats.messages.overview import describe_alignment
from roboreel._formats.messages.recording import Recording
from roboreel._formats.messages.roots import Joined
from roboreel._formats.messages.streams import Streams
from roboreel._formats.messages.survey import Facts, make_plan, survey_rate, survey_shapes
from roboreel._source.reader import DatasetInfo, Reader
from roboreel._storage.cache_home import digest
from roboreel._storage.lru import LRUCache
from roboreel._storage.records import Record, remembered

T = TypeVar("T")

_RECORD_FORMAT = 3
"""Raise it when a cached survey or alignment would say something else. Conversions go on."""


class McapReader(Reader):
    """Opening aligns every episode and caches the result, so the next opening reads no message.

    An episode that cannot be aligned has no steps, and raises its error when it is scanned.
    """

    def __init__(
        self,
        episodes: Sequence[Joined],
        mapping: McapMapping,
        *,
        notices: Notices,
        depth_unit: str | None = None,
        progress: Progress = no_progress,
    ) -> None:
        self._episodes = list(episodes)
        self.mapping = mapping
        self._depth_unit = depth_unit
        self._mapping_key = mapping_digest(mapping)
        self.roots = list(dict.fromkeys(episode.file_sets[0].root for episode in episodes))
        self.name = " + ".join(self.roots)
        self.notices = notices
        self._errors: dict[int, DataError] = {}
        self._clip_frames: LRUCache[dict[str, ClipFrames]] = LRUCache(1 << 14)

        count = len(episodes)
        rates = list(self._each(self._rate, lambda done: progress(done, 2 * count)))
        shapes = self._first_shapes()
        if not shapes:  # No episode fits the mapping, so leaving one out is no remedy.
            first = self._errors[0]
            raise type(first)(first.problem, first.code) from first
        self.plan = make_plan(self.name, mapping, [rate for _, rate in rates], shapes, self.notices)
        self.fps = self.plan.fps
        self.features = self.plan.features(mapping, depth_unit)
        self._plan_key = plan_digest(self.plan)

        self._lengths, self._task_indices = np.zeros((2, count), np.int64)
        self._notes: dict[int, list[list[str]]] = {}
        numbers: dict[str, int] = {}
        for position, (facts, arrays) in self._each(
            self.aligned, lambda done: progress(count + done, 2 * count)
        ):
            self._lengths[position] = len(arrays[STEPS])
            self._notes[position] = facts["notes"]
            self._task_indices[position] = numbers.setdefault(facts["task"], len(numbers))
        self._starts = starts_of(self._lengths)
        self.info = DatasetInfo(
            self.name,
            self.fps,
            self.features,
            self._lengths,
            dict(enumerate(numbers)),
            roots=self.roots,
            notices=notices,
            needs_scan=True,
        )

    def scan(self, positions: Sequence[int]) -> None:
        for position in positions:
            if position in self._errors:
                raise self._errors[position]
            for code, message, stream in self._notes.pop(position, ()):
                self.notices.add(
                    code, f"{self.label(position)}: {message}", episode=position, feature=stream
                )

    def columns(self, positions: Sequence[int], keys: Sequence[str]) -> Columns:
        self.scan(positions)
        for position in positions:  # Their numbers are cached, so no read would notice.
            self._episodes[position].require_unchanged()
        records = [(position, self.aligned(position)) for position in positions]
        columns = {}
        for key in keys:
            feature = self.features[key]
            pieces = [
                self._column(key, *each).reshape(-1, *feature.value_shape) for each in records
            ]
            empty = np.empty((0, *feature.value_shape))
            columns[key] = np.concatenate(pieces or [empty], dtype=feature.dtype, casting="unsafe")
        return columns

    def frames(self, position: int, key: str) -> ClipFrames:
        self.scan([position])
        return self._clip_frames.get(position, lambda: self._open_cameras(position))[key]

    def frame_spec(self, position: int, key: str) -> FrameSpec:
        return self.plan.cameras[key][0]

    def version(self, positions: Sequence[int]) -> str:
        versions = [
            (p, self._version(p), int(self._starts[p]), int(self._task_indices[p]))
            for p in positions
        ]
        return digest(self._mapping_key, self._plan_key, self._depth_unit, versions)

    def label(self, position: int) -> str:
        return f"episode {position} ({self._episodes[position].file_sets[0].path})"

    def names(self, position: int) -> tuple[str, ...]:
        return self._episodes[position].file_sets[0].names

    def metadata(self, position: int) -> dict[str, Any]:
        return dict(self.recording(position).metadata)

    def stamps(self, position: int) -> Ints:
        return self.aligned(position).arrays[STEPS].copy()

    def describe(self, positions: Sequence[int]) -> dict[str, Any]:
        return {"format": "MCAP"} | describe_alignment([self.aligned(p).facts for p in positions])

    def recording(self, position: int) -> Recording:
        self._episodes[position].require_whole()
        return Recording(self._episodes[position].file_sets, quiet=True)

    def aligned(self, position: int) -> Record:
        return self._remembered(
            "alignment",
            position,
            self._plan_key,
            lambda streams: Aligner(streams, self.plan).align(),
        )

    def _column(self, key: str, position: int, record: Record) -> Array:
        times = record.arrays[STEPS]
        if key == "timestamp":
            return np.asarray((times - times[0]) / SECOND)
        if key in ("frame_index", "index"):
            return np.arange(len(times)) + (self._starts[position] if key == "index" else 0)
        if key in ("episode_index", "task_index"):
            return np.full(
                len(times), self._task_indices[position] if key == "task_index" else position
            )
        return record.arrays[key]

    def _open_cameras(self, position: int) -> dict[str, ClipFrames]:
        streams = Streams(self.recording(position), self.mapping)
        frames = self.aligned(position).arrays
        root, siblings = self._episodes[position].file_sets[0].root, Siblings()
        units = {
            key: unit and (self._depth_unit or unit)
            for key, (_, unit, _) in self.plan.cameras.items()
        }
        clip_frames = {
            key: streams.camera(camera).clip_frames(frames[key].copy(), root, units[key], siblings)
            for key, camera in self.mapping.cameras.items()
        }
        siblings.update(
            {key: clip for key, (clip, _) in clip_frames.items() if isinstance(clip, MessageClip)}
        )
        return clip_frames

    def _rate(self, position: int) -> Facts:
        record = self._remembered(
            "rate", position, "", lambda streams: Record(survey_rate(streams), {})
        )
        return dict(record.facts)

    def _first_shapes(self) -> list[Facts]:
        def shapes(position: int) -> Facts:
            return dict(
                self._remembered(
                    "shapes", position, "", lambda s: Record(survey_shapes(s), {})
                ).facts
            )

        found = []
        for _, facts in self._each(shapes, lambda _: None):
            found.append(facts)
            if all(all(parts) for parts in facts["vectors"].values()):
                break
        return found

    def _each(
        self, work: Callable[[int], T], progress: Callable[[int], None]
    ) -> Iterator[tuple[int, T]]:
        """Do `work` for every episode that has not failed yet, and note those that fail now."""
        for position in range(len(self._episodes)):
            if position not in self._errors:
                try:
                    self._episodes[position].require_whole()
                    result = work(position)
                except DataError as error:
                    self._errors[position] = error.at(self.label(position), LEAVE_OUT)
                else:
                    yield position, result
            progress(position + 1)

    def _remembered(
        self, what: str, position: int, given: str, make: Callable[[Streams], Record]
    ) -> Record:
        paths = [part.files[0].path for part in self._episodes[position].file_sets]
        data = f"{what} of {paths} under {self._mapping_key}"
        version = f"{_RECORD_FORMAT} {given} {self._version(position)}"
        return remembered(
            data, version, lambda: make(Streams(self.recording(position), self.mapping))
        )

    def _version(self, position: int) -> str:
        parts = self._episodes[position].file_sets
        return " ".join(
            file.version
            for part in parts
            for file in (*part.files, part.bag, part.empty_split)
            if file
        )
