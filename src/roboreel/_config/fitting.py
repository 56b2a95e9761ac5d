"""A processor's statistics: measured on the training split, or read from dataset_stats.json."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._config.auditing import data_digest
from roboreel._config.embodiment import EmbodimentDataset
from roboreel._config.pipeline import EmbodimentPipeline
from roboreel._core.errors import UsageError, suggest
from roboreel._core.notices import warn, without_warnings
from roboreel._core.progress import Progress
from roboreel._sampling.batches import Request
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
    keys = [key for key in pooled.numbers(Request.of(np.arange(0))) if "/" in key]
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
    path: Path,
    fitted: Mapping[str, Fitted],
    pipelines: Mapping[str, EmbodimentPipeline],
    members: Mapping[str, Sequence[EmbodimentDataset]],
) -> None:
    """A file beside it says which transforms and data it is for, since its format has no room."""
    made_for = {digest(fitted[name]): _purpose(pipeline) for name, pipeline in pipelines.items()}
    steps = {digest(fitted[name]): each.definition.action_size for name, each in pipelines.items()}
    data = {digest(fitted[name]): data_digest(members[name]) for name in pipelines}
    note = {"version": 1, "made_for": made_for, "action_size": steps, "data": data}
    for target, content in ((_companion(path), note), (path, fitted)):
        with writing(target), replacing(target) as staged:
            staged.write_text(json.dumps(content, indent=1))


def read_dataset_stats(
    path: Path, name: str, pipeline: EmbodimentPipeline, members: Sequence[EmbodimentDataset]
) -> Fitted:
    stored = read_json(File.at(str(path)))
    fitted = stored.get(name)
    if not isinstance(fitted, dict) or not all(
        isinstance(parts, dict) and all(isinstance(own, dict) for own in parts.values())
        for parts in fitted.values()
    ):
        raise UsageError(
            f"{path} has no statistics by kind and part for {name!r}. {suggest(name, stored)}"
        )
    note = read_json(File.at(str(_companion(path)))) if _companion(path).exists() else {}
    purpose, steps, data = (
        note[key].get(digest(fitted)) if isinstance(note.get(key), dict) else None
        for key in ("made_for", "action_size", "data")
    )
    _require_made_for(path, purpose, steps, name, pipeline)
    if data is not None and data != data_digest(members):
        warn(
            f"{path} was measured on other data than {name} trains on. That is right for keeping"
            ' the statistics of pre-training; otherwise run "roboreel stats --write" again.'
        )
    return fitted


def _require_made_for(
    path: Path, purpose: Any, steps: Any, name: str, pipeline: EmbodimentPipeline
) -> None:
    definition, remedy = pipeline.definition, "Write it again, or leave dataset_stats out."
    if purpose is None:
        warn(
            f"{path} does not say which transforms it was made for. It is taken to fit those of"
            f" {name}."
        )
    elif purpose != _purpose(pipeline):
        raise UsageError(
            f"{path} was made for other parts or transforms than {name} has now. {remedy}"
        )
    elif isinstance(steps, int) and steps < definition.action_size and pipeline.numbers.may_grow:
        raise UsageError(
            f"{path} was made for chunks of {steps} steps, but {name} has {definition.action_size}."
            f" {remedy}"
        )


def _companion(path: Path) -> Path:
    return path.with_suffix(".roboreel.json")


def _purpose(pipeline: EmbodimentPipeline) -> str:
    definition = pipeline.definition
    parts = [
        [(p.key, p.slices, p.time_offset) for p in getattr(definition.shape_meta, kind)]
        for kind in KINDS
    ]
    transforms = json.dumps(definition.processing.action_state_transforms or [], sort_keys=True)
    turned = [
        f"1 - {kind} {part.key}"
        for kind in KINDS
        for part in getattr(definition.shape_meta, kind)
        if part.one_minus
    ]
    return digest(parts, transforms, *["by name"] * pipeline.numbers.is_paired_by_name, *turned)
