"""Transforms that change values one by one, or move them between parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError, suggest
from roboreel.transforms._base import KINDS, Kind, Parts, Transform
from roboreel.transforms._normalization import TAIL_SCALE, Tail

_Values = float | list[float]
"""One number for a whole part, or one for each of its dimensions."""


def _fitted(values: _Values, key: str, part: Array) -> Array:
    if np.size(values) not in (1, part.shape[-1]):
        raise UsageError(
            f"part {key!r} has {part.shape[-1]} values, but {np.size(values)} are given for it."
        )
    return np.asarray(values, np.result_type(part, np.float32))


def _kinds(given: Any) -> Any:
    if given == "both":
        return list(KINDS)
    return [given] if isinstance(given, str) else given


class Binarize(Transform):
    """`max` above the threshold and `min` elsewhere. It is not undone.

    Each of `thresholds`, `max` and `min` is one number, a list with one for each key, or a mapping
    by key.

    Args:
        keys: The parts to change.
        thresholds: The highest value that becomes `min`.
        max: What a value above the threshold becomes.
        min: What any other becomes. NaN stays NaN.
        fields: Where to change these parts: "action", "state" or "both".
    """

    keys: list[str]
    thresholds: _Values | dict[str, _Values] = 0.5
    max: _Values | dict[str, _Values] = 1.0
    min: _Values | dict[str, _Values] = 0.0
    fields: Annotated[list[Kind], BeforeValidator(_kinds)] = Field(default=list(KINDS))

    def __call__(self, parts: Parts) -> Parts:
        known = [key for kind in self.fields for key in parts.of(kind)]
        if parts.action and (strays := set(self.keys) - set(known)):
            key = min(strays)
            raise UsageError(
                f"there is no {' or '.join(self.fields)} part {key!r}. {suggest(key, known)}"
            )
        for kind in self.fields:
            parts = parts.changed(
                kind, [key for key in self.keys if key in parts.of(kind)], self._binarized
            )
        return parts

    def _binarized(self, key: str, part: Array) -> Array:
        threshold, high, low = (
            _fitted(self._setting(name, key), key, part) for name in ("thresholds", "max", "min")
        )
        return np.where(np.isnan(part), part, np.where(part > threshold, high, low))

    def _setting(self, name: str, key: str) -> Any:
        given = getattr(self, name)
        if isinstance(given, dict):
            if stray := given.keys() - self.keys:
                raise UsageError(f"{name} names {stray.pop()!r}, which is not among keys.")
            return given.get(key, type(self).model_fields[name].default)
        return (
            given[self.keys.index(key)]
            if isinstance(given, list) and len(given) == len(self.keys)
            else given
        )


class WrapAngles(Transform):
    """States into -π..π. It is not undone.

    Args:
        keys: The state parts, in radians.
    """

    keys: list[str]

    def __call__(self, parts: Parts) -> Parts:
        return parts.changed(
            "state", self.keys, lambda _, part: np.arctan2(np.sin(part), np.cos(part))
        )


class ArcSinh(Transform):
    """Actions as asinh(x / (1.5 bound)).

    Args:
        bounds: For each action part to change, one bound above 0, or one for each dimension.
    """

    bounds: dict[str, Annotated[float, Field(gt=0)] | list[Annotated[float, Field(gt=0)]]]

    def __call__(self, parts: Parts) -> Parts:
        return parts.changed(
            "action", self.bounds, lambda key, part: np.arcsinh(part / self._scale(key, part))
        )

    def inverse(self, parts: Parts) -> Parts:
        return parts.changed(
            "action", self.bounds, lambda key, part: np.sinh(part) * self._scale(key, part)
        )

    def _scale(self, key: str, part: Array) -> Array:
        return 1.5 * _fitted(self.bounds[key], key, part)


class LinearTail(Transform):
    """Actions as they are between q01 and q99, and compressed by a logarithm beyond.

    Args:
        mean: For each action part to change, its mean: one number, or one for each dimension.
        q01: For the same parts, the 1% quantile.
        q99: For the same parts, the 99% quantile.
        tail_scale: Where the logarithm starts to bend, as a fraction of the quantile's distance
            from the mean.
    """

    mean: dict[str, _Values]
    q01: dict[str, _Values]
    q99: dict[str, _Values]
    tail_scale: Annotated[float, Field(gt=0)] = TAIL_SCALE

    def __call__(self, parts: Parts) -> Parts:
        return parts.changed("action", self.mean, lambda key, part: self._tail(key, part)(part))

    def inverse(self, parts: Parts) -> Parts:
        return parts.changed(
            "action", self.mean, lambda key, part: self._tail(key, part).inverse(part)
        )

    def _tail(self, key: str, part: Array) -> Tail:
        if not self.mean.keys() == self.q01.keys() == self.q99.keys():
            raise UsageError("mean, q01 and q99 must name the same parts.")
        mean, low, high = (
            _fitted(given[key], key, part) for given in (self.mean, self.q01, self.q99)
        )
        return Tail(mean, low, high, self.tail_scale)


_Group = Mapping[str, Array]


def _in_each_group(parts: Parts, key: str, change: Callable[[_Group], _Group]) -> Parts:
    """Change the actions, states, masks and names, as far as they have `key`."""
    if parts.action and key not in parts.state:
        parts.get("action", key)
    groups = {"action": parts.action, "state": parts.state, "mask": parts.mask}
    names = {kind: change(own) if key in own else own for kind, own in parts.names.items()}
    changed = {name: change(group) for name, group in groups.items() if key in group}
    return replace(parts, names=names, **changed)


class Concatenate(Transform):
    """Several parts as one, in the place of the first.

    Args:
        input_keys: The parts to join, in order.
        input_sizes: The width of each, by which the inverse divides them again.
        output_key: The name of the joined part.
    """

    regroups: ClassVar[bool] = True
    input_keys: Annotated[list[str], Field(min_length=1)]
    input_sizes: list[int]
    output_key: str

    def __call__(self, parts: Parts) -> Parts:
        return _in_each_group(parts, self.input_keys[0], self._joined)

    def inverse(self, parts: Parts) -> Parts:
        return _in_each_group(parts, self.output_key, self._split)

    def _joined(self, group: _Group) -> _Group:
        sizes = [group[key].shape[-1] if key in group else "absent" for key in self.input_keys]
        if sizes != self.input_sizes:
            raise UsageError(
                f"input_sizes is {self.input_sizes}, but parts {self.input_keys} have {sizes}."
            )
        if self.output_key in group.keys() - self.input_keys:
            raise UsageError(f"there is a part {self.output_key!r} already.")
        whole = np.concatenate([group[key] for key in self.input_keys], axis=-1)
        kept = (item for item in group.items() if item[0] not in self.input_keys[1:])
        return dict(
            (self.output_key, whole) if key == self.input_keys[0] else (key, part)
            for key, part in kept
        )

    def _split(self, group: _Group) -> _Group:
        pieces = np.split(group[self.output_key], np.cumsum(self.input_sizes)[:-1], axis=-1)
        others = {key: part for key, part in group.items() if key != self.output_key}
        return others | dict(zip(self.input_keys, pieces, strict=True))


class SwapHalves(Transform):
    """A part that is [base, trunk] as [trunk, base].

    Args:
        key: The part.
        trunk_dim: The number of values that are recorded last, and come out first.
        base_dim: The number of values that are recorded first.
    """

    regroups: ClassVar[bool] = True
    key: str
    trunk_dim: int = 4
    base_dim: int = 3

    def __call__(self, parts: Parts) -> Parts:
        return _in_each_group(parts, self.key, lambda group: self._rolled(group, -self.base_dim))

    def inverse(self, parts: Parts) -> Parts:
        return _in_each_group(parts, self.key, lambda group: self._rolled(group, self.base_dim))

    def _rolled(self, group: _Group, shift: int) -> _Group:
        if (width := group[self.key].shape[-1]) != self.trunk_dim + self.base_dim:
            raise UsageError(
                f"part {self.key!r} has {width} values, not {self.base_dim} + {self.trunk_dim}."
            )
        return {**group, self.key: np.roll(group[self.key], shift, axis=-1)}
