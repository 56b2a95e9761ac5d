"""The long forms in a mapping: a stream, and how to read it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field

from roboreel._core.rotations import Layout, Order, Rotation
from roboreel._core.settings import Settings
from roboreel._formats.messages.clocks import Clock

IMAGES = "observation.images."

Seconds = Annotated[float, Field(gt=-4e9, lt=4e9)]
_Name = Annotated[str, Field(min_length=1)]
_Count = Annotated[int, Field(ge=1, le=2**20)]
_Dtype = Literal[
    "float32", "float64", "bool",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip
_APART = {
    "tf": ("field", "hold", "points", "align"),
    "last": ("hold", "points", "next", "align"),
    "points": ("field", "hold", "next", "rotation", "dtype"),
}
"""For a setting, those that make no sense beside it."""


def listed(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


class Stream(Settings):
    topic: _Name
    clock: Clock | None = None
    offset: Seconds = 0.0

    @property
    def selector(self) -> str:
        return self.topic


class Member(Stream):
    """A topic, or a field of it."""

    field: str | None = None

    @property
    def selector(self) -> str:
        field = self.field or ""
        return self.topic + ("" if field[:1] in ".[" else ".") + field


class Task(Member):
    initial: str | None = None


class Numbers(Member):
    names: Annotated[list[str], Field(min_length=1)] | None = None
    align: Literal["previous", "nearest", "linear"] = "previous"
    hold: bool = False
    initial: Annotated[list[float], BeforeValidator(listed)] = Field(default=[])
    dtype: _Dtype | None = None
    next: bool = False

    tf: _Name | None = None
    base: _Name | None = Field(default=None, alias="in")
    rotation: Rotation | None = None
    quaternion_order: Order = "xyzw"
    euler_convention: Annotated[str, Field(pattern="^([xyz]{3}|[XYZ]{3})$")] = "XYZ"
    layout_6d: Layout = "rows"
    layout_9d: Layout = "columns"

    last: _Count | None = None
    sample_format: Literal["u8", "s16le", "s32le", "f32le"] | None = None
    channels: Annotated[int, Field(ge=1, le=256)] | None = None
    points: _Count | None = None

    @property
    def selector(self) -> str:
        return f"{self.tf} in {self.base}" if self.tf else super().selector

    @pydantic.model_validator(mode="before")
    @classmethod
    def _default_topic(cls, given: Any) -> Any:
        return {"topic": "/tf", **given} if isinstance(given, Mapping) and "tf" in given else given

    @pydantic.model_serializer(mode="wrap")
    def _as_written(self, serialize: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"in" if key == "base" else key: value for key, value in serialize(self).items()}

    @pydantic.model_validator(mode="after")
    def _check(self) -> Numbers:
        if self.initial and not self.hold:
            raise ValueError("initial is for topics that are published on change. Add hold: true.")
        if self.hold and self.align != "previous":
            raise ValueError(
                f"a held topic takes the previous value, so leave out align: {self.align}."
            )
        if (self.tf is None) != (self.base is None):
            raise ValueError("a pose needs both its frames, as in {tf: tool0, in: base_link}.")
        for setting, others in _APART.items():
            if getattr(self, setting) and (given := [n for n in others if self._is_changed(n)]):
                raise ValueError(f"{setting} takes no {given[0]}. Leave one out.")
        if self.points and self.align == "linear":
            raise ValueError("point clouds cannot be interpolated. Leave out align: linear.")
        if (self.sample_format or self.channels) and not self.last:
            raise ValueError("sample_format and channels are for audio, which needs last.")
        forms = ("quaternion_order", "euler_convention", "layout_6d", "layout_9d")
        if not self.rotation and (given := list(filter(self._is_changed, forms))):
            raise ValueError(f"{given[0]} is a detail of a rotation's form. Add rotation.")
        return self

    def _is_changed(self, name: str) -> bool:
        return bool(getattr(self, name) != Numbers.model_fields[name].default)


class Images(Stream):
    name: Annotated[str, Field(pattern=r"^[^/]+$")] | None = None
    align: Literal["previous", "nearest"] = "nearest"
    channel_order: Literal["rgb", "bgr"] | None = None

    @property
    def key(self) -> str:
        name = self.name or self.topic.strip("/").split("/")[0]
        return name if name.startswith(IMAGES) else IMAGES + name
