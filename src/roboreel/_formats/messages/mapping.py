"""The `mcap` mapping: which streams become which features, and how they are aligned."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field

from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES
from roboreel._core.settings import Settings
from roboreel._formats.messages.clocks import Clock
from roboreel._storage.documents import read_config
from roboreel._storage.files import PathLike

STATE, ACTION, IMAGES = "observation.state", "action", "observation.images."

_Seconds = Annotated[float, Field(gt=-4e9, lt=4e9)]
_Dtype = Literal[
    "float32", "float64", "bool",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip


def _listed(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _long_forms(entries: Any) -> Any:
    return [{"topic": entry} if isinstance(entry, str) else entry for entry in _listed(entries)]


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


class Stream(Settings):
    topic: Annotated[str, Field(min_length=1)]
    clock: Clock | None = None
    offset: _Seconds = 0.0

    @property
    def selector(self) -> str:
        return self.topic


class Numbers(Stream):
    field: str | None = None
    names: Annotated[list[str], Field(min_length=1)] | None = None
    align: Literal["previous", "nearest", "linear"] = "previous"
    hold: bool = False
    initial: Annotated[list[float], BeforeValidator(_listed)] = Field(default=[])
    dtype: _Dtype | None = None

    @property
    def selector(self) -> str:
        field = self.field or ""
        return self.topic + ("" if field[:1] in ".[" else ".") + field

    @pydantic.model_validator(mode="after")
    def _check(self) -> Numbers:
        if self.initial and not self.hold:
            raise ValueError("initial is for topics that are published on change. Add hold: true.")
        if self.hold and self.align != "previous":
            raise ValueError(
                f"a held topic takes the previous value, so leave out align: {self.align}."
            )
        return self


class Images(Stream):
    name: Annotated[str, Field(pattern=r"^[^/]+$")] | None = None
    align: Literal["previous", "nearest"] = "nearest"
    channel_order: Literal["rgb", "bgr"] | None = None

    @property
    def key(self) -> str:
        name = self.name or self.topic.strip("/").split("/")[0]
        return name if name.startswith(IMAGES) else IMAGES + name


_NumbersList = Annotated[list[Numbers], BeforeValidator(_long_forms)]


class McapMapping(Settings):
    states: _NumbersList = Field(default=[])
    actions: _NumbersList = Field(default=[])
    images: Annotated[list[Images], BeforeValidator(_camera_forms)] = Field(default=[])
    features: dict[str, _NumbersList] = Field(default={})

    fps: Annotated[float, Field(gt=1e-6, lt=1e6)] | None = None
    anchor: str | None = None
    phase: Literal["start", "camera"] = "start"
    clock: Clock = "log"
    max_age: Annotated[_Seconds, Field(ge=0)] | None = None

    task_source: Literal["metadata", "config", "none"] = "metadata"
    task_metadata_name: str = "task_info"
    task_field: str = "task_description"
    task: Annotated[str, BeforeValidator(lambda text: "" if text is None else text)] = ""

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
        }:
            raise ValueError(f"features cannot define {min(taken)}, which is made another way.")
        streams = [stream for each in self.vectors.values() for stream in each]
        if not self.images and not self.anchor and all(stream.hold for stream in streams):
            raise ValueError(
                "it names no stream that could set the steps. Add states, actions or images."
            )
        if self.fps is not None and self.anchor is not None:
            raise ValueError("fps and anchor both set the steps. Keep one.")
        if self.task_source == "config" and not self.task.strip():
            raise ValueError("task_source is config, but task is empty. Give its text.")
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
