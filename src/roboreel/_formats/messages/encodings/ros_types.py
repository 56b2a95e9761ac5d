"""ROS message definitions, parsed by rosbags, as plain trees."""

from __future__ import annotations

import keyword
import re
from dataclasses import dataclass
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import (
    Stores,
    TypesysError,
    get_types_from_idl,
    get_types_from_msg,
    get_typestore,
)

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import Schema

_PLACEHOLDER = "structure_needs_at_least_one_member"


@dataclass(frozen=True, eq=False)
class Struct:
    fields: list[tuple[str, Type]]


@dataclass(frozen=True, eq=False)
class Repeated:
    element: Type
    count: int | None
    """None where the message says how many."""


Type = str | Struct | Repeated
"""A string names a primitive."""


def parse_ros_schema(schema: Schema) -> Struct:
    text = schema.data.decode(errors="replace").replace("\r\n", "\n")
    is_ros1 = schema.encoding == "ros1msg"
    name = schema.name.replace("::", "/").strip("/")
    try:
        if schema.encoding in ("ros2idl", "omgidl"):
            text = re.sub(r"^\s*#.*$", "", text, flags=re.MULTILINE)
            parts = re.split(r"^=+\nIDL: .*$", text, flags=re.MULTILINE)
            definitions = {
                k: v for part in parts if part.strip() for k, v in get_types_from_idl(part).items()
            }
        else:
            name = name if "/" in name else f"unknown/{name}"
            text = _declarations(text)
            text = _service_event(text, name) if name.endswith("_Event") else text
            definitions = get_types_from_msg(text, name) if text.strip() else {}
    except (TypesysError, ValueError, KeyError, AssertionError, RecursionError) as error:
        raise DataError(
            f"its definition of {schema.name} cannot be parsed"
            f" ({' '.join(str(error).split())[:200]}).",
            "bad-schema",
        ) from error
    resolver = _Resolver({_short(key): fields for key, (_, fields) in definitions.items()}, is_ros1)
    if not text.strip() and resolver.standard(_short(name)) is None:
        return Struct([])
    return resolver.struct(name, 0)


def _declarations(text: str) -> str:
    """Types and names alone. Comments, constants and defaults are where parsers disagree."""
    lines = []
    for line in text.splitlines():
        line = line.partition("#")[0].strip()
        if line.startswith("==="):
            lines.append("=" * 80)
        elif line and not re.match(r"\S+\s+\w+\s*=", line):
            lines.append(" ".join(line.split()[:2]))
    return "".join(f"{line}\n" for line in lines)


def _service_event(text: str, name: str) -> str:
    """rosbag2 gives a service's events the definition of the service, not their own."""
    own, separator, others = text.partition("=" * 80)
    if len(halves := re.split(r"^---\s*$", own, flags=re.MULTILINE)) != 2:
        return text
    service = _short(name).removesuffix("_Event")
    sections = [
        (
            f"service_msgs/ServiceEventInfo info\n{service}_Request[] request\n{service}_Response[]"
            " response"
        ),
        (
            "MSG: service_msgs/ServiceEventInfo\nuint8 event_type\nbuiltin_interfaces/Time stamp\n"
            "char[16] client_gid\nint64 sequence_number"
        ),
        f"MSG: {service}_Request\n{halves[0]}",
        f"MSG: {service}_Response\n{halves[1]}",
    ]
    return f"\n{'=' * 80}\n".join(sections) + f"\n{separator}{others}"


def _short(name: str) -> str:
    """Writers disagree on the /msg/ or /srv/ in the middle."""
    parts = name.split("/")
    return f"{parts[0]}/{parts[-1]}"


class _Resolver:
    def __init__(self, definitions: dict[str, Any], is_ros1: bool) -> None:
        self._definitions, self._is_ros1 = definitions, is_ros1
        self._structs: dict[str, Struct] = {}

    def struct(self, name: str, depth: int) -> Struct:
        limits.enforce(f"The nesting of {name}", depth, limits.NESTING)
        key = _short(name)
        if key not in self._structs:
            fields = self._definitions[key] if key in self._definitions else self.standard(key)
            if fields is None:
                raise DataError(f"its schema uses {name}, but does not define it.", "bad-schema")
            named = [
                (_unescaped(field), self._type(kind, depth))
                for field, kind in fields
                if field != _PLACEHOLDER
            ]
            self._structs[key] = Struct(named)
        return self._structs[key]

    def standard(self, key: str) -> Any:
        """The fields of a type that ROS itself defines, and that writers therefore leave out."""
        if key in ("builtin_interfaces/Time", "builtin_interfaces/Duration"):
            is_signed = key.endswith("Duration")
            seconds = "uint32" if self._is_ros1 and not is_signed else "int32"
            rest = "int32" if self._is_ros1 and is_signed else "uint32"
            return [("sec", (Nodetype.BASE, (seconds, 0))), ("nanosec", (Nodetype.BASE, (rest, 0)))]
        store = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_HUMBLE)
        return store.fielddefs.get(key.replace("/", "/msg/"), (None, None))[1]

    def _type(self, description: Any, depth: int) -> Type:
        node, detail = description
        if node == Nodetype.BASE:
            return str(detail[0])
        if node == Nodetype.NAME:
            return self.struct(detail, depth + 1)
        return Repeated(
            self._type(detail[0], depth + 1), detail[1] if node == Nodetype.ARRAY else None
        )


def _unescaped(name: str) -> str:
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name
