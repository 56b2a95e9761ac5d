"""A whole config, read and checked, with warnings of what may not be meant."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roboreel._config.entries import ConfigReader, Entry
from roboreel._config.interpolation import Overrides, beside, override_pairs
from roboreel._config.sections import Processing, Shared
from roboreel._config.task_files import tasks_beside
from roboreel._core.arguments import require_whole
from roboreel._core.errors import UsageError
from roboreel._core.notices import warn, without_warnings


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
    reader = ConfigReader(path, list(override_pairs(overrides)))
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
                own, theirs = ConfigReader(path, []), ConfigReader(task, [])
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
