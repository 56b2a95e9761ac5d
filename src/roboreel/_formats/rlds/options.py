"""The options of an RLDS dataset."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import NonNegativeInt, PositiveFloat

from roboreel._formats.arrays.adjustments import Adjustments
from roboreel._formats.arrays.keys import key_of
from roboreel._formats.rlds.schema import Field
from roboreel.formats import UsageError, suggest


class RldsOptions(Adjustments):
    """
    Attributes:
        split: Its name, or a slice such as "train[:90%]".
        states, actions: Fields to join as float32 into `observation.state` and `action`.
        images: The only cameras to keep: a list of fields, or a dict of them by a new name.
        task: The field that holds the language.
        skip_first, skip_last: Steps to leave out at the ends of each episode.
    """

    fps: PositiveFloat | None = None
    split: str = "train"
    states: list[str] = []  # noqa: RUF012
    actions: list[str] = []  # noqa: RUF012
    images: list[str] | dict[str, str] | None = None
    task: str | None = None
    skip_first: NonNegativeInt = 0
    skip_last: NonNegativeInt = 0


def named(option: str, name: str, fields: Sequence[Field]) -> Field:
    """A field by its path, with or without "steps/", or by its key."""
    for field in fields:
        if name.strip("/") in (field.path, field.name, key_of(field.name)):
            return field
    nearest = suggest(name, [field.name for field in fields])
    raise UsageError(f"{option}: there is no {name!r} that can be used here. {nearest}")
