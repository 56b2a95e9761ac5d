"""One reader for HDF5 and Zarr."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._formats.arrays.adjustments import Orientation, for_camera
from roboreel._formats.arrays.cameras import Camera, Wishes, camera_of
from roboreel._formats.arrays.episodes import Episode
from roboreel._formats.arrays.keys import ACTION, IMAGES
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.survey import Survey
from roboreel._formats.arrays.tree import Array, Tree, texts_of
from roboreel._formats.arrays.videos import frames_at, video_camera, video_of
from roboreel.formats import (
    Clip,
    DataError,
    DatasetInfo,
    Feature,
    FrameSpec,
    Notices,
    Reader,
    UsageError,
    cast,
    digest,
)

_VERSION = 1
"""Raise it when the same files and options give other columns."""


class ArrayReader(Reader):
    """A store is open only during a call, so this forks and pickles freely."""

    def __init__(
        self,
        name: str,
        title: str,
        found: Survey,
        options: ArrayOptions,
        notices: Notices,
        depth_unit: str | None,
    ) -> None:
        self._name, self._title, self._options, self._unit = name, title, options, depth_unit
        self._episodes, self._plan, self._survey = found.episodes, found.plan, found
        self._shared_cameras: dict[tuple[str, str], Camera] = {}
        first = found.episodes[0]
        videos = first.layout.videos(first.store) if options.images is None else {}
        self._videos = {IMAGES + camera: file for camera, file in videos.items()}
        cameras = {key: self._camera(0, key) for key in [*self._plan.cameras, *self._videos]}
        options.require_cameras(cameras)
        if options.action_shift and ACTION not in self._plan.vectors:
            raise UsageError(f"{name} has no {ACTION!r} for action_shift to move.")
        self._orientations = {key: camera.orientation for key, camera in cameras.items()}
        features = self._plan.features | {key: each.feature for key, each in cameras.items()}
        features["task_index"] = Feature("int64", (1,))
        if found.clock:
            features["timestamp"] = Feature("float32", (1,))
        tasks = ([e.task] if isinstance(e.task, str) else e.task for e in found.episodes)
        texts = dict(enumerate(dict.fromkeys(itertools.chain.from_iterable(tasks))))
        self._task_indices = {text: index for index, text in texts.items()}
        self.info = DatasetInfo(
            name,
            found.fps,
            features,
            [len(episode.rows) for episode in found.episodes],
            texts,
            absent={key: why for key, why in self._plan.absent.items() if key not in features},
            usual_fps=first.layout.usual_fps,
            notices=notices,
        )

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> dict[str, Array]:
        parts: dict[str, list[Array]] = {key: [] for key in keys}
        chosen = (self._episodes[position] for position in episodes)
        for store, run in itertools.groupby(chosen, lambda episode: episode.store):
            with store.open() as tree:
                for episode, key in itertools.product(run, keys):
                    parts[key].append(self._column(tree, episode, key))
        return {key: np.concatenate(columns) for key, columns in parts.items()}

    def _column(self, tree: Tree, episode: Episode, key: str) -> Array:
        if key == "task_index":
            task = [episode.task] if isinstance(episode.task, str) else episode.task
            return np.broadcast_to([self._task_indices[text] for text in task], len(episode.rows))
        if key == "timestamp":
            stamps = self._stamps(tree, episode)
            return np.asarray((stamps - stamps[0]) / 1e9, np.float32)
        vector, feature = self._plan.vectors[key], self.info.features[key]
        arrays = [episode.array(tree, path, self._plan.anchor) for path in vector.paths]
        if not feature.is_numeric:
            return np.array(texts_of(arrays[0], episode.rows.start, episode.rows.stop), object)
        parts = [episode.read(array, vector.first) for array in arrays]
        if vector.is_joined:
            parts = [np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)]
        values = parts[0]
        if (values.shape[1:] or (1,)) != feature.shape or values.dtype.kind not in "biuf":
            raise DataError(
                f"{episode.names[-1]}, {key}: expected numbers of shape {list(feature.shape)} as in"
                f" the first episode, found {values.dtype} {list(values.shape[1:])}.",
                "column-shape",
            )
        values = values.reshape(len(values), *feature.value_shape)
        if vector.is_joined:
            values = cast(values, "float32")
        return self._options.shifted(values) if key.partition(".")[0] == ACTION else values

    def _stamps(self, tree: Tree, episode: Episode) -> Array:
        assert self._survey.clock is not None
        times = episode.read(episode.array(tree, str(self._plan.times), self._plan.anchor))
        return self._survey.clock.nanoseconds(times.reshape(len(times), -1)[:, 0])

    def frames(self, episode: int, key: str) -> tuple[Clip, range | Array]:
        clip, found = self._camera(episode, key).clip, self._episodes[episode]
        if key not in self._videos:
            return clip, found.rows
        video = video_of(found, self._videos[key], self._name)
        return clip, frames_at(video, len(found.rows), self._survey.own_fps or self.info.rate())

    def frame_spec(self, episode: int, key: str) -> FrameSpec:
        feature = self._camera(episode, key).feature
        height, width, channels = feature.shape
        return FrameSpec(height, width, channels, "float32" if feature.unit else "uint8")

    def _camera(self, position: int, key: str) -> Camera:
        """Episodes that lie end to end share one, so that a chunk across two is decoded once."""
        episode, options = self._episodes[position], self._options
        if key in self._videos:
            return video_camera(
                video_of(episode, self._videos[key], self._name), options.orientation(key)
            )
        if (camera := self._shared_cameras.get((episode.store.path, key))) is not None:
            return camera
        wishes = Wishes(
            options.orientation(key),
            options.orientation(key, episode.layout.jpeg_order),
            for_camera(options.raw_size, key),
            options.stored_depth_unit or episode.layout.depth_unit,
            self._unit or (self.info.features[key].unit if position else None),
        )
        with episode.store.open() as tree:
            array = episode.array(tree, path := self._plan.cameras[key], self._plan.anchor)
            camera = camera_of(path, array, wishes, self._name)
        if episode.span.rows is not None:
            self._shared_cameras[episode.store.path, key] = camera
        return camera

    def version(self, episodes: Sequence[int]) -> str | None:
        chosen = [self._episodes[position] for position in episodes]
        stores = {store.path: store.version() for store in {each.store: 0 for each in chosen}}
        if None in stores.values():
            return None
        places = [(episode.names[-1], episode.rows, episode.task) for episode in chosen]
        numbering = list(episodes), self.info.lengths.tolist(), self.info.tasks, self.info.fps
        return digest(_VERSION, self._options, self._unit, self._plan, stores, places, numbering)

    def read_groups(self, episodes: Sequence[int], size: int = 8 << 20) -> list[Sequence[int]]:
        step = 8 * sum(math.prod(feature.shape) for feature in self._plan.features.values())
        groups: list[list[int]] = []
        room, last = 0, None
        for position in episodes:
            episode = self._episodes[position]
            if room <= 0 or episode.store is not last:
                groups.append([])
                room, last = size, episode.store
            groups[-1].append(position)
            room -= step * len(episode.rows)
        return list(groups)

    def metadata(self, episode: int) -> dict[str, Any]:
        found = self._episodes[episode]
        with found.store.open() as tree:
            return found.layout.metadata(tree, found.store, found.span, found.number)

    def stamps(self, episode: int) -> Array | None:
        if self._survey.clock is None:
            return None
        with (found := self._episodes[episode]).store.open() as tree:
            return self._stamps(tree, found)

    def names(self, episode: int) -> Sequence[str]:
        return self._episodes[episode].names

    def describe(self, episodes: Sequence[int]) -> dict[str, Any]:
        layout, options = self._episodes[0].layout, self._options
        given = options.model_dump(
            mode="json", exclude_defaults=True, exclude={*Orientation._fields}
        )
        usual = layout.usual_fps if self.info.fps is None else None
        notes = [f"This layout usually has {usual:g} fps."] if usual else []
        return {
            "format": f"{self._title}, {layout.name}",
            "layout": layout.name,
            "options": given | options.in_force(self._orientations),
            "notes": notes + layout.notes(options, bool(self._orientations)),
            "left_out": self.info.absent,
        }
