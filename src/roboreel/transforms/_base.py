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
        action: By part, a chunk of actions.
        state: By part, the observed states. The last step is the present.
        mask: For each action part, which dimensions are in use: [..., width].
        names: By kind and part, the name of each value or "": [width].
    """

    action: Mapping[str, Array] = field(default_factory=dict)
    state: Mapping[str, Array] = field(default_factory=dict)
    mask: Mapping[str, Array] = field(default_factory=dict)
    names: Mapping[Kind, Mapping[str, Array]] = field(default_factory=dict)

    def of(self, kind: Kind) -> Mapping[str, Array]:
        """The actions or the states, by part.

        Args:
            kind: "action" or "state".
        """
        return self.action if kind == "action" else self.state

    def get(self, kind: Kind, key: str) -> Array:
        """One part's values, or a `UsageError` that offers the nearest names.

        Args:
            kind: "action" or "state".
            key: The part's name.
        """
        if key not in (parts := self.of(kind)):
            raise UsageError(f"there is no {kind} part {key!r}. {suggest(key, parts)}")
        return parts[key]

    def changed(
        self, kind: Kind, keys: Iterable[str], change: Callable[[str, Array], Array]
    ) -> Parts:
        """A copy in which some parts have new values. Without actions, no action is changed.

        Args:
            kind: "action" or "state".
            keys: The parts to change.
            change: Takes a part's name and values, and gives its new values.
        """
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
    """A step from a robot's parts towards a policy's, for a config's `action_state_transforms`.

    To add your own, subclass it: declare its arguments as fields, and write `__call__`, which takes
    `Parts` and gives new ones.
    """

    regroups: ClassVar[bool] = False
    """Whether it only moves values between parts, so that `gt_action` must follow it too."""

    def __call__(self, parts: Parts) -> Parts:
        raise NotImplementedError

    def inverse(self, parts: Parts) -> Parts:
        """The parts as they were before. A transform that loses information leaves them.

        Args:
            parts: What this transform gave, or a policy's prediction of that.
        """
        return parts
