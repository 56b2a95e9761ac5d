"""A processor's statistics: measured on the training split, or read from dataset_stats.json."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._config.embodiment import EmbodimentDataset
from roboreel._config.processor import Processor
from roboreel._core.errors import UsageError, suggest
from roboreel._core.notices import warn, without_warnings
from roboreel._core.progress import Progress
from roboreel._sampling.mixture import Mixture
from roboreel._statistics.api import statistics
from roboreel._storage.cache_home import digest
from roboreel._storage.documents import read_json
from roboreel._storage.durable import replacing, writing
from roboreel._storage.files import File
from roboreel.transforms._base import KINDS
from roboreel.transforms._normalization import QUANTILE_PAIRS

Fitted = dict[str, dict[str, dict[str, Any]]]

_QUANTILES = [q for tail in QUANTILE_PAIRS.values() for q in (tail, round(1 - tail, 5))]
_NAMES = [
    "min",
    "max",
    "mean",
    "std",
    *(name for pair in QUANTILE_PAIRS for name in pair.split("/")),
]


def measure(members: Sequence[EmbodimentDataset], progress: Progress, *, stepwise: bool) -> Fitted:
    """Every training frame counts once, whatever the weights."""
    pooled = Mixture(members)
    keys = [key for key in pooled.numbers(np.arange(0)) if "/" in key]
    actions = [key for key in keys if key.startswith("action/")] if stepwise else []
    overall = statistics(pooled, keys=keys, quantiles=_QUANTILES, progress=progress)
    with without_warnings():  # The same warnings, step by step.
        by_step = statistics(
            pooled, keys=actions, quantiles=_QUANTILES, per_step=True, progress=progress
        )
    fitted: Fitted = {kind: {} for kind in KINDS}
    for key, found in overall.items():
        kind, _, part = key.partition("/")
        own = fitted[kind][part] = {f"global_{name}": found[name].tolist() for name in _NAMES}
        if kind == "state":
            own |= {f"stepwise_{name}": [found[name].tolist()] for name in _NAMES}
        elif key in by_step:  # A step that no episode is long enough for is only ever padding.
            own |= {
                f"stepwise_{n}": (
                    np.where(np.isnan(by_step[key][n]), found[n], by_step[key][n]).tolist()
                )
                for n in _NAMES
            }
    return fitted


def write_dataset_stats(
    path: Path, fitted: Mapping[str, Fitted], processors: Mapping[str, Processor]
) -> None:
    """A file beside it says which transforms it was made for, since its format has no room."""
    made_for = {digest(fitted[name]): _purpose(processor) for name, processor in processors.items()}
    steps = {digest(fitted[name]): each.definition.action_size for name, each in processors.items()}
    note = {"version": 1, "made_for": made_for, "action_size": steps}
    for target, content in ((_companion(path), note), (path, fitted)):
        with writing(target), replacing(target) as staged:
            staged.write_text(json.dumps(content, indent=1))


def read_dataset_stats(path: Path, name: str, processor: Processor) -> Fitted:
    stored = read_json(File.at(str(path)))
    fitted = stored.get(name)
    if not isinstance(fitted, dict) or not all(
        isinstance(parts, dict) and all(isinstance(own, dict) for own in parts.values())
        for parts in fitted.values()
    ):
        raise UsageError(
            f"{path} has no statistics by kind and part for {name!r}. {suggest(name, stored)}"
        )
    _require_made_for(path, digest(fitted), name, processor)
    return fitted


def _require_made_for(path: Path, content: str, name: str, processor: Processor) -> None:
    note = read_json(File.at(str(_companion(path)))) if _companion(path).exists() else {}
    purpose, steps = (
        note[key].get(content) if isinstance(note.get(key), dict) else None
        for key in ("made_for", "action_size")
    )
    definition, remedy = processor.definition, "Write it again, or leave dataset_stats out."
    if purpose is None:
        warn(
            f"{path} does not say which transforms it was made for. It is taken to fit those of"
            f" {name}."
        )
    elif purpose != _purpose(processor):
        raise UsageError(
            f"{path} was made for other parts or transforms than {name} has now. {remedy}"
        )
    elif isinstance(steps, int) and steps < definition.action_size and processor.numbers.may_grow:
        raise UsageError(
            f"{path} was made for chunks of {steps} steps, but {name} has {definition.action_size}."
            f" {remedy}"
        )


def _companion(path: Path) -> Path:
    return path.with_suffix(".roboreel.json")


def _purpose(processor: Processor) -> str:
    definition = processor.definition
    parts = [
        [(p.key, p.slices, p.time_offset) for p in getattr(definition.shape_meta, kind)]
        for kind in KINDS
    ]
    return digest(
        parts, json.dumps(definition.processing.action_state_transforms or [], sort_keys=True)
    )
