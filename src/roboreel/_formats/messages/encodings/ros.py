"""ROS 2 CDR and ROS 1 messages.

rosbags decodes these too, but by generating and running code from the file's schema, and without
telling where in the bytes a number lies.
"""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import Schema
from roboreel._formats.messages.encodings.reader import Number, Reader
from roboreel._formats.messages.encodings.ros_types import (
    Repeated,
    Struct,
    Type,
    parse_ros_schema,
    undefined,
)

_CODES = {
    "bool": "?", "byte": "B", "octet": "B", "char": "B", "wchar": "I",
    "int8": "b", "int16": "h", "int32": "i", "int64": "q",
    "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
    "float32": "f", "float64": "d", "enum8": "b", "enum16": "h", "enum32": "i",
}  # fmt: skip
_HEADER = Number("H", ">")
_DEPTH_UNITS = Number("f")
_OPTIONAL = re.compile(rb"@optional\b(?!\s*\(\s*FALSE)", re.IGNORECASE)
_EXTENSIBLE = re.compile(rb"@(appendable|mutable|extensibility\s*\(\s*(?!\s*FINAL))", re.IGNORECASE)


class _Dialect(NamedTuple):
    order: str
    widest_alignment: int
    """1 in ROS 1, which has no padding, no header and no terminator after strings."""

    @property
    def is_cdr(self) -> bool:
        return self.widest_alignment > 1

    @property
    def is_xcdr2(self) -> bool:
        return self.widest_alignment == 4


_ROS1 = _Dialect("<", 1)
_ENCAPSULATIONS = {
    0: _Dialect(">", 8),
    1: _Dialect("<", 8),
    6: _Dialect(">", 4),
    7: _Dialect("<", 4),
}


class RosDecoder:
    def __init__(self, schema: Schema, *, is_ros1: bool) -> None:
        self._root, self._is_ros1 = parse_ros_schema(schema), is_ros1
        idl = re.sub(rb'(?s)//[^\n]*|/\*.*?(\*/|$)|"[^"]*"', b"", schema.data)
        idl = idl if schema.encoding.endswith("idl") else b""
        if _OPTIONAL.search(idl):
            raise DataError("its schema has @optional members, which are not read.", "bad-schema")
        self._is_ros1_image = is_ros1 and schema.name == "sensor_msgs/Image"
        self._undefined = "" if self._root.fields or schema.data.strip() else schema.name
        self._is_extensible = _EXTENSIBLE.search(idl) is not None

    def __call__(self, reader: Reader) -> Any:
        dialect = _ROS1
        if not self._is_ros1:
            if (kind := reader.structure(_HEADER, 0)) not in _ENCAPSULATIONS:
                raise DataError(
                    f"it should start with a plain CDR header, not {kind:#06x}.", "bad-message"
                )
            dialect = _ENCAPSULATIONS[kind]
        if dialect.is_xcdr2 and self._is_extensible:
            raise DataError("in XCDR2, only @final types are read.", "bad-schema")
        cursor = _Cursor(reader, dialect)
        message = cursor.read(self._root) if self._root.fields else {}
        rest = reader.data[cursor.at :]
        if self._is_ros1_image and len(rest) == _DEPTH_UNITS.size:  # RealSense's own recorder.
            return message | {"depth_units": reader.number(_DEPTH_UNITS, cursor.at)}
        if self._is_ros1 and len(rest) and self._undefined:  # rosserial sends no definitions.
            raise undefined(self._undefined)
        # In XCDR2, four bytes more are the length of a type that is not final.
        if len(rest) >= dialect.widest_alignment and (dialect.is_xcdr2 or any(rest)):
            raise DataError(
                f"it has {len(rest):,} bytes more than its schema describes.", "bad-message"
            )
        return message


class _Cursor:
    def __init__(self, reader: Reader, dialect: _Dialect) -> None:
        self._reader, self._dialect = reader, dialect
        self._numbers = _numbers(dialect)
        self._origin = self.at = 4 if dialect.is_cdr else 0

    def read(self, kind: Type) -> Any:
        if isinstance(kind, Struct):
            self._reader.spend(1 + len(kind.fields))
            if not kind.fields and self._dialect.is_cdr:
                self.at += 1  # IDL has no empty structs, so ROS 2 puts a byte in.
            return {name: self.read(field) for name, field in kind.fields}
        if isinstance(kind, Repeated):
            return self._repeated(kind)
        if number := self._numbers.get(kind):
            return self._reader.number(number, self._advance(number, 1))
        return self._text(kind)

    def _repeated(self, kind: Repeated) -> Any:
        is_primitive = kind.element in self._numbers and not str(kind.element).startswith("enum")
        if is_primitive or not self._dialect.is_xcdr2:
            return self._elements(kind)
        size = self._length()  # The DHEADER of DDS-XTypes 7.4.3.5.
        start, elements = self.at, self._elements(kind)
        if self.at - start != size:
            raise DataError(
                f"XCDR2 gives the list at byte {start:,} a size of {size:,} bytes, but its schema"
                f" {self.at - start:,}.",
                "bad-message",
            )
        return elements

    def _elements(self, kind: Repeated) -> Any:
        count = self._length() if kind.count is None else kind.count
        if isinstance(kind.element, str) and (number := self._numbers.get(kind.element)):
            return self._reader.array(number, self._advance(number, count), count)
        self._reader.spend(count)
        return [self.read(kind.element) for _ in range(count)]

    def _text(self, kind: str) -> str:
        if kind == "wstring":
            return self._wide_text()
        if kind != "string":
            raise DataError(f"its schema uses {kind}, which cannot be decoded.", "bad-schema")
        size = self._length()
        self.at += size
        text = self._reader.text(self.at - size, size)
        return text.removesuffix("\0") if self._dialect.is_cdr else text

    def _wide_text(self) -> str:
        """XCDR2 counts bytes of UTF-16. Plain CDR counts its units, and gives each four bytes."""
        width = 2 if self._dialect.is_xcdr2 else 4
        size = self._length() * (1 if self._dialect.is_xcdr2 else width)
        self.at += size
        codec = f"utf-{8 * width}-{'le' if self._dialect.order == '<' else 'be'}"
        try:
            units = self._reader.raw_text(self.at - size, size).decode(codec, "surrogatepass")
        except UnicodeDecodeError as error:
            raise DataError(f"a wstring is not {codec} ({error.reason}).", "bad-message") from error
        return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace").rstrip("\0")

    def _length(self) -> int:
        number = self._numbers["uint32"]
        return self._reader.structure(number, self._advance(number, 1))

    def _advance(self, number: Number, count: int) -> int:
        """Step over `count` numbers, and return where they start. None need no padding."""
        if count:
            self.at += (self._origin - self.at) % min(number.size, self._dialect.widest_alignment)
        start, self.at = self.at, self.at + count * number.size
        return start


@functools.cache
def _numbers(dialect: _Dialect) -> dict[str, Number]:
    codes = _CODES if dialect.is_cdr else _CODES | {"byte": "b"}
    codes = codes | {"wchar": "H"} if dialect.is_xcdr2 else codes
    return {name: Number(code, dialect.order) for name, code in codes.items()}
