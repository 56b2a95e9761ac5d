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
from roboreel._formats.messages.encodings.ros_interfaces import (
    SEPARATOR,
    as_messages,
    derived_definition,
)

_PLACEHOLDER = "structure_needs_at_least_one_member"
_ENUM = re.compile(r"(?:@bit_bound\s*\(\s*(\d{1,2})\s*\)[^;{]*?)?\benum\s+(\w+)\s*\{")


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
    name, is_ros1 = schema.name.replace("::", "/").strip("/"), schema.encoding == "ros1msg"
    is_idl = schema.encoding.endswith("idl")
    name = name if is_idl or "/" in name else f"unknown/{name}"
    try:
        text = re.sub(r"^\s*#.*$", "", text, flags=re.MULTILINE) if is_idl else _declarations(text)
        if not text.strip() and schema.encoding and _standard(_short(name), is_ros1) is None:
            return Struct([])
        definitions = _from_idl(text) if is_idl else _from_msg(text, name)
        return _Resolver(definitions, _enums(text) if is_idl else {}, is_ros1).struct(name, 0)
    except (TypesysError, ValueError, KeyError, AssertionError, RecursionError) as error:
        raise DataError(
            f"its definition of {schema.name} cannot be parsed"
            f" ({' '.join(str(error).split())[:200]}).",
            "bad-schema",
        ) from error


def is_standard(name: str) -> bool:
    return _standard(_short(name), is_ros1=False) is not None


def undefined(name: str) -> DataError:
    return DataError(
        f"it uses {name}, but the file does not define it. Put that package's .msg files in the"
        " dataset's folder, or name their folder with definitions: in the mapping.",
        "bad-schema",
    )


def _from_idl(text: str) -> dict[str, Any]:
    parts = [part for part in re.split(r"^=+\nIDL: .*$", text, flags=re.MULTILINE) if part.strip()]
    return {_short(k): v for part in parts for k, (_, v) in get_types_from_idl(part).items()}


def _from_msg(text: str, name: str) -> dict[str, Any]:
    found = get_types_from_msg(*as_messages(text, _short(name))) if text.strip() else {}
    return {_short(key): fields for key, (_, fields) in found.items()}


def _enums(idl: str) -> dict[str, str]:
    """The primitive of each, by its unqualified name."""
    return {
        name: "enum32" if int(bits or 32) > 16 else "enum16" if int(bits) > 8 else "enum8"
        for bits, name in _ENUM.findall(idl)
    }


def _declarations(text: str) -> str:
    """Types and names alone. Comments, constants and defaults are where parsers disagree."""
    lines = []
    for line in text.splitlines():
        line = line.partition("#")[0].strip()
        if line.startswith("==="):
            lines.append(SEPARATOR)
        elif line and not re.match(r"\S+\s+\w+\s*=", line):
            lines.append(" ".join(re.sub(r"(?<=wstring)<=\d+", "", line).split()[:2]))
    return "".join(f"{line}\n" for line in lines)


def _short(name: str) -> str:
    """Writers disagree on the /msg/ or /srv/ in the middle."""
    parts = name.split("/")
    return f"{parts[0]}/{parts[-1]}"


def _standard(key: str, is_ros1: bool) -> Any:
    """The fields of a type that ROS itself defines, and that writers therefore leave out."""
    if key in ("builtin_interfaces/Time", "builtin_interfaces/Duration"):
        is_signed = key.endswith("Duration")
        seconds = "uint32" if is_ros1 and not is_signed else "int32"
        rest = "int32" if is_ros1 and is_signed else "uint32"
        return [("sec", (Nodetype.BASE, (seconds, 0))), ("nanosec", (Nodetype.BASE, (rest, 0)))]
    # Humble is the last release whose SQLite bags define nothing.
    for store in [Stores.ROS1_NOETIC] if is_ros1 else [Stores.ROS2_HUMBLE, Stores.LATEST]:
        if found := get_typestore(store).fielddefs.get(key.replace("/", "/msg/")):
            return found[1]
    return None


class _Resolver:
    def __init__(self, definitions: dict[str, Any], enums: dict[str, str], is_ros1: bool) -> None:
        self._definitions, self._is_ros1 = definitions, is_ros1
        self._primitives = enums | {"wstring": "wstring"}
        """Those that rosbags takes for the names of other messages."""
        self._structs: dict[str, Struct] = {}

    def struct(self, name: str, depth: int) -> Struct:
        limits.enforce(f"The nesting of {name}", depth, limits.NESTING)
        if (key := _short(name)) not in self._structs:
            named = [
                (_unescaped(field), self._type(kind, depth))
                for field, kind in self._fields(key)
                if field != _PLACEHOLDER
            ]
            self._structs[key] = Struct(named)
        return self._structs[key]

    def _fields(self, key: str) -> Any:
        if key in self._definitions:
            return self._definitions[key]
        if (fields := _standard(key, self._is_ros1)) is not None:
            return fields
        if (text := derived_definition(key)) is not None:
            return _from_msg(text, key)[key]
        raise undefined(key)

    def _type(self, description: Any, depth: int) -> Type:
        node, detail = description
        if node == Nodetype.BASE:
            return str(detail[0])
        if node != Nodetype.NAME:
            count = detail[1] if node == Nodetype.ARRAY else None
            return Repeated(self._type(detail[0], depth + 1), count)
        primitive = self._primitives.get(detail.rpartition("/")[2])
        if primitive and _short(detail) not in self._definitions:
            return primitive
        return self.struct(detail, depth + 1)


def _unescaped(name: str) -> str:
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name
