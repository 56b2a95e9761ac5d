"""The decoder for a channel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.blocks import ZSTD_MAGIC, unpack_message
from roboreel._formats.messages.containers.channel import Schema
from roboreel._formats.messages.containers.ragged import Ragged
from roboreel._formats.messages.encodings.reader import Located, Reader

_SCHEMA_ENCODINGS = {
    "cdr": ("ros2msg", "ros2idl", "omgidl"),
    "ros1": ("ros1msg",),
    "protobuf": ("protobuf",),
    "flatbuffer": ("flatbuffer",),
}


class Template(Protocol):
    """The first of some messages, as a pattern for the others. An odd one raises `DataError`."""

    message: Any
    """Decoded, with each number that may differ in the others as `Located`."""

    def read(self, leaves: Sequence[Located], dtype: np.dtype[Any]) -> tuple[Array, list[Array]]:
        """Which messages fit, and of those each leaf, which the caller will cast to `dtype`."""


@dataclass(frozen=True, eq=False)
class Decoder:
    """Messages become dicts in schema order, with numeric arrays and bytes as NumPy arrays."""

    read: Callable[[Reader], Any]
    template: Callable[[Ragged], Template] | None = None
    """For an encoding whose numbers vary in length. Without one, `read` works with a `Tracer`."""
    may_be_packed: bool = False

    def unpack(self, data: bytes) -> bytes:
        """Undo rosbag2's compression of single messages. No CDR message starts as zstd does."""
        return unpack_message(data) if self.may_be_packed and data[:4] == ZSTD_MAGIC else data

    def decode(self, data: bytes) -> Any:
        return self.read(Reader(self.unpack(data)))


@functools.lru_cache(maxsize=256)
def decoder_for(encoding: str, schema: Schema | None) -> Decoder:
    """Each encoding's library is imported when it is first met."""
    if encoding == "json":
        from roboreel._formats.messages.encodings.json import JsonDecoder
        from roboreel._formats.messages.encodings.json_template import JsonTemplate

        json = JsonDecoder(schema)
        return Decoder(json, functools.partial(JsonTemplate, json.schema))
    if encoding not in _SCHEMA_ENCODINGS:
        known = ", ".join([*_SCHEMA_ENCODINGS, "json"])
        raise DataError(
            f"its encoding is {encoding!r}, which is none of {known}.", "unknown-encoding"
        )
    if encoding == "cdr" and schema and schema.encoding in ("", "unknown") and not schema.data:
        schema = schema._replace(encoding="")  # rosbag2 knew only the type's name.
    elif schema is None or schema.encoding not in _SCHEMA_ENCODINGS[encoding]:
        found = "none" if schema is None else f"one in {schema.encoding!r}"
        raise DataError(
            f"{encoding} needs a schema in {_SCHEMA_ENCODINGS[encoding][0]}, but it has {found}.",
            "bad-schema",
        )
    if encoding == "protobuf":
        from roboreel._formats.messages.encodings.protobuf import ProtobufDecoder
        from roboreel._formats.messages.encodings.protobuf_template import ProtobufTemplate

        protobuf = ProtobufDecoder(schema)
        return Decoder(protobuf, functools.partial(ProtobufTemplate, protobuf.descriptor))
    if encoding == "flatbuffer":
        from roboreel._formats.messages.encodings.flatbuffer import FlatBufferDecoder

        return Decoder(FlatBufferDecoder(schema))
    from roboreel._formats.messages.encodings.ros import RosDecoder

    is_ros1 = encoding == "ros1"
    return Decoder(RosDecoder(schema, is_ros1=is_ros1), may_be_packed=not is_ros1)
