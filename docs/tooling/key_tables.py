"""Tables of config keys, from the classes that parse them.

The page gives each key's meaning, in a table below a `<!-- keys: module:Class -->` line. The site
takes the keys, types and defaults from the class. Where the page disagrees, the build fails.
"""

import json
import pkgutil
import re
import types
import typing

from roboreel._source.edits import _KINDS

_TABLE = re.compile(r"<!-- keys: (\S+)(?: beyond (\S+))? -->\n\n\|.*\n\|.*\n((?:\|.*\n)+)")
_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean", dict: "mapping"}


def completed(markdown, warn):
    return _TABLE.sub(lambda table: _table(*table.groups(), warn), markdown + "\n")


def _table(name, base, rows, warn):
    fields = {key: field for key, field in _fields(name).items() if key not in _fields(base)}
    cells = (map(str.strip, row.strip("|").split("|")) for row in rows.splitlines())
    written = {key.strip("`"): (default, meaning) for key, default, meaning in cells}
    for key in sorted(fields.keys() ^ written.keys()):
        warn(f"config-keys.md: only one of {name} and its table has the key {key}.")
    lines = ["| key | type | default | meaning |", "|---|---|---|---|"]
    for key, (default, meaning) in written.items():
        if field := fields.get(key):
            if default != (actual := _default(field)):
                warn(f"config-keys.md: {key} of {name} defaults to {actual!r}, not {default!r}.")
            lines.append(f"| `{key}` | {_type(field.annotation)} | {actual} | {meaning} |")
    return "\n".join([*lines, ""])


def _fields(name):
    if name is None:
        return {}
    if name == "edits":
        return {
            f"{e}.{key}": f for e, kind in _KINDS.items() for key, f in kind.model_fields.items()
        }
    fields = pkgutil.resolve_name(f"roboreel.{name}").model_fields
    return {field.alias or key: field for key, field in fields.items()}


def _default(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, "", [], {}) else _literal(value)


def _literal(value):
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _type(annotation):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _type(arguments[0])
    if origin is typing.Literal:
        return ", ".join(map(_literal, arguments))
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(_type(a) for a in arguments if a is not types.NoneType))
    if origin in (list, tuple):
        return "list"
    return "" if annotation is typing.Any else _NAMES.get(origin or annotation, "mapping")
