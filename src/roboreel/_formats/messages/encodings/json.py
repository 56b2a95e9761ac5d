"""JSON messages. The values are believed; the schema only orders keys and marks base64."""

from __future__ import annotations

import base64
import contextlib
import json
from typing import Any

import numpy as np

from roboreel._core import limits
from roboreel._core.errors import DataError
from roboreel._formats.messages.containers.channel import Schema
from roboreel._formats.messages.encodings.reader import Located, Reader


class JsonDecoder:
    def __init__(self, schema: Schema | None) -> None:
        self.schema: Any = None
        with contextlib.suppress(ValueError, RecursionError):
            self.schema = json.loads(schema.data) if schema else None

    def __call__(self, reader: Reader) -> Any:
        try:
            parsed = json.loads(reader.data)
        except (ValueError, RecursionError) as error:
            raise DataError(f"it is not valid JSON ({error}).", "bad-message") from error
        return shaped(parsed, self.schema, 0)


def shaped(value: Any, schema: Any, depth: int) -> Any:
    limits.enforce("The nesting of a message", depth, limits.NESTING)
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(value, dict):
        known = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
        return {
            k: shaped(value[k], known.get(k), depth + 1) for k in {**known, **value} if k in value
        }
    if isinstance(value, list):
        if value and all(isinstance(item, int | float) for item in value):
            numbers = np.array(value)
            return numbers if numbers.dtype.kind in "biuf" else value
        if value and all(isinstance(item, int | float | Located) for item in value):
            return _as_one(value)
        return [shaped(item, schema.get("items"), depth + 1) for item in value]
    if isinstance(value, str) and schema.get("contentEncoding") == "base64":
        with contextlib.suppress(ValueError):
            return np.frombuffer(base64.b64decode(value, validate=True), np.uint8)
    return value


def _as_one(numbers: list[Any]) -> Located:
    """A template's list of numbers as an array."""
    if not all(isinstance(number, Located) for number in numbers):
        raise DataError("a list has numbers that cannot be located.", "bad-message")
    dtype = np.result_type(*{number.dtype for number in numbers})
    return Located(dtype, numbers[0].offset, len(numbers))
