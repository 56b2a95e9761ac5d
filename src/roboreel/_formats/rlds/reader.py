"""One split of an RLDS dataset. Each record is an episode, whatever `is_last` says."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from roboreel._formats.arrays.keys import ACTION, key_of
from roboreel._formats.rlds import known, notes, rate, tensors
from roboreel._formats.rlds.cameras import ShardClip, plan_cameras
from roboreel._formats.rlds.catalog import Catalog
from roboreel._formats.rlds.columns import plan_columns
from roboreel._formats.rlds.fields import usable_fields
from roboreel._formats.rlds.format import FEATURES, INFO
from roboreel._formats.rlds.language import Tasks, language_field
from roboreel._formats.rlds.metadata import is_placeholder, read_metadata
from roboreel._formats.rlds.options import RldsOptions
from roboreel._formats.rlds.schema import Field, Schema, parse_schema
from roboreel._formats.rlds.shard import Shard
from roboreel._formats.rlds.splits import Split, choose_split, parse_splits
from roboreel._formats.rlds.tfrecord import crc32c
from roboreel.formats import (
    LEAVE_OUT,
    Clip,
    DataError,
    DatasetInfo,
    Feature,
    Folder,
    Notices,
    Options,
    Reader,
    UsageError,
    digest,
    located,
    read_json,
)

_EPISODES_DESCRIBED = 200


class RldsReader(Reader):
    def __init__(self, root: Folder, folder: str, given: Options) -> None:
        crc32c()
        if given.join:
            raise UsageError(f"join is for recordings of topics, but {root.path} is RLDS.")
        self._options = options = given.parse(RldsOptions)
        self._folder, notices = root.locate(folder), Notices()
        self._splits, schema = _read_description(root, folder)
        with located(root.path):
            split, wanted = choose_split(self._splits, options.split)
        self._dataset, self._episode_fields = split.dataset, schema.episode
        self._catalog = catalog = Catalog(
            root, folder, split, wanted, schema, notices, given.progress
        )
        fields, reasons = usable_fields(split.dataset, schema, catalog)
        with located(root.path):
            self._plan(fields, given.depth_unit)
        self._tasks = Tasks(catalog, self._language)
        self._clips: dict[tuple[Shard, str], Clip] = {}
        self._lacking: set[str] = set()
        features = {key: each.feature() for key, each in (self._columns | self._cameras).items()}
        self.info = DatasetInfo(
            root.path,
            None,
            features | {"task_index": Feature("int64", (1,))},
            (catalog.lengths - min(options.skip_first + options.skip_last, 2**62)).clip(0),
            self._tasks.texts,
            episode_indices=catalog.numbers,
            absent=_absent(root.path, reasons, notices),
            usual_fps=known.usual_fps(split.dataset),
            notices=notices,
            needs_scan=bool(catalog.damaged),
        )
        self.info.fps = options.fps or rate.own_rate(self._fields, schema.episode, catalog)

    def _plan(self, fields: list[Field], depth_unit: str | None) -> None:
        options, catalog = self._options, self._catalog
        self._language = language_field(self._dataset, fields + self._episode_fields, options.task)
        self._fields = [f for f in fields if not f.is_camera and f != self._language]
        self._columns = plan_columns(self._fields, catalog.shards, options)
        cameras = [field for field in fields if field.is_camera]
        self._cameras = plan_cameras(cameras, catalog, options, depth_unit)

    def scan(self, episodes: Sequence[int]) -> None:
        for episode in episodes if self._catalog.damaged else ():
            if fault := self._catalog.fault(episode):
                raise fault.at(self.label(episode), LEAVE_OUT)

    def columns(self, episodes: Sequence[int], keys: Sequence[str]) -> dict[str, tensors.Array]:
        return {key: np.concatenate([self._column(e, key) for e in episodes]) for key in keys}

    def _column(self, episode: int, key: str) -> tensors.Array:
        with self._about(episode, key):
            if key == "task_index":
                column = self._tasks.indices(episode)
            else:
                column = self._columns[key].read(*self._catalog.find(episode))
        if key.partition(".")[0] == ACTION:
            column = self._options.shifted(column)
        return column[self._kept(episode)]

    def frames(self, episode: int, key: str) -> tuple[Clip, range]:
        (shard, record), camera = self._catalog.find(episode), self._cameras[key]
        frames, steps = shard.frames(camera.field, record), self._catalog.lengths[episode]
        with self._about(episode, key):
            if len(frames) != steps:
                raise DataError(f"{steps} steps but {len(frames)} images.", "frame-count")
        if key not in self._lacking and self._is_placeholder(episode, key):
            self._lacking.add(key)
            self.info.notices.add(
                "black-frames",
                f"{self.label(episode)}, {key}: the episode lacks this camera, and its images are"
                " black placeholders. To leave the camera out, give keys= or the option images.",
                episode=int(self.info.episode_indices[episode]),
                feature=key,
            )
        if (clip := self._clips.get((shard, key))) is None:
            clip = self._clips[shard, key] = ShardClip(self.info.name, shard, camera)
        return clip, frames[self._kept(episode)]

    def decode_cost(self, episode: int, key: str) -> float:
        return 1.0

    def _kept(self, episode: int) -> slice:
        first = self._options.skip_first
        return slice(first, first + int(self.info.lengths[episode]))

    def read_groups(self, episodes: Sequence[int], size: int = 1) -> list[Sequence[int]]:
        step = 16 if size else 1
        return [episodes[start : start + step] for start in range(0, len(episodes), step)]

    def version(self, episodes: Sequence[int]) -> str:
        shards = [(shard.file.path, shard.version) for shard in self._catalog.shards]
        return digest(shards, self._dataset, self._options, self.info.fps, list(episodes))

    def metadata(self, episode: int) -> dict[str, Any]:
        self.scan([episode])
        with located(self.label(episode)):
            metadata = read_metadata(self._episode_fields, *self._catalog.find(episode))
        success = known.success(self._dataset, metadata)
        return metadata if success is None else {"success": success} | metadata

    def _is_placeholder(self, episode: int, key: str) -> bool:
        camera = self._cameras[key].field
        return is_placeholder(camera, self._episode_fields, *self._catalog.find(episode))

    def label(self, episode: int) -> str:
        shard, record = self._catalog.find(episode)
        return (
            f"episode {self.info.episode_indices[episode]} (record {record} of {shard.file.path})"
        )

    def describe(self, episodes: Sequence[int]) -> dict[str, Any]:
        options, cameras = self._options, self._cameras
        orders = {key: c.orientation.channel_order for key, c in cameras.items() if not c.unit}
        splits = {name: sum(split.counts) or None for name, split in self._splits.items()}
        listed = ", ".join(name + (f" ({n:,})" if n else "") for name, n in splits.items())
        in_force: dict[str, Any] = {"split": options.split}
        in_force |= {"task": self._language.name} if self._language else {}
        in_force |= options.in_force({key: each.orientation for key, each in cameras.items()})
        in_force |= {"skip_first": options.skip_first, "skip_last": options.skip_last}
        in_force |= options.model_dump(include={"states", "actions"}, exclude_defaults=True)
        usual = self.info.usual_fps if self.info.fps is None else None
        first = [each for each in episodes[:_EPISODES_DESCRIBED] if self._catalog.lengths[each]]
        placeholders = {key: sum(self._is_placeholder(e, key) for e in first) for key in cameras}
        said = [
            f"{self._dataset} in {self._folder} has these splits (episodes): {listed}.",
            *([f"This dataset usually has {usual:g} fps."] if usual else []),
            *known.advice(self._dataset, orders, options.skip_first),
            *notes.about_fields(self._fields, list(self._columns)),
            *notes.about_cameras(cameras, placeholders, len(first)),
            *self.info.absent.values(),
        ]
        return {"format": "RLDS", "options": in_force, "splits": splits, "notes": said}

    @contextlib.contextmanager
    def _about(self, episode: int, key: str) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise error.at(f"{self.label(episode)}, {key}", LEAVE_OUT) from error


def _read_description(root: Folder, folder: str) -> tuple[dict[str, Split], Schema]:
    info, features = (root.file(posixpath.join(folder, name)) for name in (INFO, FEATURES))
    splits, schema = read_json(info), read_json(features)
    with located(info.path):
        parsed = parse_splits(splits)
    with located(features.path):
        return parsed, parse_schema(schema)


def _absent(dataset: str, reasons: dict[str, str], notices: Notices) -> dict[str, str]:
    absent = {key_of(name): f"{name} is left out, since {why}." for name, why in reasons.items()}
    for key, sentence in absent.items():
        notices.add("absent-feature", f"{dataset}: {sentence}", feature=key)
    return absent
