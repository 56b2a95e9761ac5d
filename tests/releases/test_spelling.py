"""A class may be renamed and may grow, and its stored digest stays."""

import dataclasses
from typing import NamedTuple

import pydantic
import pytest

from roboreel._storage.spelling import spelled


@dataclasses.dataclass
class Grown:
    size: int
    later: list = dataclasses.field(default_factory=list)
    name: str = "a"
    flag: bool = False
    hidden: int = dataclasses.field(default=0, repr=False)


class GrownTuple(NamedTuple):
    size: int
    later: list = []  # noqa: RUF012
    name: str = "a"


class GrownModel(pydantic.BaseModel):
    size: int
    later: list = pydantic.Field(default_factory=list)
    name: str = "a"


@pytest.mark.parametrize("kind", [Grown, GrownTuple, GrownModel])
def test_a_later_field_counts_only_if_it_is_set(kind):
    assert repr(spelled(kind(size=1), "First", "size name")) == "First(size=1, name='a')"
    changed = spelled(kind(size=1, later=[2]), "First", "size name")
    assert repr(changed) == "First(size=1, name='a', later=[2])"


def test_a_hidden_field_never_counts():
    assert repr(spelled(Grown(1, hidden=2), "First", "size")) == "First(size=1)"
