"""Recordings under a mapping, as a `Reader`."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from roboreel._core.arrays import Array, Columns, Ints, run_at, starts_of
from roboreel._core.clip import ClipFrames, FrameSpec
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._core.feature import pad_key
from roboreel._core.notices import Notices
from roboreel._core.progress import Progress, no_progress
from roboreel._formats.messages import signals
from roboreel._formats.messages.alignment import STEPS, TASKS, Aligner
from roboreel._formats.messages.cameras.stills import MessageClip
from roboreel._formats.messages.cameras.streams import Siblings
from roboreel._formats.messages.catalog import Catalog
from roboreel._formats.messages.chart import RecordingExtras
from roboreel._formats.messages.clocks import SECOND
from roboreel._formats.messages.digests import plan_digest
from roboreel._formats.messages.examination import examine_streams
from roboreel._formats.messages.file_names import format_label
from roboreel._formats.messages.mapping import McapMapping
from roboreel._formats.messages.overview import describe_alignment
from roboreel._formats.messages.point_clouds import CloudSteps
from roboreel._formats.messages.roots import Joined
from roboreel._formats.messages.survey import Facts, make_plan, survey_rate, survey_shapes
from roboreel._source.extras import Examination
from roboreel._source.points import PointReader
from roboreel._source.reader import DatasetInfo
from roboreel._storage.cache_home import digest
from roboreel._storage.lru import LRUCache
from roboreel._storage.records import Record

T = TypeVar("T")


class McapReader(PointReader):
    """Opening aligns every episode and caches the result, so the next opening reads no message.

    An episode that cannot be aligned has no steps, and raises its error when it is scanned.
    """

    def __init__(
        self,
        recordings: Sequence[Joined],
        mapping: McapMapping,
        *,
        notices: Notices,
        depth_unit: str | None = None,
        progress: Progress = no_progress,
    ) -> None:
        self.catalog = Catalog(recordings, mapping, notices)
        self.mapping, self.notices, self._depth_unit = mapping, notices, depth_unit
        self.roots = list(dict.fromkeys(each.file_sets[0].root for each in recordings))
        self.name = " + ".join(self.roots)
        self._errors: dict[int, DataError] = {}
        self._clip_frames: LRUCache[dict[str, ClipFrames]] = LRUCache(1 << 14)
        self._clouds: LRUCache[CloudSteps] = LRUCache(1 << 14)

        count = len(self.catalog.entries)
        rates = list(self._each(self._rate, lambda done: progress(done, 2 * count)))
        shapes = self._first_shapes()
        if not shapes:  # No episode fits the mapping, so leaving one out is no remedy.
            first = self._errors[0]
            raise type(first)(first.problem, first.code) from first
        self.plan = make_plan(self.name, mapping, [rate for _, rate in rates], shapes, self.notices)
        self.fps = self.plan.fps
        self.features = self.plan.features(mapping, depth_unit)
        self._plan_key = plan_digest(self.plan)

        self._lengths = np.zeros(count, np.int64)
        self._task_indices = [[0]] * count
        self._notes: dict[int, list[list[str]]] = {}
        numbers: dict[str, int] = {}
        for position, (facts, arrays) in self._each(
            self.aligned, lambda done: progress(count + done, 2 * count)
        ):
            self._lengths[position] = len(arrays[STEPS])
            self._notes[position] = facts["notes"]
            texts = facts.get("tasks", [facts["task"]])
            self._task_indices[position] = [numbers.setdefault(t, len(numbers)) for t in texts]
        self.catalog.release()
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
        self.info.derived = {"frame_index", "episode_index", "index"}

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
        pieces: dict[str, list[Array]] = {key: [] for key in keys}
        for position in positions:  # Their numbers are cached, so no read would notice a change.
            self.catalog.recordings[self.catalog.entries[position].recording].require_unchanged()
            record = self.aligned(position)
            padded = self._padded(position, record, keys)
            for key, own in pieces.items():
                column = padded[key] if key in padded else self._column(key, position, record)
                own.append(column.reshape(-1, *self.features[key].value_shape))
        return {
            key: np.concatenate(own, dtype=self.features[key].dtype, casting="unsafe")
            for key, own in pieces.items()
        }

    def draw_points(
        self, position: int, key: str, stamps: Ints, seeds: Sequence[Sequence[int]]
    ) -> tuple[Array, Array]:
        def find() -> CloudSteps:
            numbers, arrays = self.mapping.padded[key], self.aligned(position).arrays
            streams = self.catalog.streams(self.catalog.entries[position].recording)
            topic = streams.topic_field(numbers).topic
            return CloudSteps(topic, numbers, arrays[STEPS].copy(), arrays[key][:, 0].copy())

        clouds = self._clouds.get((position, key), find)
        try:
            return clouds.draw(run_at(clouds.stamps, stamps).clip(0), seeds)
        except DataError as error:
            raise error.at(self.label(position), LEAVE_OUT) from error

    def frames(self, position: int, key: str) -> ClipFrames:
        self.scan([position])
        return self._clip_frames.get(position, lambda: self._open_cameras(position))[key]

    def frame_spec(self, position: int, key: str) -> FrameSpec:
        return self.plan.cameras[key][0]

    def version(self, positions: Sequence[int]) -> str:
        versions = [
            (p, self.catalog.version(p), int(self._starts[p]), *self._task_indices[p])
            for p in positions
        ]
        return digest(self.catalog.mapping_key, self._plan_key, self._depth_unit, versions)

    def label(self, position: int) -> str:
        return f"episode {position} ({self.names(position)[-1]})"

    def names(self, position: int) -> tuple[str, ...]:
        return self.catalog.names(position)

    def metadata(self, position: int) -> dict[str, Any]:
        recording, span, number, fault = self.catalog.entries[position]
        if fault is not None:
            raise self._errors[position]
        recorded: dict[str, Any] = dict(self.catalog.streams(recording).recording.metadata)
        if number is None:
            return recorded
        ends = span.start - span.shift, span.end - span.shift
        return recorded | dict(span.metadata) | {"file": self.catalog.path(recording), "span": ends}

    def stamps(self, position: int) -> Ints:
        return self.aligned(position).arrays[STEPS].copy()

    def describe(self, positions: Sequence[int]) -> dict[str, Any]:
        label = format_label(each.file_sets[0].files[0] for each in self.catalog.recordings)
        return {"format": label} | describe_alignment([self.aligned(p).facts for p in positions])

    def check(self, position: int) -> Examination:
        return examine_streams(self, position)

    def extras(self) -> RecordingExtras:
        return RecordingExtras(self.catalog)

    def aligned(self, position: int) -> Record:
        return self.catalog.of_episode(
            "alignment",
            position,
            self._plan_key,
            lambda streams, span: Aligner(streams, self.plan, span).align(),
        )

    def _column(self, key: str, position: int, record: Record) -> Array:
        times = record.arrays[STEPS]
        if key == "timestamp":
            return np.asarray((times - times[0]) / SECOND)
        if key == "task_index":
            places = record.arrays.get(TASKS, np.zeros(len(times), np.int64))
            return np.take(self._task_indices[position], places)
        return record.arrays[key]

    def _padded(self, position: int, record: Record, keys: Sequence[str]) -> Columns:
        """Signals and points with their masks. A column's points are one fixed draw."""
        columns, stamps = {}, record.arrays[STEPS]
        for key, numbers in self.mapping.padded.items():
            if numbers.last:
                for name, make in ((key, signals.unrolled), (pad_key(key), signals.padding)):
                    if name in keys:
                        columns[name] = make(record.arrays, key, numbers.last)
            elif key in keys or pad_key(key) in keys:
                seeds = [(zlib.crc32(key.encode()), step) for step in range(len(stamps))]
                columns[key], columns[pad_key(key)] = self.draw_points(position, key, stamps, seeds)
        return columns

    def _open_cameras(self, position: int) -> dict[str, ClipFrames]:
        streams = self.catalog.streams(self.catalog.entries[position].recording)
        frames = self.aligned(position).arrays
        root, siblings = streams.recording.file_sets[0].root, Siblings()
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
        record = self.catalog.of_episode(
            "rate", position, "", lambda streams, span: Record(survey_rate(streams, span), {})
        )
        return dict(record.facts)

    def _first_shapes(self) -> list[Facts]:
        def shapes(position: int) -> Facts:
            recording = self.catalog.entries[position].recording
            record = self.catalog.of_recording(
                "shapes", recording, lambda s: Record(survey_shapes(s), {})
            )
            return dict(record.facts)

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
        for position in range(len(self.catalog.entries)):
            if position not in self._errors:
                try:
                    result = work(position)
                except DataError as error:
                    self._errors[position] = error.at(self.label(position), LEAVE_OUT)
                else:
                    yield position, result
            progress(position + 1)
