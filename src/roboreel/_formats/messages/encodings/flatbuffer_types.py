"""FlatBuffers tables, and the binary schema (.bfbs), which is itself one.

The Python runtime of FlatBuffers has no reflection and checks no offsets, hence this.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from roboreel._core.errors import DataError
from roboreel._formats.messages.encodings.reader import Number, Reader

SCALARS = {number: Number(code) for number, code in enumerate("B?bBhHiIqQfd", 1)}
"""By `BaseType`, from the tag of a union to double."""
U8, U16, I32, U32, I64, F64 = (SCALARS[number] for number in (4, 6, 7, 8, 9, 12))


class BaseType(IntEnum):
    STRING = 13
    VECTOR = 14
    OBJECT = 15
    UNION = 16
    ARRAY = 17


class Table:
    def __init__(self, reader: Reader, at: int) -> None:
        self._reader, self._at = reader, at
        self._vtable = at - reader.structure(I32, at)
        self._vtable_size = reader.structure(U16, self._vtable)

    def place(self, slot: int) -> int | None:
        """Where a field lies, or None if it was left out."""
        if 4 + 2 * slot >= self._vtable_size:
            return None
        offset = self._reader.structure(U16, self._vtable + 4 + 2 * slot)
        return self._at + offset if offset else None

    def scalar(self, slot: int, kind: Number, default: Any = 0) -> Any:
        at = self.place(slot)
        return default if at is None else self._reader.number(kind, at)

    def text(self, slot: int) -> str:
        at = self.place(slot)
        return "" if at is None else read_text(self._reader, at)

    def table(self, slot: int) -> Table | None:
        at = self.place(slot)
        return None if at is None else Table(self._reader, follow(self._reader, at))

    def tables(self, slot: int) -> list[Table]:
        at = self.place(slot)
        start, count = (0, 0) if at is None else read_vector(self._reader, at)
        self._reader.spend(count)
        return [Table(self._reader, follow(self._reader, start + 4 * i)) for i in range(count)]


def follow(reader: Reader, at: int) -> int:
    return at + reader.structure(U32, at)


def read_vector(reader: Reader, at: int) -> tuple[int, int]:
    """Where the elements start, and how many there are."""
    at = follow(reader, at)
    return at + 4, reader.structure(U32, at)


def read_text(reader: Reader, at: int) -> str:
    return reader.text(*read_vector(reader, at))


@dataclass(frozen=True)
class Type:
    base: int
    element: int = 0
    index: int = -1
    """Of the object or union that it names."""
    length: int = 0


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    slot: int
    offset: int
    default: float | None


@dataclass(frozen=True)
class Object:
    name: str
    fields: list[Field]
    """In the order of the schema's text."""
    is_struct: bool
    size: int


@dataclass(frozen=True)
class Reflection:
    objects: dict[int, Object]
    unions: dict[int, dict[int, Type]]
    root: Object


def parse_bfbs(data: bytes, name: str) -> Reflection:
    reader = Reader(data)
    schema = Table(reader, follow(reader, 0))
    objects = dict(enumerate(map(_object, schema.tables(0))))
    unions = {
        index: {value.scalar(1, I64): _type(value.table(3)) for value in enum.tables(1)}
        for index, enum in enumerate(schema.tables(1))
    }
    named = [each for each in objects.values() if each.name == name and not each.is_struct]
    if named:
        return Reflection(objects, unions, named[0])
    if (root := schema.table(4)) is None:
        raise DataError(f"its schema has no table {name} and no root type.", "bad-schema")
    return Reflection(objects, unions, _object(root))


def _object(table: Table) -> Object:
    fields = [_field(each) for each in table.tables(1) if not each.scalar(6, U8)]
    fields.sort(key=lambda field: field.slot)
    return Object(table.text(0), fields, bool(table.scalar(2, U8)), table.scalar(4, I32))


def _field(table: Table) -> Field:
    kind = _type(table.table(1))
    default = table.scalar(4, I64)
    if kind.base in SCALARS:
        dtype = SCALARS[kind.base].dtype
        if dtype.kind == "f":
            default = table.scalar(5, F64, 0.0)
        elif dtype.kind in "bu":
            default = bool(default) if dtype.kind == "b" else default % 2**64
    is_optional = table.scalar(11, U8)
    return Field(
        table.text(0),
        kind,
        table.scalar(2, U16),
        table.scalar(3, U16),
        None if is_optional else default,
    )


def _type(table: Table | None) -> Type:
    if table is None:
        return Type(0)
    return Type(
        table.scalar(0, U8), table.scalar(1, U8), table.scalar(2, I32, -1), table.scalar(3, U16)
    )
