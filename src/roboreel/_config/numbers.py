"""A processor's work on actions and states: filter, transform, normalise, merge; and back."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from roboreel._config.part_exceptions import check_exceptions
from roboreel._config.sections import Part, Processing, ShapeMeta
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel.transforms import (
    ActionFilter,
    ConcatMerger,
    ImageTransform,
    Merger,
    Normalizer,
    PartlyRelative,
    Parts,
    RelativeJoints,
    RelativePoses,
    Transform,
)
from roboreel.transforms._base import KINDS, Kind
from roboreel.transforms._mergers import Arrangement
from roboreel.transforms._normalization import statistics_for
from roboreel.transforms._registry import build, is_built_in

WidthCheck = Callable[[Mapping[Kind, Mapping[str, int]]], None]
PartStatistics = Mapping[str, Mapping[str, Mapping[str, Any]]]
"""By kind and part, named as in dataset_stats.json: global_mean, stepwise_q01, ..."""


@contextlib.contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from error


class NumberPipeline:
    """Making one runs it on stand-in values, so that every mistake shows when the config loads."""

    def __init__(
        self,
        meta: ShapeMeta,
        processing: Processing,
        steps: int,
        where: str,
        check_widths: WidthCheck | None,
    ) -> None:
        self._processing, self._where, self._steps = processing, where, steps
        self._filter: Transform = self._made(
            processing.action_filter, "action_filter", ActionFilter()
        )
        self._transforms: list[Transform] = [
            self._made(entry, f"action_state_transforms[{number}]", None)
            for number, entry in enumerate(processing.action_state_transforms or [])
        ]
        self._raw: dict[Kind, dict[str, int]] = {
            kind: {part.key: part.raw_shape for part in getattr(meta, kind)} for kind in KINDS
        }
        self._meta, self._names = meta, dict[Kind, dict[str, Array]]()
        transformed, regrouped = self._rehearse()
        self._by_position, self.is_paired_by_name = transformed.action, False
        self.widths = {
            kind: {key: part.shape[-1] for key, part in transformed.of(kind).items()}
            for kind in KINDS
        }
        if check_widths is not None:
            check_widths(self.widths)
        merger = self._made(processing.action_state_merger, "action_state_merger", ConcatMerger())
        with _at(f"{where}.action_state_merger"):
            self.arrangements: dict[Kind, Arrangement] = {
                kind: merger.arrange(kind, self.widths[kind]) for kind in KINDS
            }
        self.is_built_in = all(map(is_built_in, [self._filter, *self._transforms, merger]))
        self._untransformed = _refitted(self.arrangements["action"], regrouped.action)
        check_exceptions(processing, self.widths, merger, where)
        self.modes = {
            kind: {key: self._mode(kind, key) for key in self.widths[kind]} for kind in KINDS
        }
        self.normalizers: dict[Kind, dict[str, Normalizer]] = {}

    @property
    def may_grow(self) -> bool:
        """Whether actions may grow along the chunk, as relative ones do."""
        relative = RelativeJoints | PartlyRelative | RelativePoses
        return any(isinstance(t, relative) or not is_built_in(t) for t in self._transforms)

    @property
    def needs_statistics(self) -> bool:
        return any(statistics_for(mode) for modes in self.modes.values() for mode in modes.values())

    @property
    def version(self) -> object:
        """Changes whenever `transform` may have. None for a user's code, which can unnoticed."""
        steps = [self._filter, *self._transforms, self.arrangements, self._names]
        return repr(steps) if self.is_built_in else None

    def may_clamp(self, statistics: PartStatistics, *, are_own: bool) -> bool:
        """False if no action is clamped, or if the data's own extremes show that none can be."""
        if self._processing.norm_clip is None:
            return False
        prefix = "stepwise_" if self._processing.use_stepwise_action_norm else "global_"
        for key, normalizer in self.normalizers["action"].items():
            own = statistics.get("action", {}).get(key) if are_own else None
            unknown = np.full(self.widths["action"][key], 1e30)
            for end in ("min", "max"):
                if normalizer.clamps(np.atleast_2d(own[prefix + end] if own else unknown)).any():
                    return True
        return False

    def pair_by(self, names: Mapping[str, list[str]]) -> None:
        """Take the names of the recorded columns' values, by which actions find their states."""

        def of(part: Part) -> Array:
            pieces = (names.get(key, [])[at : at + n] or [""] * n for key, at, n in part.slices)
            return np.array([name for piece in pieces for name in piece], object)

        self._names = {kind: {p.key: of(p) for p in getattr(self._meta, kind)} for kind in KINDS}
        by_name = self._rehearse()[0].action if self.is_built_in else self._by_position
        self.is_paired_by_name = not all(
            np.array_equal(part, self._by_position[key], equal_nan=True)
            for key, part in by_name.items()
        )

    def fit(self, statistics: PartStatistics, source: str) -> None:
        processing = self._processing
        for kind in KINDS:
            is_stepwise = kind == "action" and processing.use_stepwise_action_norm
            prefix = "stepwise_" if is_stepwise else "global_"
            clips = (processing.dummy_clip_exception or {}).get(kind) or {}
            self.normalizers[kind] = {}
            for key, mode in self.modes[kind].items():
                with _at(f"{source}, {kind} part {key!r}, {prefix}*"):
                    own = {
                        n.removeprefix(prefix): v
                        for n, v in statistics.get(kind, {}).get(key, {}).items()
                        if n.startswith(prefix)
                    }
                    clip = clips.get(key, processing.dummy_clip_default)
                    normalizer = Normalizer(
                        mode,
                        own,
                        clip=clip,
                        tail_scale=processing.norm_tail_scale,
                        limit=processing.norm_clip,
                    )
                    normalizer(
                        np.zeros((self._steps if is_stepwise else 1, self.widths[kind][key]))
                    )
                self.normalizers[kind][key] = normalizer

    def transform(self, parts: Parts) -> Parts:
        """What statistics are taken of."""
        parts = self._filter(replace(parts, names=self._names))
        for transform in self._transforms:
            parts = transform(parts)
        return parts

    def __call__(self, raw: Parts, leads: Mapping[Kind, tuple[int, ...]]) -> dict[str, Any]:
        """`leads` are the shapes without the last axis; a live observation has only the state's."""
        parts, found = self.transform(raw), {}
        for kind, lead in leads.items():
            name = "action" if kind == "action" else "proprio"
            arrangement = self.arrangements[kind]
            scaled = {
                key: self.normalizers[kind][key](part) for key, part in parts.of(kind).items()
            }
            found[name] = arrangement.merge(scaled, lead, np.float32)
            found[f"{name}_dim_is_pad"] = arrangement.is_pad(lead[:-1])
        if lead_of_actions := leads.get("action"):
            slots, lead = self.arrangements["action"], lead_of_actions
            found["action_op_mask"] = slots.merge(_masks(parts), lead[:-1], bool)
            found["action_parts_meta"] = {
                slot.name: np.full(lead[:-1], slot.width) for slot in slots.slots
            }
            found["gt_action"] = self._untransformed.merge(
                self._regrouped(raw).action, lead, np.float32
            )
        return found

    def restore(
        self, merged: Any, state: Mapping[str, Array], op_mask: Any = None
    ) -> dict[str, Array]:
        """Each inverse gets the state that its transform gave, not a clamped and restored one."""
        states = [Parts(state=state, names=self._names)]
        for transform in self._transforms:
            states.append(transform(states[-1]))
        slots = self.arrangements["action"]
        action = {
            key: self.normalizers["action"][key].inverse(part)
            for key, part in slots.split(merged).items()
        }
        parts = Parts(action, mask={} if op_mask is None else slots.split(op_mask))
        for transform, given in zip(reversed(self._transforms), reversed(states), strict=False):
            parts = transform.inverse(replace(parts, state=given.state, names=given.names))
        turned = [part.key for part in self._meta.action if part.one_minus]
        parts = parts.changed("action", turned, lambda _, values: 1 - values)
        restored = self._filter.inverse(parts).action
        return {key: np.asarray(restored[key], np.float32) for key in self._raw["action"]}

    def _regrouped(self, parts: Parts) -> Parts:
        for transform in self._transforms:
            parts = transform(parts) if getattr(transform, "regroups", False) else parts
        return parts

    def _rehearse(self) -> tuple[Parts, Parts]:
        action, state = (
            {
                key: np.tile(np.cos(np.arange(width, dtype=np.float32) ** 2), (1, steps, 1))
                for key, width in self._raw[kind].items()
            }
            for kind, steps in zip(KINDS, (self._steps, 1), strict=True)
        )
        with _at(f"{self._where}.action_filter"):
            parts = self._filter(Parts(action, state, names=self._names))
        for number, transform in enumerate(self._transforms):
            with _at(f"{self._where}.action_state_transforms[{number}]"):
                parts = transform(parts)
        with _at(f"{self._where}.action_state_transforms"):
            return parts, self._regrouped(Parts(action, state))

    def _made(self, entry: Any, name: str, default: Any) -> Any:
        if entry is None and default is not None:
            return default
        made = build(entry, f"{self._where}.{name}")
        is_merger = isinstance(default, Merger)
        if isinstance(made, ImageTransform) or not hasattr(
            made, "arrange" if is_merger else "inverse"
        ):
            raise UsageError(
                f"{self._where}.{name}: {type(made).__name__} is no"
                f" {'merger' if is_merger else 'transform of parts'}."
            )
        return made

    def _mode(self, kind: Kind, key: str) -> str:
        processing = self._processing
        own = ((processing.norm_exception_mode or {}).get(kind) or {}).get(key)
        setting = f"norm_exception_mode.{kind}.{key}" if own else "norm_default_mode"
        with _at(f"{self._where}.{setting}"):
            statistics_for(mode := own or processing.norm_default_mode or "none")
        return mode


def _masks(parts: Parts) -> dict[str, Array]:
    """A user's transform may change a part's width but not its mask; then all of it is in use."""
    return {
        key: (
            parts.mask[key]
            if key in parts.mask and parts.mask[key].shape[-1] == part.shape[-1]
            else np.ones(1, bool)
        )
        for key, part in parts.action.items()
    }


def _refitted(arrangement: Arrangement, raw: Mapping[str, Array]) -> Arrangement:
    """The same slots for the untransformed parts, widened where one would not fit."""
    slots = []
    for slot in arrangement.slots:
        used = raw[slot.part].shape[-1] if slot.part and slot.part in raw else 0
        slots.append(
            slot._replace(width=max(slot.width, used), part=slot.part if used else None, used=used)
        )
    return arrangement._replace(slots=slots)
