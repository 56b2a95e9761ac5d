"""A config file, in any of its forms, as embodiments with their processing."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roboreel._config.dataset_types import parse_embodiment
from roboreel._config.interpolation import Document, beside, load_config
from roboreel._config.sections import Embodiment, Processing, Shared
from roboreel._config.task_files import MODEL_ONLY, is_task, read_task
from roboreel._core.errors import UsageError, suggest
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


def _robot_sections(top: Mapping[str, Any]) -> dict[str, Any]:
    """The embodiments of a config without `embodiment_datasets`."""
    return {
        str(key): value
        for key, value in top.items()
        if isinstance(value, dict) and value.keys() & {"dataset_groups", "embodiment_type"}
        if key not in _TOP and not str(key).startswith(("_", "x-"))
    }


class ConfigReader:
    """`top` is the resolved data config, and `skipped` its keys that are only for a model."""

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
