"""The mapping's `episodes` section."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from roboreel._core.settings import Settings
from roboreel._formats.messages.selectors import Stream, listed
from roboreel._storage.files import is_url

Mark = bool | int | float | str


def _plain_marks(marks: Any) -> Any:
    own = list(marks.values()) if isinstance(marks, Mapping) else listed(marks)
    if not all(isinstance(mark, Mark) for mark in own):
        raise ValueError(f"expected texts, numbers or true and false, found {marks!r:.80}.")
    return {str(name): mark for name, mark in marks.items()} if isinstance(marks, Mapping) else own


def _as_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


def _absolute(path: str) -> str:
    if is_url(path):
        raise ValueError("the table must be a local file. Download it.")
    return os.path.abspath(os.path.expanduser(path))


_Marks = Annotated[list[Mark] | dict[str, Mark], BeforeValidator(_plain_marks)]


class Cuts(Settings):
    topic: Annotated[str, Field(min_length=1)] | None = None
    field: str | None = None
    start: _Marks = Field(default=[])
    stop: _Marks = Field(default=[])
    repeated: bool | None = None
    gap: Annotated[float, Field(gt=0, lt=4e9)] | None = None
    table: Annotated[str, BeforeValidator(_as_text), AfterValidator(_absolute)] | None = None
    times: Literal["elapsed", "seconds", "nanoseconds"] | None = None
    clock_reset: bool = False
    keep: Annotated[list[Mark], BeforeValidator(listed)] = Field(default=[])

    @property
    def stream(self) -> Stream:
        return Stream(topic=".".join(filter(None, (self.topic, self.field))))

    @property
    def has_marks(self) -> bool:
        return self.topic is not None and self.gap is None

    @pydantic.model_validator(mode="after")
    def _check(self) -> Cuts:
        if not (self.topic or self.gap or self.table or self.clock_reset):
            raise ValueError("it does not say where to cut. Give topic, table, gap or clock_reset.")
        if self.table and (self.topic or self.gap or self.clock_reset):
            raise ValueError("a table gives every span. Leave out topic, gap and clock_reset.")
        if self.times and not self.table:
            raise ValueError("times is for a table. Give one, or leave it out.")
        if (self.start or self.stop or self.field or self.repeated) and not self.has_marks:
            raise ValueError("start, stop, field and repeated are for marks: a topic without gap.")
        if bool(self.start) != bool(self.stop):
            raise ValueError("marks need both start and stop. A boolean topic needs neither.")
        return self
