"""Protobuf messages, from the descriptors in the file."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import Schema
from roboreel._formats.messages.encodings.reader import Reader

DTYPES = {
    FieldDescriptor.CPPTYPE_INT32: "int32",
    FieldDescriptor.CPPTYPE_INT64: "int64",
    FieldDescriptor.CPPTYPE_UINT32: "uint32",
    FieldDescriptor.CPPTYPE_UINT64: "uint64",
    FieldDescriptor.CPPTYPE_DOUBLE: "float64",
    FieldDescriptor.CPPTYPE_FLOAT: "float32",
    FieldDescriptor.CPPTYPE_BOOL: "bool",
    FieldDescriptor.CPPTYPE_ENUM: "int32",
}
_WELL_KNOWN = {
    f"google/protobuf/{name}.proto": f"google.protobuf.{name}_pb2"
    for name in ("any", "descriptor", "duration", "empty", "struct", "timestamp", "wrappers")
}


class ProtobufDecoder:
    """A field that was left at its default has that default, nested messages included."""

    def __init__(self, schema: Schema) -> None:
        try:
            files = {
                file.name: file
                for file in descriptor_pb2.FileDescriptorSet.FromString(schema.data).file
            }
            pool, added = descriptor_pool.DescriptorPool(), set[str]()
            for name in files:
                _add(pool, name, files, added, 0)
            self._class = message_factory.GetMessageClass(
                pool.FindMessageTypeByName(schema.name.lstrip("."))
            )
        except (DecodeError, TypeError, KeyError, ValueError) as error:
            raise DataError(
                f"its descriptors do not define {schema.name} ({error}).", "bad-schema"
            ) from error
        self.descriptor = self._class.DESCRIPTOR

    def __call__(self, reader: Reader) -> Any:
        try:
            return _to_dict(self._class.FromString(reader.data), reader, ())
        except (DecodeError, UnicodeDecodeError) as error:
            raise DataError(f"it does not fit its schema ({error}).", "bad-message") from error


def _add(pool: Any, name: str, files: dict[str, Any], added: set[str], depth: int) -> None:
    """Add a file after those that it imports, whatever their order in the schema."""
    if name in added:
        return
    limits.enforce("The nesting of imports", depth, limits.NESTING)
    added.add(name)
    if name not in files and name in _WELL_KNOWN:
        pool.AddSerializedFile(importlib.import_module(_WELL_KNOWN[name]).DESCRIPTOR.serialized_pb)
        return
    for dependency in files[name].dependency:
        _add(pool, dependency, files, added, depth + 1)
    pool.Add(files[name])


def _to_dict(message: Any, reader: Reader, above: tuple[Any, ...]) -> dict[str, Any]:
    descriptor = message.DESCRIPTOR
    limits.enforce("The nesting of a message", len(above), limits.NESTING)
    reader.spend(1 + len(descriptor.fields) // 4)
    above = (*above, descriptor)
    return {
        f.name: _field(message, f, reader, above)
        for f in descriptor.fields
        if not may_be_absent(f, above) or message.HasField(f.name)
    }


def may_be_absent(field: Any, above: tuple[Any, ...]) -> bool:
    """The unchosen members of a oneof have no default, nor has the end of a recursive type."""
    is_choice = field.containing_oneof is not None and len(field.containing_oneof.fields) > 1
    is_recursive = field.message_type in above and field.has_presence
    return bool(is_choice or is_recursive)


def is_repeated(field: Any) -> bool:
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)


def is_map(field: Any) -> bool:
    return field.message_type is not None and bool(field.message_type.GetOptions().map_entry)


def _field(message: Any, field: Any, reader: Reader, above: tuple[Any, ...]) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, bytes):
            return np.frombuffer(value, np.uint8)
        return _to_dict(value, reader, above) if hasattr(value, "DESCRIPTOR") else value

    value = getattr(message, field.name)
    if not is_repeated(field):
        return convert(value)
    if is_map(field):
        return {str(key): convert(value[key]) for key in sorted(value)}
    if field.cpp_type in DTYPES:
        return np.array(value, DTYPES[field.cpp_type])
    return list(map(convert, value))
