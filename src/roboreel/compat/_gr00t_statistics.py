"""GR00T's two statistics files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

import roboreel
from roboreel.compat._columns import (
    SUMMARY_NAMES,
    Summary,
    check_pairing,
    read_vectors,
    require_horizon,
    summarise,
)
from roboreel.compat._gr00t_poses import require_pose, seen_from, with_quaternion
from roboreel.formats import suggest


def stats(source: roboreel.Source) -> dict[str, Summary]:
    """The contents of meta/stats.json: six statistics for each feature that holds floats.

    Args:
        source: From `roboreel.open`, or any view of one.
    """
    keys = [key for key, f in source.features.items() if "float" in f.dtype and all(f.shape)]
    return {
        key: {name: found[name].tolist() for name in SUMMARY_NAMES}
        for key, found in roboreel.statistics(source, keys=keys).items()
    }


def relative_stats(
    source: roboreel.Source,
    delta_indices: Iterable[int],
    parts: Mapping[str, str] | None = None,
    *,
    poses: Collection[str] = (),
    state_index: int = 0,
) -> dict[str, Summary]:
    """The contents of meta/relative_stats.json: of chunk minus state, by step, for whole chunks.

    Args:
        source: From `roboreel.open`, or any view of one.
        delta_indices: The steps of a chunk, such as `range(16)`.
        parts: For each action part, the state part to subtract. By default every action part
            that has a state part of its name and width.
        poses: The action parts that are end-effector poses: a position with a rotation vector or
            a 6D rotation. They are taken in the frame of the state's pose.
        state_index: The step of the state, which is the last of its own `delta_indices`.
    """
    known = roboreel.named_parts(source)
    states = _namesakes(known) if parts is None else parts
    states = {name: name for name in poses} | dict(states)
    return measure_relative(source, known, states, poses, list(delta_indices), state_index)


def measure_relative(
    source: roboreel.Source,
    known: Mapping[str, roboreel.Part],
    states: Mapping[str, str],
    poses: Collection[str],
    offsets: Sequence[int],
    state_index: int,
) -> dict[str, Summary]:
    require_horizon(len(offsets))
    pairs = {
        name: (find_part(known, f"action.{name}"), find_part(known, f"state.{state}"))
        for name, state in states.items()
    }
    if not pairs:
        return {}
    columns, left = read_vectors(source, (part.key for pair in pairs.values() for part in pair))
    first, last = min(state_index, *offsets), max(state_index, *offsets)
    starts = np.flatnonzero(left >= last - first) - first
    if not len(starts):
        raise roboreel.UsageError(f"No episode has the {last - first + 1} steps of a whole chunk.")
    found = {}
    for name, pair in pairs.items():
        actions, bases = (columns[part.key][:, part.start : part.end] for part in pair)
        if (width := actions.shape[1]) != bases.shape[1]:
            raise roboreel.UsageError(
                f"action.{name} has {width} values, but its state {bases.shape[1]}."
            )
        check_pairing(source, *pair, [True] * width)
        bases = bases[starts + state_index]
        if name in poses:
            require_pose(name, width)
            actions, bases = with_quaternion(actions), with_quaternion(bases)
            steps = [summarise(seen_from(actions[starts + n], bases, width)) for n in offsets]
        else:
            steps = [summarise(actions[starts + n] - bases) for n in offsets]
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
