"""The features other than cameras, and how each is made from an episode's fields."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from roboreel._formats.arrays.keys import ACTION, STATE, key_of
from roboreel._formats.rlds import tensors
from roboreel._formats.rlds.options import RldsOptions, named
from roboreel._formats.rlds.schema import Field
from roboreel._formats.rlds.shard import Shard
from roboreel._formats.rlds.tensors import Array
from roboreel.formats import Feature, cast, limits


class Column(Protocol):
    def feature(self) -> Feature: ...

    def read(self, shard: Shard, record: int) -> Array:
        """One row for each stored step."""


@dataclass(frozen=True)
class Fixed:
    field: Field

    def feature(self) -> Feature:
        return Feature(self.field.dtype, self._shape)

    def read(self, shard: Shard, record: int) -> Array:
        values = tensors.flat(self.field, shard.require(self.field, record)["values"])
        return tensors.shaped(values, [int(shard.lengths[record]), *self._shape])

    @property
    def _shape(self) -> tuple[int, ...]:
        sizes = tuple(size or 1 for size in self.field.dimensions)
        return sizes if sizes and self.field.dtype != "string" else (1,)


@dataclass(frozen=True)
class Padded:
    """A field whose size varies, padded with zeros to the largest."""

    field: Field
    shape: tuple[int, ...]

    def feature(self) -> Feature:
        return Feature(self.field.dtype, self.shape)

    def read(self, shard: Shard, record: int) -> Array:
        return tensors.padded(_varying(self.field, shard, record), self.shape, self.field.dtype)


@dataclass(frozen=True)
class Sizes:
    """What those dimensions of a `Padded` field were before."""

    field: Field
    axes: tuple[int, ...]

    def feature(self) -> Feature:
        return Feature("int64", (len(self.axes),))

    def read(self, shard: Shard, record: int) -> Array:
        shapes = [tensor.shape for tensor in _varying(self.field, shard, record)]
        return np.array(shapes, np.int64).reshape(-1, len(self.field.dimensions))[:, self.axes]


@dataclass(frozen=True)
class Joined:
    parts: tuple[Fixed, ...]

    def feature(self) -> Feature:
        names = [
            part.field.name.rpartition("/")[2] + f"_{number}" * (width > 1)
            for part in self.parts
            for width in [math.prod(part.feature().shape)]
            for number in range(width)
        ]
        return Feature("float32", (len(names),), names if len(set(names)) == len(names) else None)

    def read(self, shard: Shard, record: int) -> Array:
        columns = [cast(part.read(shard, record), "float32") for part in self.parts]
        return np.hstack([each.reshape(len(each), math.prod(each.shape[1:])) for each in columns])


def plan_columns(
    fields: Sequence[Field], shards: Sequence[Shard], options: RldsOptions
) -> dict[str, Column]:
    columns: dict[str, Column] = {}

    def add(key: str, column: Column) -> None:
        while key in columns:  # "a/b" beside "a.b"
            key += "_"
        columns[key] = column

    for field in fields:
        add(key_of(field.name), _padded(field, shards) if field.varies else Fixed(field))
    for field in (field for field in fields if field.varies):
        _add_sizes(field, add)
    usable = [field for field in fields if field.dtype != "string" and not field.varies]
    for key, option in ((STATE, "states"), (ACTION, "actions")):
        if names := getattr(options, option):
            columns[key] = Joined(tuple(Fixed(named(option, name, usable)) for name in names))
    return columns


def _add_sizes(field: Field, add: Callable[[str, Column], None]) -> None:
    sizes, key = field.dimensions, key_of(field.name)
    if sizes.count(None) == 1:
        add(f"{key}_length", Sizes(field, (sizes.index(None),)))
    else:
        add(f"{key}_shape", Sizes(field, tuple(range(len(sizes)))))


def _padded(field: Field, shards: Sequence[Shard]) -> Padded:
    least = [size or 1 for size in field.dimensions]
    found = [shard.index().facts["largest"].get(field.path, least) for shard in shards]
    shape = tuple(map(max, zip(least, *found, strict=True)))
    limits.enforce(f"The size of {field.path}", math.prod(shape), limits.FEATURE_VALUES)
    return Padded(field, shape)


def _varying(field: Field, shard: Shard, record: int) -> list[Array]:
    return tensors.varying(field, shard.require(field, record), int(shard.lengths[record]))
