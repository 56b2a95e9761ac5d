"""GR00T's two statistics files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

import roboreel
from roboreel.compat._columns import (
    SUMMARY_NAMES,
    Summary,
    read_vectors,
    require_horizon,
    summarise,
)
from roboreel.formats import suggest


def stats(source: roboreel.Source) -> dict[str, Summary]:
    """The contents of meta/stats.json: six statistics for each feature that holds floats."""
    keys = [key for key, f in source.features.items() if "float" in f.dtype and all(f.shape)]
    return {
        key: {name: found[name].tolist() for name in SUMMARY_NAMES}
        for key, found in roboreel.statistics(source, keys=keys).items()
    }


def relative_stats(
    source: roboreel.Source,
    delta_indices: Iterable[int],
    parts: Mapping[str, str] | None = None,
) -> dict[str, Summary]:
    """The contents of meta/relative_stats.json: of chunk minus state, by step, for whole chunks.

    Args:
        source: From `roboreel.open`, or any view of one.
        delta_indices: The steps of a chunk, such as `range(16)`.
        parts: For each action part, the state part to subtract. By default every action part
            that has a state part of its name and width.
    """
    known, offsets = roboreel.named_parts(source), np.array(list(delta_indices))
    require_horizon(len(offsets))
    pairs = {
        name: (find_part(known, f"action.{name}"), find_part(known, f"state.{state}"))
        for name, state in (_namesakes(known) if parts is None else parts).items()
    }
    if not pairs:
        return {}
    columns, left = read_vectors(source, (part.key for pair in pairs.values() for part in pair))
    starts = np.flatnonzero(left >= (reach := offsets.max() - offsets[0]))
    if not len(starts):
        raise roboreel.UsageError(f"No episode has the {reach + 1} steps of a whole chunk.")
    found = {}
    for name, pair in pairs.items():
        actions, states = (columns[part.key][:, part.start : part.end] for part in pair)
        if actions.shape != states.shape:
            raise roboreel.UsageError(
                f"action.{name} has {actions.shape[1]} values, but its state {states.shape[1]}."
            )
        steps = [summarise(actions[starts + n] - states[starts]) for n in offsets - offsets[0]]
        found[name] = {each: [step[each] for step in steps] for each in SUMMARY_NAMES}
    return found


def find_part(parts: Mapping[str, roboreel.Part], name: str) -> roboreel.Part:
    if name not in parts:
        raise roboreel.UsageError(f"The source has no part {name!r}. {suggest(name, parts)}")
    return parts[name]


def _namesakes(parts: Mapping[str, roboreel.Part]) -> dict[str, str]:
    widths = {name: (part.end or 0) - (part.start or 0) for name, part in parts.items()}
    names = [name.removeprefix("action.") for name in parts if name.startswith("action.")]
    return {n: n for n in names if widths.get(f"state.{n}") == widths[f"action.{n}"]}
