"""`roboreel.Writer`."""

from __future__ import annotations

import contextlib
import numbers
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

import numpy as np

from roboreel._core.arguments import require_utf8
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._core.feature import Feature
from roboreel._core.notices import Notices, warn, without_warnings
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._formats.lerobot.writing.features import (
    encoding_of,
    with_video_info,
)
from roboreel._formats.lerobot.writing.layout import STAGING, TIME_TOLERANCE
from roboreel._formats.lerobot.writing.store import UNHARMED, lock_folder
from roboreel._media.stills import encode_still
from roboreel._storage.durable import writing
from roboreel._storage.files import PathLike
from roboreel._storage.folders import Folder
from roboreel._tools.stored_relative import find_relative
from roboreel._tools.writing.declaration import agreed_layout, unitless_depth
from roboreel._tools.writing.episode import EpisodeSink
from roboreel._tools.writing.frames import check_frame
from roboreel._tools.writing.recorder import Recorder

_BUFFERED_BYTES = 8 << 20
_TIME_RESOLUTION = 1e-3


class Writer:
    """Records a LeRobot dataset, or adds to one. For one thread.

    Once `save_episode` has returned, that episode survives a kill at any later moment. Closing
    packs the files and writes exact statistics.

    Args:
        path: A new or empty folder, or a dataset to go on with.
        fps: Frames a second. Like `features` and `version`, an existing dataset knows its own.
        features: As in info.json: `{"action": {"dtype": "float32", "shape": [7]}}`.
        version: "v3.0" (for a new dataset, the default) or "v2.1".
        robot_type: Recorded in info.json.
        codec: "av1", "h264" or "hevc". Like the next two it defaults to what the feature's `info`
            says, and else to LeRobot's choice, which is "av1".
        crf: The video's quality; lower is better. LeRobot's is 30.
        keyframe_interval: The frames to a keyframe. LeRobot's is 2.
        data_files_size_in_mb: The size at which parquet files roll over in v3.0; 100 by default.
        video_files_size_in_mb: The same for video files; 200 by default.

    Examples:
        >>> features = {"action": {"dtype": "float32", "shape": [2]}}
        >>> with roboreel.Writer("recorded", fps=10, features=features) as writer:
        ...     for step in range(5):
        ...         writer.add_frame({"action": np.float32([step, 0]), "task": "wave"})
        ...     writer.save_episode()
        0
        >>> roboreel.open("recorded").num_frames
        5
    """

    def __init__(
        self,
        path: PathLike,
        fps: float | None = None,
        features: Mapping[str, Mapping[str, Any] | Feature] | None = None,
        version: Literal["v3.0", "v2.1"] | None = None,
        *,
        robot_type: str | None = None,
        codec: Literal["av1", "h264", "hevc"] | None = None,
        crf: int | None = None,
        keyframe_interval: int | None = None,
        data_files_size_in_mb: float | None = None,
        video_files_size_in_mb: float | None = None,
    ) -> None:
        folder = Folder.at(path)
        require_utf8(folder.path)
        details = {
            "robot_type": robot_type,
            "data_files_size_in_mb": _positive("data_files_size_in_mb", data_files_size_in_mb),
            "video_files_size_in_mb": _positive("video_files_size_in_mb", video_files_size_in_mb),
        }
        layout = agreed_layout(folder, _positive("fps", fps), features, version)
        layout.details.update({key: value for key, value in details.items() if value is not None})
        self._encodings = {
            key: encoding_of(
                key, layout.features[key], codec=codec, crf=crf, keyframe_interval=keyframe_interval
            )
            for key in layout.video_keys
        }
        for key, encoding in self._encodings.items():
            layout.features[key] = with_video_info(layout.features[key], layout.fps, encoding)
        self.path, self._layout = Path(folder.path), layout
        self._unitless = unitless_depth(features or {})
        self._sink: EpisodeSink | None = None
        self._rows: list[dict[str, Any]] = []
        self._buffered, self._notices = 0, Notices()
        self._lock = lock_folder(self.path)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._lock.release)
            was_interrupted = folder.has(STAGING)  # Then the statistics are a writer's own.
            self._recorder = Recorder(self.path, layout)
            if self.num_episodes and not was_interrupted:
                _warn_of_relative_statistics(folder)
            on_failure.pop_all()

    @property
    def num_episodes(self) -> int:
        """The episodes saved so far, earlier recordings included."""
        return self._recorder.store.totals.episodes

    def add_frame(self, frame: Mapping[str, Any]) -> None:
        """Add one step to the episode that is being recorded.

        Args:
            frame: A value for every feature, the text `task`, and `timestamp` if it is not the step
                over fps. Depth is in the feature's `depth_unit`; if it states none, integers are
                millimetres and floats metres.

        Raises:
            UsageError: The frame does not fit the features. It is refused whole, and the episode
                can go on.
            WriteError: It cannot be stored. The episode is discarded, and saved ones are unharmed.
        """
        self._require_open()
        row = check_frame(frame, self._layout.features, self._unitless)
        with self._discarding_on_failure():
            sink = self._sink = self._sink or EpisodeSink(self._recorder.store)
            on_grid = (sink.draft.length + len(self._rows)) / self._layout.fps
            if "timestamp" in row:
                self._warn_of_time(
                    float(np.asarray(frame["timestamp"]).item()), row["timestamp"], on_grid
                )
            row.setdefault("timestamp", on_grid)
            for key in sink.pixels:
                if key in self._encodings:
                    sink.encode(key, row.pop(key), self._encodings[key])
                else:
                    sink.measure(key, row[key])
                    row[key] = encode_still(row[key])
            self._rows.append(row)
            self._buffered += sum(map(sys.getsizeof, row.values()))
            if self._buffered > _BUFFERED_BYTES:
                self._flush_rows(sink)

    def save_episode(self) -> int:
        """Make the frames added so far a lasting episode, and return its `episode_index`.

        Raises:
            UsageError: No frame was added.
            WriteError: It cannot be stored. The episode is discarded, and saved ones are unharmed.
        """
        self._require_open()
        if (sink := self._sink) is None:
            raise UsageError("There is no episode to save. Call add_frame first.")
        with self._discarding_on_failure():
            self._flush_rows(sink)
            self._recorder.save(sink)
        self._sink = None
        return sink.draft.episode

    def discard_episode(self) -> None:
        """Forget the frames added since the last saved episode."""
        sink, self._sink, self._rows, self._buffered = self._sink, None, [], 0
        if sink is not None:
            sink.abandon()

    def close(self) -> None:
        """Pack the files and write exact statistics. Frames that were not saved are discarded."""
        if not self._lock.release.alive:
            return
        unsaved = len(self._rows) + self._sink.draft.length if self._sink else 0
        try:
            self.discard_episode()
            self._recorder.close()
        finally:
            self._lock.release()
        if unsaved:
            warn(f"{self.path}: {unsaved} frames were added but not saved, and are discarded.")

    def __enter__(self) -> Writer:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is not None:
            self.discard_episode()
        self.close()

    def _warn_of_time(self, given: float, stored: Array, on_grid: float) -> None:
        if abs(float(stored) - given) > _TIME_RESOLUTION:
            self._notices.add(
                "rounded",
                f"{self.path}: the timestamp {given} is stored as {float(stored)}. Count from the"
                " episode's start, or declare timestamp as float64.",
            )
        if self._encodings and abs(stored - stored.dtype.type(on_grid)) > 2 * TIME_TOLERANCE:
            self._notices.add(
                "off-grid",
                f"{self.path}: a timestamp is {given:g}, not frame_index / fps ({on_grid:g})."
                ' LeRobot finds frames by it, and will need a copy made by "roboreel convert".',
            )

    def _flush_rows(self, sink: EpisodeSink) -> None:
        rows, self._rows, self._buffered = self._rows, [], 0
        if rows:
            columns: dict[str, Any] = {key: [row[key] for row in rows] for key in rows[0]}
            tasks = columns.pop("task")
            features = self._layout.features
            sink.add_rows(
                {k: np.array(v) if features[k].is_numeric else v for k, v in columns.items()}, tasks
            )

    @contextlib.contextmanager
    def _discarding_on_failure(self) -> Iterator[None]:
        """After a failure in mid-frame the cameras and rows may be out of step."""
        try:
            with writing(f"Episode {self.num_episodes} of {self.path}", UNHARMED):
                yield
        except BaseException:
            self.discard_episode()
            raise

    def _require_open(self) -> None:
        if not self._lock.release.alive:
            raise UsageError(f"The writer of {self.path} is closed. Make a new one to add more.")


def _warn_of_relative_statistics(folder: Folder) -> None:
    with without_warnings():
        found = find_relative(LeRobotReader(folder))
    if found:
        warn(f"{found}. Recording replaces them with absolute ones; compute them again after.")


def _positive(option: str, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < 1e6:
        raise UsageError(f"{option} must be a positive number, not {value!r}.")
    return int(float(value)) if float(value).is_integer() else float(value)
