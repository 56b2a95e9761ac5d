"""A conversion from start to end. It can be interrupted at any moment, and run again."""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._core.arrays import steps_of
from roboreel._core.executor import executor
from roboreel._core.feature import STANDARD_FEATURES
from roboreel._core.progress import Progress, no_progress
from roboreel._formats.lerobot.info import UNFINISHED
from roboreel._formats.lerobot.writing.features import writable_features
from roboreel._formats.lerobot.writing.layout import STAGING, TIME_TOLERANCE, Layout
from roboreel._formats.lerobot.writing.store import UNHARMED, lock_folder
from roboreel._source.source import Source
from roboreel._storage.durable import writing
from roboreel._storage.files import PathLike
from roboreel._storage.folders import Folder
from roboreel._tools.convert.cameras import Carried, Transcoder
from roboreel._tools.convert.destination import ResumeMarker, require_free
from roboreel._tools.convert.metadata import SourceMetadata
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.relative import carry_relative_statistics
from roboreel._tools.writing.episode import EpisodeSink
from roboreel._tools.writing.recorder import Recorder

RECORDED_TIME = "recorded_timestamp"
_IMAGE_ROWS = 64
_TRANSCODERS = 8

log = logging.getLogger("roboreel")


def convert(
    conversion: Conversion, destination: PathLike, progress: Progress = no_progress
) -> dict[Path, Source]:
    """Returns each folder that was written, with the source of its episodes."""
    root = Path(Folder.at(destination).path)
    outputs = {root / name: source for name, source in conversion.open(progress).items()}
    write_outputs(outputs, conversion, progress)
    return outputs


def write_outputs(outputs: dict[Path, Source], conversion: Conversion, progress: Progress) -> None:
    converters = {folder: _Converter(source, conversion) for folder, source in outputs.items()}
    total, done = sum(source.num_frames for source in outputs.values()), 0

    def advance(frames: int) -> None:
        nonlocal done
        progress(done := done + frames, total)

    with contextlib.ExitStack() as stack:
        for folder, source in outputs.items():
            require_free(folder, source, converters[folder].marker)
        for folder, converter in converters.items():
            stack.callback(lock_folder(folder).release)
            converter.marker.note_in(folder)
        for folder, converter in converters.items():
            converter.write(folder, advance)
        for folder in outputs:
            with writing(folder):
                (folder / UNFINISHED).unlink()


class _Converter:
    def __init__(self, source: Source, conversion: Conversion) -> None:
        source.scan_all()
        self._source, self._metadata = source, SourceMetadata(source)
        self._cameras = [Transcoder(source, key, conversion) for key in source.camera_keys]
        self._keys = [key for key, feature in source.features.items() if not feature.is_camera]
        features = source.features | {camera.key: camera.feature for camera in self._cameras}
        self._moves_times = self._is_off_grid()
        if self._moves_times:
            features.setdefault(RECORDED_TIME, source.features["timestamp"])
            features["timestamp"] = STANDARD_FEATURES["timestamp"]
        self._layout = Layout(
            conversion.version, source.fps, writable_features(features), self._metadata.details()
        )
        self.marker = ResumeMarker.of(conversion, source, self._layout)

    def write(self, folder: Path, advance: Callable[[int], None]) -> None:
        source = self._source
        recorder = Recorder(folder, self._layout, sync=False)
        done = recorder.store.totals.episodes
        self._announce(folder, done)
        recorder.store.add_tasks(self._metadata.tasks())
        extras = self._metadata.episodes(as_arrow=self._layout.is_v3)
        advance(int(source.lengths[:done].sum()))
        scratch, reencoded = str(folder / STAGING), Counter[str]()
        positions, cameras = range(done, len(source.episodes)), self._cameras
        shared = scratch if executor().shares_files else None
        tasks = itertools.product(positions, range(len(cameras)))
        results = executor(_TRANSCODERS).map(
            lambda task: cameras[task[1]].carry(task[0], shared), tasks
        )
        with contextlib.closing(results):
            for position in positions:
                with self._sink(recorder) as sink:
                    carried = {camera.key: next(results) for camera in cameras}
                    self._fill(sink, position, carried, scratch)
                    texts = list(
                        dict.fromkeys([*extras[position].get("tasks", []), *sink.draft.tasks])
                    )
                    recorder.save(sink, extras[position] | {"tasks": texts})
                reencoded.update(key for key, each in carried.items() if each.is_reencoded)
                advance(sink.draft.length)
        recorder.close()
        with writing(folder, UNHARMED):
            self._metadata.copy_side_files(folder)
            carry_relative_statistics(source, folder)
        for camera in self._cameras:
            if reencoded[camera.key] and not camera.is_asked:
                log.warning(
                    "%s was re-encoded in %d episodes, whose frames could not be cut out at a"
                    " keyframe.",
                    camera.key,
                    reencoded[camera.key],
                )

    def _announce(self, folder: Path, done: int) -> None:
        if done:
            log.info("Going on after the %d episodes that are in %s.", done, folder)
        if self._moves_times:
            log.warning(
                "LeRobot finds frames by timestamp, so that becomes frame_index / fps. The recorded"
                " times are kept as %s.",
                RECORDED_TIME,
            )
        for camera in self._cameras:
            if camera.is_asked:
                log.info(
                    "%s is re-encoded as %s, as asked.",
                    camera.key,
                    camera.feature.info["video.codec"],
                )

    @contextlib.contextmanager
    def _sink(self, recorder: Recorder) -> Iterator[EpisodeSink]:
        with (
            contextlib.ExitStack() as on_failure,
            writing(recorder.store.root, "Run the command again to go on."),
        ):
            sink = EpisodeSink(recorder.store)
            on_failure.callback(sink.abandon)
            yield sink
            on_failure.pop_all()

    def _fill(
        self, sink: EpisodeSink, position: int, carried: dict[str, Carried], scratch: str
    ) -> None:
        source = self._source
        columns = source.read([position], self._keys)
        self._metadata.renumber(columns)
        self._metadata.note_wrong_task(position)
        tasks = [source.tasks[index] for index in columns["task_index"].tolist()]
        if self._moves_times:
            columns.setdefault(RECORDED_TIME, columns.pop("timestamp"))
        columns = {
            key: values
            for key, values in columns.items()
            if key == "timestamp" or key not in STANDARD_FEATURES
        }
        with contextlib.ExitStack() as stack:
            stills = {}
            for key, each in carried.items():
                sink.pixels[key], path = each.pixels, each.file_in(scratch)
                if key in self._layout.video_keys:
                    path.rename(sink.draft.video_path(key))
                else:
                    stack.callback(path.unlink)
                    stills[key] = map(stack.enter_context(path.open("rb")).read, each.sizes)
            size = _IMAGE_ROWS if stills else len(tasks)
            for start in range(0, len(tasks), size):
                rows: dict[str, Any] = {
                    key: values[start : start + size] for key, values in columns.items()
                }
                rows |= {
                    key: list(itertools.islice(images, size)) for key, images in stills.items()
                }
                sink.add_rows(rows, tasks[start : start + size])

    def _is_off_grid(self) -> bool:
        source = self._source
        if source.features["timestamp"].dtype not in ("float32", "float64"):
            return True
        for part in source.read_groups(range(len(source.episodes))):
            times = source.read(part, ["timestamp"])["timestamp"]
            expected = (steps_of(source.lengths[list(part)]) / source.fps).astype(times.dtype)
            if not (np.abs(times - expected) <= TIME_TOLERANCE).all():
                return True
        return False
