"""Our classes as the text that stored digests were first made of.

Such a digest must stay the same from release to release, so it may not follow a class's `repr`.
The names that callers give here are a stored format, and never change.
"""

from __future__ import annotations

import dataclasses
from typing import Any


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def spelled(value: Any, name: str, first_fields: str, **replaced: object) -> object:
    """What `digest` reads as `name(field=..., ...)`. Spell inner classes through `replaced`."""
    fields = stored_fields(value, first_fields) | replaced
    return _Text(f"{name}({', '.join(f'{key}={each!r}' for key, each in fields.items())})")


def stored_fields(value: Any, first_fields: str) -> dict[str, Any]:
    """The fields that it had at first, then those added since that differ from their default."""
    first = {name: getattr(value, name) for name in first_fields.split()}
    return first | {
        name: getattr(value, name)
        for name, default in _defaults(value).items()
        if name not in first and getattr(value, name) != default
    }


def _defaults(value: Any) -> dict[str, Any]:
    """Of a dataclass, less the fields that its `repr` hides; a named tuple; or `Settings`."""
    if dataclasses.is_dataclass(value):
        return {
            field.name: field.default_factory()
            if callable(field.default_factory)
            else field.default
            for field in dataclasses.fields(value)
            if field.repr
        }
    if isinstance(value, tuple):
        kind: Any = type(value)
        return dict.fromkeys(kind._fields, dataclasses.MISSING) | dict(kind._field_defaults)
    fields = type(value).model_fields
    return {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
