"""A whole config, in either form, as embodiments with their processing."""

from __future__ import annotations

import difflib
import itertools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roboreel._config.interpolation import Overrides, beside, load_config, override_pairs
from roboreel._config.sections import Embodiment, Processing, Shared
from roboreel._core.errors import UsageError, require_whole, suggest
from roboreel._core.notices import warn

_TOP = (
    "_target_",
    "embodiment_datasets",
    "processors",
    "processor",
    "processor_overrides",
    "seed",
    "dataset_stats",
)
_MODEL_ONLY = re.compile(
    r"(.*tokenizer.*|samples_builder.*|vlm_.*|(.*_)?cot(_.*)?|.*_token_(id|index)|max_text_tokens|num_input_images"
    r"|drop_high_level_prob|num_output_cameras|num_obs_steps|discrete_action|_convert_|_recursive_)"
)
_DATASET_TYPES = ("BaseLerobotDataset", "BaseLerobotDatasetV3")
_SINGLE_ROBOTS = {
    "GalaxeaLerobotDataset": "It pads a chunk where the task changes, which is not done here.",
    "DroidLerobotDataset": (
        "It turns grippers to 1 - x: use BinarizeTransform with max: 0 and min: 1, or a registered"
        " transform."
    ),
    "SO100CanonicalLerobotDatasetV3": "It guesses cameras: name each in lerobot_key.",
}


@dataclass(frozen=True)
class Entry:
    """One embodiment. The `where`s are the file and key path that messages name."""

    name: str
    type: str
    settings: Embodiment
    where: str
    processing: Processing | None
    processing_where: str


@dataclass(frozen=True)
class Config:
    path: str
    entries: list[Entry]
    seed: int
    dataset_stats: str | None


def read_shape_config(path: str, overrides: Overrides = ()) -> Config:
    path = os.path.abspath(os.path.expanduser(path))
    pairs = list(override_pairs(overrides))
    reader = _Reader(path, load_config(path, pairs))
    entries = reader.entries()
    _warn_of_shadowed(entries, dict(pairs), reader.top)
    if reader.skipped:
        warn(
            f"{path}: these keys are not about loading data, and are skipped:"
            f" {', '.join(reader.skipped)}."
        )
    stats = reader.top.get("dataset_stats")
    seed = require_whole(f"{path}: seed", reader.top.get("seed", 0), 0)
    return Config(path, entries, seed, None if stats is None else beside(path, str(stats)))


def _warn_of_shadowed(
    entries: list[Entry], overrides: Mapping[str, Any], top: Mapping[str, Any]
) -> None:
    """An embodiment's own setting wins over the top level's, even one that was just overridden."""
    keys = overrides.keys() & Shared.model_fields.keys()
    asked = Shared.parse({key: top[key] for key in keys}, "")
    for entry, key in itertools.product(entries, sorted(keys)):
        if (own := getattr(entry.settings, key)) != getattr(asked, key):
            warn(
                f"{entry.where} has its own {key}, {own}, which the override of {key} does not"
                " reach. Give its whole dotted key."
            )


class _Reader:
    def __init__(self, path: str, top: dict[str, Any]) -> None:
        self._path, self.top = path, top
        self.skipped: dict[str, None] = {}

    def entries(self) -> list[Entry]:
        sections = self._embodiments()
        shared = {key: value for key, value in self.top.items() if key in Shared.model_fields}
        Shared.parse(shared, f"{self._path}: ")
        known = [*_TOP, *Shared.model_fields]
        for key in map(str, self.top.keys() - {*known, *sections}):
            if difflib.get_close_matches(key, known, cutoff=0.8):
                raise UsageError(
                    f"{self._path}: there is no setting {key!r}. {suggest(key, known)}"
                )
            if not key.startswith(("_", "x-")):
                self.skipped[key] = None
        embodiments = {
            where: self._embodiment(where, section, shared) for where, section in sections.items()
        }
        types = {
            where: e.embodiment_type or where.removeprefix("embodiment_datasets.")
            for where, e in embodiments.items()
        }
        used = {where: e for where, e in embodiments.items() if e.dataset_groups}
        if not used:
            raise UsageError(f"{self._path}: no embodiment has dataset_groups.")
        processing = self._processing({types[where] for where in used}, {*types.values()})
        return [
            Entry(
                where.removeprefix("embodiment_datasets."),
                types[where],
                embodiment,
                f"{self._path}: {where}",
                *processing[types[where]],
            )
            for where, embodiment in used.items()
        ]

    def _embodiments(self) -> dict[str, Any]:
        if "embodiment_datasets" in self.top:
            listed = self._mapping("embodiment_datasets", self.top["embodiment_datasets"])
            return {
                f"embodiment_datasets.{name}": each
                for name, each in listed.items()
                if each is not None
            }
        found = {
            str(k): v
            for k, v in self.top.items()
            if isinstance(v, dict) and v.keys() & {"dataset_groups", "embodiment_type"}
        }
        found = {
            key: value
            for key, value in found.items()
            if key not in _TOP and not key.startswith(("_", "x-"))
        }
        if not found:
            raise UsageError(
                f"{self._path} is no shape_meta config: it has no embodiment_datasets, and no"
                " section with dataset_groups."
            )
        return found

    def _embodiment(self, where: str, section: Any, shared: Mapping[str, Any]) -> Embodiment:
        section = dict(self._mapping(where, section))
        if (defaults := section.pop("config", None)) is not None:
            section = (
                defaults
                if isinstance(defaults, dict)
                else load_config(beside(self._path, str(defaults)))
            ) | section
        name = str(
            section.pop("_target_", None) or section.get("type") or _DATASET_TYPES[0]
        ).rpartition(".")[2]
        if name in _SINGLE_ROBOTS:
            raise UsageError(
                f"{self._path}: {where}.type: {name} is for one robot, and is not offered. Write"
                " g05.data.base_lerobot_datasetV3.BaseLerobotDatasetV3 instead."
                f" {_SINGLE_ROBOTS[name]}"
            )
        if name not in _DATASET_TYPES:
            raise UsageError(
                f"{self._path}: {where}.type: there is no dataset type {name!r}."
                f" {suggest(name, _DATASET_TYPES)}"
            )
        embodiment = Embodiment.parse(
            {**shared, **self._for_loading(section)}, f"{self._path}: {where}"
        )
        if embodiment.action_size is None and embodiment.shape_meta.action:
            raise UsageError(
                f"{self._path}: {where}.action_size is missing. Give the steps of an action chunk."
            )
        return embodiment

    def _processing(
        self, used: set[str], declared: set[str]
    ) -> dict[str, tuple[Processing | None, str]]:
        if self.top.get("processor") is not None and self.top.get("processors") is not None:
            raise UsageError(f"{self._path} has both processor and processors. Keep one.")
        if self.top.get("processors") is None:
            sections = dict.fromkeys(used, ("processor", self.top.get("processor")))
            if self.top.get("processor") is None:
                return dict.fromkeys(used, (None, ""))
        else:
            listed = self._mapping("processors", self.top["processors"])
            if odd := (listed.keys() - declared) | (used - listed.keys()):
                name = min(map(str, odd))
                raise UsageError(
                    f"{self._path}: processors has {list(listed)}, but the embodiment types are"
                    f" {sorted(used)}: {name!r} is in only one."
                )
            sections = {name: (f"processors.{name}", listed[name]) for name in used}
        overrides = self._mapping("processor_overrides", self.top.get("processor_overrides") or {})
        common = {key: value for key, value in overrides.items() if key not in declared}
        found: dict[str, tuple[Processing | None, str]] = {}
        for name, (where, section) in sections.items():
            merged = {
                **self._mapping(where, section),
                **common,
                **self._mapping("processor_overrides", overrides.get(name) or {}),
            }
            merged.pop("_target_", None)
            found[name] = (
                Processing.parse(self._for_loading(merged), f"{self._path}: {where}"),
                f"{self._path}: {where}",
            )
        return found

    def _for_loading(self, section: Mapping[str, Any]) -> dict[str, Any]:
        for_models = [key for key in section if _MODEL_ONLY.fullmatch(str(key))]
        self.skipped |= dict.fromkeys(for_models)
        return {key: value for key, value in section.items() if key not in for_models}

    def _mapping(self, where: str, section: Any) -> dict[str, Any]:
        if not isinstance(section, dict):
            raise UsageError(f"{self._path}: {where} should be a mapping, but is {section!r:.80}.")
        return section
