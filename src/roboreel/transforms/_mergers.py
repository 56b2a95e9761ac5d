"""Laying a robot's parts out in the slots of a policy's vector. Padding is zeros on the right."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel.transforms._base import Configured, Kind

Widths = Mapping[str, int]
_Width = Annotated[int, Field(ge=0, le=1 << 20)]
_Listed = dict[str, _Width] | None


class Slot(NamedTuple):
    name: str
    width: int
    part: str | None = None
    used: int = 0
    """The width of the part in it."""

    def taken_from(self, slots: Mapping[str, Any]) -> Array:
        if self.name not in slots or (values := np.asarray(slots[self.name])).shape[-1:] < (
            self.used,
        ):
            found = {name: list(np.shape(each)) for name, each in slots.items()}
            raise UsageError(f"Expected {self.used} values for {self.name!r}, found {found}.")
        return values[..., : self.used]


class Arrangement(NamedTuple):
    slots: list[Slot]
    tail: int = 0
    """Padding after the last slot."""
    is_merged: bool = True
    """Whether the slots make one array, or stay a dict."""

    @property
    def width(self) -> int:
        return sum(slot.width for slot in self.slots) + self.tail

    def merge(
        self, parts: Mapping[str, Array], lead: tuple[int, ...], dtype: Any, fill: Any = 0
    ) -> Any:
        """`lead` is the shape of a part without its last axis."""
        whole, start, pieces = np.full((*lead, self.width), fill, dtype), 0, {}
        for name, width, part, used in self.slots:
            pieces[name], start = whole[..., start : start + width], start + width
            if part is not None:
                pieces[name][..., :used] = parts[part]
        return whole if self.is_merged else pieces

    def is_pad(self, lead: tuple[int, ...]) -> Any:
        return self.merge(
            {slot.part: np.zeros(slot.used, bool) for slot in self.slots if slot.part},
            lead,
            bool,
            True,
        )

    def split(self, merged: Any) -> dict[str, Array]:
        """The inverse of `merge`. Further padding on the right is skipped."""
        if not isinstance(merged, Mapping):
            whole = np.asarray(merged)
            if whole.ndim == 0 or whole.shape[-1] < self.width:
                raise UsageError(
                    f"Expected {self.width} values in the last axis, found shape"
                    f" {list(whole.shape)}."
                )
            starts = np.cumsum([0, *(slot.width for slot in self.slots)])
            merged = {
                slot.name: whole[..., start:]
                for slot, start in zip(self.slots, starts, strict=False)
            }
        return {slot.part: slot.taken_from(merged) for slot in self.slots if slot.part}


class Merger(Configured):
    """Lays a robot's parts out in a policy's vector. Subclass it to add your own."""

    def arrange(self, kind: Kind, widths: Widths) -> Arrangement:
        """The slots for a robot's parts. A part that has none is an error.

        Args:
            kind: "action" or "state".
            widths: The number of values in each part, in the config's order.
        """
        raise NotImplementedError


def _own_slots(widths: Widths) -> list[Slot]:
    return [Slot(key, width, key, width) for key, width in widths.items()]


class KeepParts(Merger):
    """The parts stay a dict, as they are."""

    def arrange(self, kind: Kind, widths: Widths) -> Arrangement:
        return Arrangement(_own_slots(widths), is_merged=False)


class ConcatMerger(Merger):
    """The parts in order, and then padding up to a target.

    Args:
        action_target_dim: The width of the padded actions. By default there is no padding.
        state_target_dim: The same for the state.
    """

    action_target_dim: _Width | None = None
    state_target_dim: _Width | None = None

    def arrange(self, kind: Kind, widths: Widths) -> Arrangement:
        setting = f"{kind}_target_dim"
        return _end_to_end(kind, widths, getattr(self, setting), setting)


def _end_to_end(kind: Kind, widths: Widths, target: int | None, setting: str) -> Arrangement:
    total = sum(widths.values())
    if target is not None and total > target:
        raise UsageError(
            f"the {kind} parts {dict(widths)} have {total} values, but {setting} is {target}."
            " Raise it."
        )
    return Arrangement(_own_slots(widths), 0 if target is None else target - total)


class PaddingMerger(Merger):
    """One slot for each listed part, in the order listed. An absent part is all padding.

    Args:
        max_action_shape_meta: The width of each action part's slot. One number is the whole width:
            the parts in order, and then padding. By default each part has a slot of its own width.
        max_state_shape_meta: The same for the state.
        merge: Whether the slots make one array. If not, they stay a dict.
    """

    max_action_shape_meta: _Listed | _Width = None
    max_state_shape_meta: _Listed | _Width = None
    merge: bool = False

    def arrange(self, kind: Kind, widths: Widths) -> Arrangement:
        setting = f"max_{kind}_shape_meta"
        if isinstance(listed := getattr(self, setting), int):
            return _end_to_end(kind, widths, listed, setting)._replace(is_merged=self.merge)
        return Arrangement(
            _filled(kind, widths, widths if listed is None else listed, {}, setting),
            is_merged=self.merge,
        )


class GroupedMerger(PaddingMerger):
    """Also slots that take whichever one of several parts a robot has. It always concatenates.

    Args:
        max_action_shape_meta: The width of each action part's slot, as `PaddingMerger` takes it.
        max_state_shape_meta: The same for the state.
        merge: It has no effect.
        merge_spec: For each shared slot, the parts that may fill it. These slots come first, each
            as wide as its widest part.
        parts_meta: Stands in for either `max_*_shape_meta` that is not given.
    """

    merge_spec: dict[str, list[str]] | None = None
    parts_meta: _Listed = None

    def arrange(self, kind: Kind, widths: Widths) -> Arrangement:
        setting = f"max_{kind}_shape_meta"
        listed = getattr(self, setting) or self.parts_meta or widths
        if isinstance(listed, int):
            if self.merge_spec:
                raise UsageError(f"with merge_spec, {setting} must give the width of each part.")
            return _end_to_end(kind, widths, listed, setting)
        return Arrangement(_filled(kind, widths, listed, self.merge_spec or {}, setting))


def _filled(
    kind: Kind, widths: Widths, listed: Widths, groups: Mapping[str, list[str]], setting: str
) -> list[Slot]:
    if homeless := widths.keys() - listed.keys():
        key = min(homeless)
        raise UsageError(
            f"{kind} part {key!r} has no slot. Add it to {setting}, which has {list(listed)}."
        )
    grouped = {key for keys in groups.values() for key in keys}
    slots = []
    for name, keys in [*groups.items(), *((key, [key]) for key in listed if key not in grouped)]:
        width = max((listed.get(key, 0) for key in keys), default=0)
        present = [key for key in keys if key in widths]
        if len(present) > 1:
            raise UsageError(
                f"{kind} parts {present} all belong in slot {name!r}, which takes one. Keep one in"
                " shape_meta."
            )
        if present and widths[present[0]] > width:
            raise UsageError(
                f"{kind} part {present[0]!r} has {widths[present[0]]} values, but its slot in"
                f" {setting} has {width}. Widen it."
            )
        slots.append(
            Slot(name, width, present[0], widths[present[0]]) if present else Slot(name, width)
        )
    return slots
