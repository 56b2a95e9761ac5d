"""FlatBuffers messages, by reflection on the file's schema."""

from __future__ import annotations

from typing import Any

import numpy as np

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import Schema
from roboreel._formats.messages.encodings.flatbuffer_types import (
    SCALARS,
    U8,
    BaseType,
    Field,
    Object,
    Table,
    Type,
    follow,
    parse_bfbs,
    read_text,
    read_vector,
)
from roboreel._formats.messages.encodings.reader import Reader


class FlatBufferDecoder:
    """A number that was left out is its default, a vector or string empty, and a table None."""

    def __init__(self, schema: Schema) -> None:
        try:
            self._schema = parse_bfbs(schema.data, schema.name)
        except DataError as error:
            raise DataError(f"its schema is not a sound .bfbs: {error}", "bad-schema") from error

    def __call__(self, reader: Reader) -> Any:
        return self._table(reader, self._schema.root, follow(reader, 0), 0)

    def _table(self, reader: Reader, kind: Object, at: int, depth: int) -> dict[str, Any]:
        table = Table(reader, at)
        return {field.name: self._field(reader, table, field, depth) for field in kind.fields}

    def _field(self, reader: Reader, table: Table, field: Field, depth: int) -> Any:
        reader.spend(1)
        kind, at = field.type, table.place(field.slot)
        if at is None:
            return _absent(field)
        if kind.base != BaseType.UNION:
            return self._value(reader, kind, at, depth)
        tag_at = table.place(field.slot - 1)
        tag = 0 if tag_at is None else reader.structure(U8, tag_at)
        chosen = self._schema.unions.get(kind.index, {}).get(tag)
        if not tag or chosen is None:
            return None
        is_struct = chosen.base == BaseType.OBJECT and self._object(chosen).is_struct
        return self._value(reader, chosen, follow(reader, at) if is_struct else at, depth)

    def _value(self, reader: Reader, kind: Type, at: int, depth: int) -> Any:
        if kind.base in SCALARS:
            return reader.number(SCALARS[kind.base], at)
        if kind.base == BaseType.STRING:
            return read_text(reader, at)
        limits.enforce("The nesting of a message", depth, limits.NESTING)
        if kind.base == BaseType.VECTOR:
            return self._elements(reader, kind, *read_vector(reader, at), depth + 1)
        if kind.base == BaseType.ARRAY:
            return self._elements(reader, kind, at, kind.length, depth + 1)
        if not (inner := self._object(kind)).is_struct:
            return self._table(reader, inner, follow(reader, at), depth + 1)
        reader.spend(1 + len(inner.fields))
        return {f.name: self._value(reader, f.type, at + f.offset, depth + 1) for f in inner.fields}

    def _elements(self, reader: Reader, kind: Type, at: int, count: int, depth: int) -> Any:
        if kind.element in SCALARS:
            return reader.array(SCALARS[kind.element], at, count)
        element = Type(kind.element, index=kind.index)
        is_inline = element.base == BaseType.OBJECT and self._object(element).is_struct
        stride = self._object(element).size if is_inline else 4
        reader.spend(count)
        return [self._value(reader, element, at + i * stride, depth) for i in range(count)]

    def _object(self, kind: Type) -> Object:
        if kind.base != BaseType.OBJECT or kind.index not in self._schema.objects:
            raise DataError(
                f"its schema has a field of base type {kind.base}, such as a vector of unions, "
                "which cannot be decoded.",
                "bad-schema",
            )
        return self._schema.objects[kind.index]


def _absent(field: Field) -> Any:
    kind = field.type
    if kind.base in SCALARS:
        return field.default
    if kind.base == BaseType.VECTOR:
        return np.empty(0, SCALARS[kind.element].dtype) if kind.element in SCALARS else []
    return "" if kind.base == BaseType.STRING else None
