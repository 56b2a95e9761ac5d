"""Config sections, checked by pydantic, with errors that give the key path and the remedy."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import pydantic

from roboreel._core.errors import UsageError, suggest

S = TypeVar("S", bound="Settings")


class Settings(pydantic.BaseModel):
    """A frozen pydantic model that refuses unknown keys, and suggests the nearest."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, Mapping) else ():
            if key not in known:
                raise ValueError(f"there is no setting {key!r}. {suggest(str(key), known)}")
        return given

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _refuse_flag_as_number(cls, given: Any, about: pydantic.ValidationInfo) -> Any:
        """`fps: yes` would pass as 1. False may stand for a default of 0."""
        if isinstance(given, bool):
            field = cls.model_fields[str(about.field_name)]
            kinds = set(re.findall(r"\w+", str(field.annotation)))
            is_number = kinds & {"int", "float"} and not kinds & {"bool", "Any"}
            if is_number and (given or field.default != 0):
                raise ValueError(f"expected a number, found {given}.")
        return given

    @classmethod
    def parse(cls: type[S], given: Any, where: str) -> S:
        """These settings, or a `UsageError` with the key's path and the remedy.

        Args:
            given: A mapping, as it was read from YAML or JSON.
            where: Its file and key path, to start the message with.
        """
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            raise UsageError(
                where + explain(error, given).lstrip(".: " * where.endswith(" "))
            ) from error


def explain(error: pydantic.ValidationError, given: Any) -> str:
    """The key path and the first problem, to follow the name of `given`."""
    first = error.errors(include_url=False)[0]
    if first["type"] == "value_error":
        problem = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        problem = "it is missing. Add it."
    else:
        expected = (
            "a mapping of settings"
            if first["type"] == "model_type"
            else first["msg"].removeprefix("Input should be ")
        )
        problem = f"expected {expected}, found {first['input']!r:.80}."
    return f"{_key_path(given, first['loc'])}: {problem}"


def _key_path(given: Any, steps: Sequence[str | int]) -> str:
    """The steps that exist in the config, with the name of a list's entry where it has one."""
    path, name = "", ""
    for place, step in enumerate(steps, 1):
        if isinstance(step, int) and isinstance(given, list | tuple) and step < len(given):
            path, given = f"{path}[{step}]", given[step]
            name = (
                f" (part {given['key']!r})"
                if isinstance(given, Mapping) and given.get("key")
                else ""
            )
        elif isinstance(given, Mapping) and (
            step in given or (place == len(steps) and str(step).isidentifier())
        ):
            path, given = f"{path}.{step}", given.get(step)
    return path + name
