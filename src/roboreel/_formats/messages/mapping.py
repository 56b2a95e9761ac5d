"""The `mcap` mapping: which streams become which features, and how they are aligned."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field

from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES, pad_key
from roboreel._core.settings import Settings
from roboreel._formats.messages.clocks import Clock
from roboreel._formats.messages.cuts.settings import Cuts
from roboreel._formats.messages.selectors import Images, Numbers, Seconds, Task, listed
from roboreel._storage.documents import read_config
from roboreel._storage.files import PathLike

STATE, ACTION = "observation.state", "action"


def _long_forms(entries: Any) -> Any:
    return [{"topic": entry} if isinstance(entry, str) else entry for entry in listed(entries)]


def _camera_forms(entries: Any) -> Any:
    """Also `{name: topic}`, alone or in the list, where the topic may be a long form."""
    cameras = []
    for entry in _long_forms(entries):
        if isinstance(entry, Mapping) and "topic" not in entry:
            for name, inner in entry.items():
                (form,) = _long_forms([inner])
                cameras.append({**form, "name": name} if isinstance(form, Mapping) else form)
        else:
            cameras.append(entry)
    return cameras


def _task_form(task: Any) -> Any:
    return Task.model_validate(task) if isinstance(task, Mapping) else "" if task is None else task


def _anchor_form(anchor: Any) -> Any:
    return Numbers.model_validate(anchor) if isinstance(anchor, Mapping) else anchor


def _paths(given: Any) -> Any:
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in listed(given)]


_NumbersList = Annotated[list[Numbers], BeforeValidator(_long_forms)]


class McapMapping(Settings):
    states: _NumbersList = Field(default=[])
    actions: _NumbersList = Field(default=[])
    images: Annotated[list[Images], BeforeValidator(_camera_forms)] = Field(default=[])
    features: dict[str, _NumbersList] = Field(default={})

    fps: Annotated[float, Field(gt=1e-6, lt=1e6)] | None = None
    anchor: Annotated[str | Numbers | None, BeforeValidator(_anchor_form)] = None
    phase: Literal["start", "camera"] = "start"
    clock: Clock = "log"
    max_age: Annotated[Seconds, Field(ge=0)] | None = None

    task_source: Literal["metadata", "config", "none"] = "metadata"
    task_metadata_name: str = "task_info"
    task_field: str = "task_description"
    task: Annotated[str | Task, BeforeValidator(_task_form)] = ""
    episodes: Cuts | None = None
    definitions: Annotated[list[str], BeforeValidator(_paths)] = Field(default=[])

    # These belong to training configs, and change nothing about reading.
    compute_quantiles: bool = False
    shuffle_episodes: bool = False
    shuffle_seed: int = 0
    prefetch_items: int = 0
    data_root: Any = None
    concatenate: bool = False

    @property
    def vectors(self) -> dict[str, list[Numbers]]:
        """The numeric features, each with the streams that are concatenated into it."""
        named = {STATE: self.states, ACTION: self.actions, **self.features}
        return {key: streams for key, streams in named.items() if streams}

    @property
    def cameras(self) -> dict[str, Images]:
        return {camera.key: camera for camera in self.images}

    @property
    def padded(self) -> dict[str, Numbers]:
        """The signals and point clouds, each with its first stream. They come with a pad mask."""
        return {key: own[0] for key, own in self.vectors.items() if own[0].last or own[0].points}

    def dtype(self, key: str) -> str:
        """That of a numeric feature. Any one of its streams may state it."""
        return next((stream.dtype for stream in self.vectors[key] if stream.dtype), "float32")

    @pydantic.model_validator(mode="after")
    def _check_dtypes(self) -> McapMapping:
        for key, streams in self.vectors.items():
            dtype = self.dtype(key)
            if other := next((s.dtype for s in streams if s.dtype not in (None, dtype)), None):
                raise ValueError(f"{key} has one dtype, not both {dtype} and {other}. Keep one.")
            if key in (STATE, ACTION) and dtype != "float32":
                raise ValueError(f"{key} is always float32. List {dtype} values under features.")
            if not dtype.startswith("float") and any(s.align == "linear" for s in streams):
                raise ValueError(f"{key} is {dtype}, which cannot hold what align: linear gives.")
            if not dtype.startswith("float") and any(s.tf or s.rotation for s in streams):
                raise ValueError(f"{key} is {dtype}, which cannot hold a pose.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_shapes(self) -> McapMapping:
        for key, streams in self.vectors.items():
            if key in (STATE, ACTION) and any(s.last or s.points for s in streams):
                raise ValueError(f"{key} is one vector. List last and points under features.")
            if len({stream.last for stream in streams}) > 1:
                raise ValueError(f"the streams of {key} differ in last. Give each a feature.")
            if len(streams) > 1 and any(stream.points for stream in streams):
                raise ValueError(f"{key} joins a point cloud to more. Give each a feature.")
        return self

    @pydantic.model_validator(mode="after")
    def _check(self) -> McapMapping:
        for camera in self.images:
            if (other := self.cameras[camera.key]) is not camera:
                raise ValueError(
                    f"{camera.topic} and {other.topic} would both be {camera.key}. Name them, as in"
                    f" images: [{{left: {camera.topic}}}, {{right: {other.topic}}}]."
                )
        if taken := self.features.keys() & {
            STATE,
            ACTION,
            "task",
            *STANDARD_FEATURES,
            *self.cameras,
            *map(pad_key, self.padded),
        }:
            raise ValueError(f"features cannot define {min(taken)}, which is made another way.")
        streams = [stream for each in self.vectors.values() for stream in each]
        if not self.images and not self.anchor and all(stream.hold for stream in streams):
            raise ValueError(
                "it names no stream that could set the steps. Add states, actions or images."
            )
        if self.fps is not None and self.anchor is not None:
            raise ValueError("fps and anchor both set the steps. Keep one.")
        if self.task_source == "config" and not str(self.task).strip():
            raise ValueError("task_source is config, but task is empty. Give its text.")
        if self.task_source == "none" and isinstance(self.task, Task):
            raise ValueError("task_source is none, but task names a topic. Keep one.")
        return self


def parse_mapping(given: Mapping[str, Any] | PathLike | McapMapping) -> McapMapping:
    """From a dict, or from a YAML file that is the mapping or has it under `mcap:`."""
    if isinstance(given, McapMapping):
        return given
    where, section = "mcap", given
    if isinstance(given, str | os.PathLike):
        where, section = f"{os.fspath(given)}: mcap", read_config(given)
    if isinstance(section, Mapping) and "mcap" in section:
        inner = section["mcap"]
        beside = section.keys() & McapMapping.model_fields.keys()
        if strays := sorted(beside - set(inner if isinstance(inner, Mapping) else ())):
            raise UsageError(
                f"{where}: found {' and '.join(strays)} beside it. Indent each under it."
            )
        section = inner
    return McapMapping.parse(section, where)


def with_paths_beside(section: Any, file: PathLike | None) -> Any:
    """A table of spans and definitions are looked for beside the file that names them first."""
    if file is None or not isinstance(section, Mapping):
        return section
    if "mcap" in section:
        return {**section, "mcap": with_paths_beside(section["mcap"], file)}

    def found(path: Any) -> Any:
        if not isinstance(path, str):
            return path
        beside = os.path.join(os.path.dirname(os.path.expanduser(file)), path)
        return beside if os.path.exists(beside) else path

    section = dict(section)
    if isinstance(cuts := section.get("episodes"), Mapping) and "table" in cuts:
        section["episodes"] = {**cuts, "table": found(cuts["table"])}
    if "definitions" in section:
        section["definitions"] = list(map(found, listed(section["definitions"])))
    return section
