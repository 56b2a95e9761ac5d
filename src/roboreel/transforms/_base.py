"""What transforms work on, and what they have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np
import pydantic

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError, suggest
from roboreel._core.settings import Settings, explain

Kind = Literal["action", "state"]
KINDS: tuple[Kind, Kind] = ("action", "state")
Seed = tuple[int, ...]
"""What a sample's draws depend on: the dataset's seed, the epoch and the sample's number."""


def generator(seed: Seed, salt: int) -> np.random.Generator:
    """`default_rng([*seed, salt])`, which is made sooner from an array of 32-bit words."""
    words = np.array((*seed, salt), np.uint32) if max(seed) < 1 << 32 else [*seed, salt]
    return np.random.Generator(np.random.PCG64(words))


@dataclass(frozen=True)
class Parts:
    """A robot's named parts, each [..., steps, width]. A live observation has no actions.

    Attributes:
        mask: For each action part, which dimensions are in use: [..., width].
        names: By kind and part, the name of each value or "": [width].
    """

    action: Mapping[str, Array] = field(default_factory=dict)
    state: Mapping[str, Array] = field(default_factory=dict)
    mask: Mapping[str, Array] = field(default_factory=dict)
    names: Mapping[Kind, Mapping[str, Array]] = field(default_factory=dict)

    def of(self, kind: Kind) -> Mapping[str, Array]:
        return self.action if kind == "action" else self.state

    def get(self, kind: Kind, key: str) -> Array:
        if key not in (parts := self.of(kind)):
            raise UsageError(f"there is no {kind} part {key!r}. {suggest(key, parts)}")
        return parts[key]

    def changed(
        self, kind: Kind, keys: Iterable[str], change: Callable[[str, Array], Array]
    ) -> Parts:
        """These parts with `change(key, values)` in place of each of `keys`."""
        if kind == "action" and not self.action:
            return self
        changed = {**self.of(kind), **{key: change(key, self.get(kind, key)) for key in keys}}
        return replace(self, action=changed) if kind == "action" else replace(self, state=changed)


class Configured(Settings):
    """A frozen set of arguments that is checked when it is made."""

    def __init__(self, /, *values: Any, **arguments: Any) -> None:
        names = list(type(self).model_fields)
        if len(values) > len(names) or arguments.keys() & names[: len(values)]:
            raise UsageError(f"{type(self).__name__} takes {names or 'nothing'}, each once.")
        arguments |= dict(zip(names, values, strict=False))
        try:
            super().__init__(**arguments)
        except pydantic.ValidationError as error:
            raise UsageError(type(self).__name__ + explain(error, arguments)) from error


class Transform(Configured):
    """A step from a robot's parts towards a policy's. Subclass it to add your own."""

    regroups: ClassVar[bool] = False
    """Whether it only moves values between parts, so that `gt_action` must follow it too."""

    def __call__(self, parts: Parts) -> Parts:
        raise NotImplementedError

    def inverse(self, parts: Parts) -> Parts:
        """The parts as they were before. A transform that loses information leaves them."""
        return parts
