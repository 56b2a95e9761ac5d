"""The sections of a config, each checked on its own."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field

from roboreel._core.errors import suggest
from roboreel._core.settings import Settings
from roboreel._media.resize import ResizeMode
from roboreel.transforms._arguments import Range

DUMMY = "__dummy__"

_Count = Annotated[int, Field(ge=1, le=1 << 20)]
_Offset = Annotated[int, Field(ge=-(1 << 20), le=1 << 20)]
_ImageShape = tuple[
    Annotated[int, Field(ge=1, le=1024)],
    Annotated[int, Field(ge=1, le=1 << 13)],
    Annotated[int, Field(ge=1, le=1 << 13)],
]


def _key(given: Any) -> Any:
    if given is None or given == "":
        raise ValueError(
            "key is null, but every part needs a name. Skip unused dimensions with start_index."
        )
    return given


def _width(given: Any) -> Any:
    """Matrices are flattened."""
    is_shape = isinstance(given, list) and given and all(isinstance(side, int) for side in given)
    return math.prod(given) if is_shape else given


def _or_empty(given: Any) -> Any:
    if given is None:
        return []
    return [given] if isinstance(given, str | int | float) else given


_Key = Annotated[str, BeforeValidator(_key)]
_Width = Annotated[_Count, BeforeValidator(_width)]
_Start = Annotated[int, Field(ge=0)]
_Keys = Annotated[list[str], BeforeValidator(_or_empty)]


Slice = tuple[str, int, int]
"""A `lerobot_key`, a start and a width."""


class _Saved(Settings):
    """Later settings are saved only where used, so that earlier releases read other files."""

    @pydantic.model_serializer(mode="wrap")
    def _without_unused(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        later = ("one_minus", "alternatives")
        return {key: value for key, value in dump(self).items() if value or key not in later}


class Part(_Saved):
    """An action or state part."""

    key: _Key
    lerobot_key: str | list[str]
    start_index: _Start = 0
    raw_shape: _Width
    shape: _Width
    time_offset: _Offset = 0
    source_start_indices: list[_Start] | None = None
    source_raw_shapes: list[_Width] | None = None
    one_minus: bool = False
    """Whether it is 1 - x of what is recorded, as for a gripper that counts the other way."""

    @property
    def slices(self) -> list[Slice]:
        if isinstance(self.lerobot_key, str):
            return [(self.lerobot_key, self.start_index, self.raw_shape)]
        starts = self.source_start_indices or [0] * len(self.lerobot_key)
        return list(zip(self.lerobot_key, starts, self.source_raw_shapes or [], strict=True))

    @pydantic.model_validator(mode="after")
    def _check(self) -> Part:
        if isinstance(self.lerobot_key, list):
            widths = self.source_raw_shapes or []
            if {len(widths), len(self.source_start_indices or widths)} != {
                len(self.lerobot_key)
            } or self.start_index:
                raise ValueError(
                    "with a list as lerobot_key, give one of source_start_indices and of"
                    " source_raw_shapes for each, and start_index 0."
                )
            if sum(widths) != self.raw_shape:
                raise ValueError(
                    f"raw_shape is {self.raw_shape}, but source_raw_shapes add up to {sum(widths)}."
                )
        elif self.source_start_indices or self.source_raw_shapes:
            raise ValueError(
                "source_start_indices and source_raw_shapes go with a list as lerobot_key."
            )
        return self


class Image(_Saved):
    key: _Key
    lerobot_key: str | None = None
    camera_type: str | None = None
    start_index: Annotated[int, Field(ge=0, le=0)] = 0
    raw_shape: _ImageShape | None = None
    shape: _ImageShape
    time_offset: _Offset = 0
    dummy: bool = False
    alternatives: _Keys = Field(default=[])
    """Other cameras. Each training sample draws one of these or `lerobot_key`."""

    @property
    def column(self) -> str | None:
        """None for a dummy, which is all zeros."""
        return None if self.dummy or self.lerobot_key == DUMMY else self.lerobot_key

    @property
    def slot(self) -> str:
        return self.camera_type or self.key

    @pydantic.model_validator(mode="after")
    def _check(self) -> Image:
        if self.lerobot_key is None and not self.dummy:
            raise ValueError("lerobot_key is missing. Add it, or dummy: true.")
        return self


class ShapeMeta(Settings):
    action: Annotated[list[Part], BeforeValidator(_or_empty)] = Field(default=[])
    state: Annotated[list[Part], BeforeValidator(_or_empty)] = Field(default=[])
    images: Annotated[list[Image], BeforeValidator(_or_empty)] = Field(default=[])

    @property
    def slices(self) -> list[Slice]:
        return [piece for part in (*self.action, *self.state) for piece in part.slices]

    @property
    def numeric_columns(self) -> list[str]:
        """The distinct `lerobot_key`s of the actions and states."""
        return list(dict.fromkeys(column for column, _, _ in self.slices))

    def outline(self) -> dict[str, Any]:
        """What a processor depends on, by a name for each thing."""
        numbers = {
            f"{kind} part {p.key!r}": (n, p.raw_shape, p.shape)
            for kind in ("action", "state")
            for n, p in enumerate(getattr(self, kind))
        }
        return numbers | {f"image {image.key!r}": image.shape for image in self.images}

    @pydantic.model_validator(mode="after")
    def _check(self) -> ShapeMeta:
        lists = {"action": [p.key for p in self.action], "state": [p.key for p in self.state]}
        lists |= {
            "images": [i.key for i in self.images],
            "camera_type": [i.slot for i in self.images],
        }
        for kind, keys in lists.items():
            if twice := next((key for key in keys if keys.count(key) > 1), None):
                raise ValueError(f"{kind} has {twice!r} twice. Rename one.")
        return self


def _number_or_name(episode: Any) -> Any:
    if isinstance(episode, str):
        return int(episode) if episode.isascii() and episode.isdigit() else episode
    return int(episode) if isinstance(episode, float) and episode.is_integer() else episode


_Episode = Annotated[int | str, BeforeValidator(_number_or_name)]


class Group(Settings):
    weight: Annotated[float, Field(gt=0, le=1e6)] = 1.0
    dataset_dirs: Annotated[list[str], BeforeValidator(_or_empty)]
    val_dirs: Annotated[list[str], BeforeValidator(_or_empty)] = Field(default=[])
    format: str | None = None
    options: dict[str, Any] | None = None
    mcap: dict[str, Any] | None = None
    edits: Any = None
    join: Annotated[list[str], BeforeValidator(_or_empty)] = Field(default=[])
    exclude_episodes: dict[str, list[_Episode]] = Field(default={})
    """By directory, as it is written in `dataset_dirs` or `val_dirs`."""

    @property
    def all_dirs(self) -> list[str]:
        return [*self.dataset_dirs, *self.val_dirs]

    @pydantic.model_validator(mode="after")
    def _check(self) -> Group:
        if not self.dataset_dirs or len(self.join) not in (0, len(self.all_dirs)):
            raise ValueError("it needs dataset_dirs, and with join one folder for each.")
        for path in self.exclude_episodes.keys() - self.all_dirs:
            nearest = suggest(path, self.all_dirs)
            raise ValueError(f"exclude_episodes names {path!r}, which is not listed. {nearest}")
        return self


class Shared(Settings):
    """What the top level sets for all embodiments, and each may set for itself."""

    action_size: _Count | None = None
    obs_size: _Count = 1
    obs_stride_second: Annotated[float, Field(ge=0, le=3600)] = 0.0
    val_set_proportion: Annotated[float, Field(ge=0, lt=1)] = 0.0
    load_images: bool | None = None
    n_datasets: _Count | None = None
    mcap: dict[str, Any] | None = None
    edits: Any = None
    resize: ResizeMode = "stretch"
    depth_unit: Literal["mm", "m"] | None = None
    past_action_size: Annotated[int, Field(ge=0, le=0)] = 0
    use_weight_normalization: bool = False
    use_weight_for_sampling: bool = True
    pad_at_task_change: bool = False
    success_key: str | None = None
    shuffle_cameras: _Keys = Field(default=[])
    task_alternatives: _Keys = Field(default=[])
    episode_tasks: str | None = None

    # Reading is exact and shared, and the split is an argument, so these have no effect.
    is_training_set: bool | None = None
    in_memory: bool = False
    tolerance_s: float | None = None
    stats_downsample_rate: int | None = None


class Embodiment(Shared):
    type: str | None = None
    embodiment_type: str | None = None
    shape_meta: ShapeMeta
    dataset_groups: list[Group] | None
    lerobot_ds_version: str | None = None
    override_fps: Annotated[float, Field(gt=0)] | None = None


def _no_flag(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("give a number, or null for none.")
    return given


class Processing(Settings):
    shape_meta: ShapeMeta | None = None
    action_state_transforms: list[Any] | None = None
    train_transforms: dict[str, Any] | None = None
    val_transforms: dict[str, Any] | None = None
    norm_default_mode: str | None = None
    norm_exception_mode: dict[Literal["action", "state"], dict[str, str] | None] | None = None
    use_stepwise_action_norm: bool = False
    action_filter: Any = None
    action_state_merger: Any = None
    camera_size_config: dict[str, tuple[_Count, _Count]] | None = None
    dummy_clip_default: Range = (-5.0, 5.0)
    dummy_clip_exception: dict[Literal["action", "state"], dict[str, Range] | None] | None = None
    norm_clip: Annotated[float, Field(gt=0), BeforeValidator(_no_flag)] | None = 5.0
    norm_tail_scale: Annotated[float, Field(gt=0)] = 0.075
    use_zh_instruction: bool | None = None
