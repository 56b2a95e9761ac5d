"""Many protobuf messages at once: a cursor in each steps through the schema's fields together.

Numbers may be left out and varints may have any length. Texts, counts and the choices of oneofs
must be those of the first message, and fields must come in the order of their numbers, as the
usual writers put them. Any other message does not fit.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field

from roboreel._core import limits
from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.ragged import Ragged
from roboreel._formats.messages.containers.stack import gather
from roboreel._formats.messages.encodings.protobuf import DTYPES, is_map, is_repeated, may_be_absent
from roboreel._formats.messages.encodings.reader import Located, Reader

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_WIRE_TYPES = {
    **dict.fromkeys([Field.TYPE_DOUBLE, Field.TYPE_FIXED64, Field.TYPE_SFIXED64], _FIXED64),
    **dict.fromkeys([Field.TYPE_FLOAT, Field.TYPE_FIXED32, Field.TYPE_SFIXED32], _FIXED32),
}
_ZIGZAG = {Field.TYPE_SINT32: np.uint32, Field.TYPE_SINT64: np.uint64}


class ProtobufTemplate:
    def __init__(self, descriptor: Any, messages: Ragged) -> None:
        self._reader, self._fits = Reader(messages.first), np.ones(messages.count, bool)
        self._columns: list[Array] = []
        self._offsets = [0]
        """Where each column would start, if they all lay side by side."""
        bounds = messages.bounds
        data = messages.data if messages.data.size else np.zeros(1, np.uint8)  # All defaults.
        self.message = self._message(
            descriptor, _Cursors(data, bounds[:-1], bounds[1:], self._fits), ()
        )

    def read(self, leaves: Sequence[Located], dtype: np.dtype[Any]) -> tuple[Array, list[Array]]:
        rows, columns = slice(None) if self._fits.all() else self._fits, []
        for leaf in leaves:
            number = bisect.bisect(self._offsets, leaf.offset) - 1
            start = (leaf.offset - self._offsets[number]) // leaf.dtype.itemsize
            columns.append(self._columns[number][rows, start : start + len(leaf)])
        return self._fits, columns

    def _message(self, descriptor: Any, cursors: _Cursors, above: tuple[Any, ...]) -> Any:
        limits.enforce("The nesting of a message", len(above), limits.NESTING)
        self._reader.spend(1 + len(descriptor.fields) // 4)
        above, found, chosen = (*above, descriptor), {}, set()
        for field in sorted(descriptor.fields, key=lambda field: field.number):
            if field.type == Field.TYPE_GROUP:
                raise DataError("it has a group.", "bad-message")
            if is_repeated(field):
                found[field.name] = self._repeated(field, cursors, above)
                continue
            is_needed = may_be_absent(field, above)
            if is_needed and (field.containing_oneof in chosen or not cursors.first_has(field)):
                continue
            chosen |= {field.containing_oneof} - {None}
            found[field.name] = self._single(field, cursors, above, is_needed=is_needed)
        cursors.require(cursors.at == cursors.ends)
        return {field.name: found[field.name] for field in descriptor.fields if field.name in found}

    def _single(
        self, field: Any, cursors: _Cursors, above: tuple[Any, ...], *, is_needed: bool
    ) -> Any:
        if field.type == Field.TYPE_STRING:
            texts = cursors.texts(field, most=1)
            return texts[0] if texts else field.default_value
        is_there = cursors.tag(field.number, _wire_type(field))
        if is_needed or (field.type == Field.TYPE_BYTES and field.default_value):
            cursors.require(is_there)
        if field.type == Field.TYPE_MESSAGE:
            return self._message(field.message_type, cursors.inside(is_there), above)
        if field.type == Field.TYPE_BYTES:
            return self._array(cursors.inside(is_there).rest(np.dtype(np.uint8)))
        values = cursors.number(field, is_there)
        if values.dtype == np.uint64:  # Alone, it becomes a Python int, and then an int64.
            cursors.require((values := values.view(np.int64)) >= 0)
        return self._array(values[:, None])[0]

    def _repeated(self, field: Any, cursors: _Cursors, above: tuple[Any, ...]) -> Any:
        if field.type == Field.TYPE_STRING:
            return cursors.texts(field)
        if field.cpp_type in DTYPES:
            return self._array(cursors.numbers(field))
        items = []
        while cursors.first_has(field):
            items.append(self._single(field, cursors, above, is_needed=True))
        if not is_map(field):
            return items
        if not all(isinstance(item["key"], str) and "value" in item for item in items):
            raise DataError("it has a map whose keys are no texts.", "bad-message")
        return dict(sorted({item["key"]: item["value"] for item in items}.items()))

    def _array(self, values: Array) -> Located:
        self._columns.append(values)
        self._offsets.append(self._offsets[-1] + values[0].nbytes + 1)
        return Located(values.dtype, self._offsets[-2], values.shape[1])


class _Cursors:
    """A place in each message. They never go back, so one that overruns never meets its end."""

    def __init__(self, data: Array, starts: Ints, ends: Ints, fits: Array) -> None:
        self._data, self.at, self.ends, self._fits = data, starts, ends, fits

    def require(self, condition: Array) -> None:
        self._fits &= condition
        if not self._fits[0]:
            raise DataError("it is not laid out as usual.", "bad-message")

    def first_has(self, field: Any, wire_type: int | None = None) -> bool:
        tag = _tag(field.number, _wire_type(field) if wire_type is None else wire_type)
        return self._data[self.at[0] : self.ends[0]][: len(tag)].tobytes() == tag

    def tag(self, number: int, wire_type: int) -> Array:
        """Step over this tag where it comes next, and say where that is."""
        tag, is_there = _tag(number, wire_type), self.at < self.ends
        for place, byte in enumerate(tag):
            is_there &= self._data.take(self.at + place, mode="clip") == byte
        self.at = self.at + is_there * len(tag)
        return is_there

    def inside(self, is_there: Array) -> _Cursors:
        """Step over a length and its content, and give cursors in that. It is empty if absent."""
        sizes = self._varint(is_there, 4).view(np.int64)
        starts, self.at = self.at, self.at + sizes
        self.require(self.at <= self.ends)
        return _Cursors(self._data, starts, self.at, self._fits)

    def texts(self, field: Any, most: int | None = None) -> list[str]:
        """Those of the first message, which the others must repeat."""
        first, found = _Cursors(self._data, self.at[:1], self.ends[:1], self._fits[:1]), list[str]()
        while len(found) != most and first.first_has(field):
            text = first.inside(first.tag(field.number, _DELIMITED))
            try:
                found.append(self._data[text.at[0] : text.ends[0]].tobytes().decode())
            except UnicodeDecodeError as error:
                raise DataError("a text is not UTF-8.", "bad-message") from error
        if size := int(first.at[0] - self.at[0]):
            stored = self._bytes(size)
            self.require((stored == stored[0]).all(axis=1))
            self.at = self.at + size
        return found

    def number(self, field: Any, is_there: Array) -> Array:
        dtype = np.dtype(DTYPES[field.cpp_type])
        if field.type in _WIRE_TYPES:
            values = self._bytes(dtype.itemsize).view(dtype.newbyteorder("<"))[:, 0]
            self.at = self.at + is_there * dtype.itemsize
        else:
            values = self._varint(is_there, 10)
            if unsigned := _ZIGZAG.get(field.type):
                values = values.astype(unsigned)
                values = (values >> unsigned(1)) ^ -(values & unsigned(1))
            values = values.astype(dtype)
        if not is_there.all() and not is_repeated(field):
            values[~is_there] = field.default_value
        if field.enum_type is not None:  # In proto2, an unlisted value counts as none.
            self.require(np.isin(values, list(field.enum_type.values_by_number)))
        return values

    def numbers(self, field: Any) -> Array:
        """A repeated field, packed or not: [messages, as many as the first has]."""
        dtype, found = np.dtype(DTYPES[field.cpp_type]), []
        if self.first_has(field, _DELIMITED):
            packed = self.inside(self.tag(field.number, _DELIMITED))
            if field.type in _WIRE_TYPES:
                return packed.rest(dtype.newbyteorder("<"))
            while packed.at[0] < packed.ends[0]:
                found.append(packed.number(field, np.ones_like(self._fits)))
            self.require(packed.at == packed.ends)
        while self.first_has(field):
            self.require(is_there := self.tag(field.number, _wire_type(field)))
            found.append(self.number(field, is_there))
        return np.stack(found, axis=1) if found else np.empty((len(self.at), 0), dtype)

    def rest(self, dtype: np.dtype[Any]) -> Array:
        """All up to the end, as numbers of a fixed size."""
        size = int(self.ends[0] - self.at[0]) // dtype.itemsize * dtype.itemsize
        self.require(self.ends - self.at == size)
        return self._bytes(size).view(dtype)

    def _bytes(self, size: int) -> Array:
        if size > len(self._data):
            return np.zeros((len(self.at), size), np.uint8)
        return gather(self._data, np.minimum(self.at, len(self._data) - size), size)

    def _varint(self, is_there: Array, most_bytes: int) -> Array:
        values, goes_on = np.zeros(len(self.at), np.uint64), is_there
        for place in range(most_bytes):
            if not goes_on.any():
                return values
            byte = self._data.take(self.at, mode="clip") * goes_on
            values |= (byte & 0x7F).astype(np.uint64) << np.uint64(7 * place)
            self.at, goes_on = self.at + goes_on, byte > (1 if place == 9 else 0x7F)
        self.require(~goes_on)
        return values


def _wire_type(field: Any) -> int:
    return _WIRE_TYPES.get(field.type, _VARINT if field.cpp_type in DTYPES else _DELIMITED)


def _tag(number: int, wire_type: int) -> bytes:
    value = number << 3 | wire_type
    groups = [value >> shift & 0x7F for shift in range(0, value.bit_length(), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
