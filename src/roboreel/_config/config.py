"""A whole config, in either form, as embodiments with their processing."""

from __future__ import annotations

import difflib
import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roboreel._config.dataset_types import parse_embodiment
from roboreel._config.interpolation import Document, Overrides, beside, load_config, override_pairs
from roboreel._config.sections import Embodiment, Processing, Shared
from roboreel._config.task_files import MODEL_ONLY, is_task, read_task, tasks_beside
from roboreel._core.errors import UsageError, require_whole, suggest
from roboreel._core.notices import warn, without_warnings
from roboreel._storage.documents import read_config

_TOP = (
    "_target_",
    "embodiment_datasets",
    "processors",
    "processor",
    "processor_overrides",
    "seed",
    "dataset_stats",
)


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
    base: str
    """The file that paths are beside: `path`, or the data file that a task file chose."""


def read_shape_config(path: str, overrides: Overrides = ()) -> Config:
    path = os.path.abspath(os.path.expanduser(path))
    reader = _Reader(path, list(override_pairs(overrides)))
    entries = reader.entries()
    _warn_of_shadowed(entries, reader.overrides, reader.top)
    _warn_of_tasks(path)
    if reader.skipped:
        warn(
            f"{path}: these keys are not about loading data, and are skipped:"
            f" {', '.join(reader.skipped)}."
        )
    stats = reader.top.get("dataset_stats")
    seed = require_whole(f"{path}: seed", reader.top.get("seed", 0), 0)
    stats = None if stats is None else beside(reader.base, str(stats))
    return Config(path, entries, seed, stats, reader.base)


def _warn_of_tasks(path: str) -> None:
    """A data file alone is not what GalaxeaVLA trains on."""
    for task in tasks_beside(path):
        try:
            with without_warnings():
                own, theirs = _Reader(path, []), _Reader(task, [])
                if theirs.base != path:
                    continue
                before, after = _effects(own.entries()), _effects(theirs.entries())
        except UsageError as error:
            warn(f"{task} may change {path}, but cannot be read: {error}")
            continue
        if changed := {key[1] for key in before | after if before.get(key) != after.get(key)}:
            warn(
                f"{path} is read alone. The task file {task} would change its"
                f" {', '.join(sorted(changed))}. Give that file to get what GalaxeaVLA trains on."
            )


def _effects(entries: list[Entry]) -> dict[tuple[str, str], Any]:
    """Each embodiment's settings, without those that change no sample."""
    found: dict[tuple[str, str], Any] = {}
    for entry in entries:
        processing, meta = entry.processing or Processing(), entry.settings.shape_meta
        sizes = processing.camera_size_config or {}
        own = dict(processing) | dict(entry.settings)
        own["camera_size_config"] = [sizes.get(i.slot, i.shape[1:]) for i in meta.images]
        own["shape_meta"] = meta.model_dump(exclude={"images": {"__all__": {"raw_shape"}}})
        found |= {(entry.name, key): value for key, value in own.items()}
    return found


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


def _robot_sections(top: Mapping[str, Any]) -> dict[str, Any]:
    """The embodiments of a config without `embodiment_datasets`."""
    return {
        str(key): value
        for key, value in top.items()
        if isinstance(value, dict) and value.keys() & {"dataset_groups", "embodiment_type"}
        if key not in _TOP and not str(key).startswith(("_", "x-"))
    }


class _Reader:
    def __init__(self, path: str, overrides: list[tuple[str, Any]]) -> None:
        self._path, written = path, read_config(path)
        has_data = "embodiment_datasets" in written or _robot_sections(written)
        self._is_task = is_task(written) and not has_data
        self.top: dict[str, Any]
        self.top, self.base, self.overrides = (
            read_task(path, overrides)
            if self._is_task
            else (Document(path, written, overrides).get(), path, dict(overrides))
        )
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
        found = _robot_sections(self.top)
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
                else load_config(beside(self.base, str(defaults)))
            ) | section
        embodiment = parse_embodiment(
            {**shared, **self._for_loading(section)},
            f"{self._path}: {where}",
            is_task=self._is_task,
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
        for_models = [key for key in section if MODEL_ONLY.fullmatch(str(key))]
        self.skipped |= dict.fromkeys(for_models)
        return {key: value for key, value in section.items() if key not in for_models}

    def _mapping(self, where: str, section: Any) -> dict[str, Any]:
        if not isinstance(section, dict):
            raise UsageError(f"{self._path}: {where} should be a mapping, but is {section!r:.80}.")
        return section
