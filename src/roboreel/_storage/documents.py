"""JSON and YAML files, read with errors that name the file and line."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

from roboreel._core import limits
from roboreel._core.arguments import require_path
from roboreel._core.errors import DataError, UsageError
from roboreel._storage.files import File, PathLike


def read_json(file: File) -> dict[str, Any]:
    """A JSON object, or a `DataError` that says where it is wrong.

    Args:
        file: UTF-8 text whose top level is an object.
    """
    return _parse_object(file.text(), file.path)


def read_json_lines(file: File) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object, after the name of its place. Blank lines are skipped."""
    lines = file.text().replace("\r\n", "\n").replace("\r", "\n").split("\n") if file.size else []
    for number, line in enumerate(lines, 1):
        if line.strip():
            place = f"{file.path}, line {number}"
            yield place, _parse_object(line, place)


def read_yaml(file: File) -> Any:
    from roboreel._storage.yaml import parse_yaml

    limits.enforce(f"The size of {file.path}", file.size, limits.YAML_BYTES)
    return parse_yaml(file.text(), file.path)


def read_config(path: PathLike, *, any_value: bool = False) -> Any:
    """A user's own YAML file. Unlike a fault in a dataset, one in here is a wrong call."""
    try:
        config = read_yaml(File.at(require_path("A config", path)))
    except DataError as error:
        raise UsageError(error.problem) from error
    if not any_value and not isinstance(config, dict):
        raise UsageError(
            f"{os.fspath(path)} should hold a mapping of settings, but holds {config!r:.80}."
        )
    return config


def to_number(value: Any, what: str) -> float:
    """30, 30.0 and "30" alike."""
    try:
        if not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise DataError(f"{what} should be a number, but is {value!r:.80}.", "bad-metadata")


def to_whole(value: Any, what: str) -> int:
    number = to_number(value, what)
    if not number.is_integer() or not 0 <= number < 2**53:
        raise DataError(f"{what} should be a whole number, but is {value!r:.80}.", "bad-metadata")
    return int(number)


def _parse_object(text: str, place: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{place} is not valid JSON: {error}.", "bad-metadata") from error
    if not isinstance(parsed, dict):
        raise DataError(
            f"{place} should hold a JSON object, but holds {parsed!r:.80}.", "bad-metadata"
        )
    return parsed
