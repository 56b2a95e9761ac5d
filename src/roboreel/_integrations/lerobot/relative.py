"""What `use_relative_actions` makes of a source, for each of LeRobot's policies."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from roboreel._core.errors import UsageError
from roboreel._core.feature import Feature, flat_names
from roboreel._core.notices import warn
from roboreel._formats.messages.mapping import ACTION, STATE
from roboreel._integrations.lerobot.layout import order_by_name
from roboreel._source.source import Source
from roboreel._tools.relative_actions import RelativeActions, can_subtract
from roboreel._tools.stored_relative import stored_relative

_MEASURES_ITS_OWN = {"groot"}
"""These read every sample for the relative statistics, and take the stored ones as absolute."""
_TAKES_NEWEST_STATE = {"g05", "groot"}
"""Of a history of states, the others subtract the first."""


def relative_actions(
    policy: Any, source: Source, renamed: dict[str, str], *, is_mcap: bool
) -> RelativeActions | None:
    """What the action's statistics must describe, if that is not the action as it is stored."""
    if not getattr(policy, "use_relative_actions", False):
        if stored := next(filter(None, stored_relative(source).values()), None):
            warn(
                f"{stored}, but policy.use_relative_actions is not set. Training uses absolute"
                " actions and their statistics."
            )
        return None
    keys = {renamed.get(key, key): key for key in source.features}
    action, state = keys[ACTION], keys.get(STATE, STATE)
    if STATE not in keys or not can_subtract(source, action, state):
        shapes = {
            key: source.features[key].shape for key in (action, state) if key in keys.values()
        }
        raise UsageError(
            f"policy.use_relative_actions subtracts {STATE} from {ACTION}, so it needs a state"
            f" at least as wide as the action. {source.name} has {shapes}."
        )
    names = flat_names(source.features[action].names)
    mask = _mask(
        names or flat_names(getattr(policy, "action_feature_names", None)),
        getattr(policy, "relative_exclude_joints", None) or (),
        source.features[action].shape[0],
    )
    state_names = flat_names(source.features[state].names)
    if len(names) == len(mask) and len(state_names) == source.features[state].shape[0]:
        _require_same_joints(names, state_names, mask, source.name, is_mcap=is_mcap)
    if policy.type in _MEASURES_ITS_OWN:
        return None
    return RelativeActions(
        mask,
        tuple(policy.action_delta_indices or [0]),
        _anchor(policy),
        action,
        state,
        tuple(getattr(policy, "joint_signs", None) or [1.0]),
        tuple(getattr(policy, "joint_offsets", None) or [0.0]),
    )


def mixed_relative_actions(
    policy: Any, sources: Sequence[Source], features: Mapping[str, Feature], renamed: dict[str, str]
) -> RelativeActions | None:
    """LeRobot has one mask for all datasets, which it makes from the names in `features`."""
    if getattr(policy, "use_relative_actions", False) and policy.type in _MEASURES_ITS_OWN:
        raise UsageError(
            f"The {policy.type} policy measures relative actions on one dataset, so it cannot"
            " take them from roboreel.datasets. Convert them into one first."
        )
    found = [relative_actions(policy, source, renamed, is_mcap=False) for source in sources]
    if (first := found[0]) is None:
        return None
    action = features[first.action]
    masks = [each.mask for each in found if each]
    mask = next(own for own in masks if len(own) == action.shape[0])
    for source, own in zip(sources, masks, strict=True):
        order = order_by_name(first.action, source, sources)
        if (order is None) != (order_by_name(first.state, source, sources) is None):
            raise UsageError(
                f"{source.name} has its joints in another order than an earlier dataset, but only"
                " its action or its state can be matched by name. Reorder both with with_feature."
            )
        if odd := [
            at for at, place in enumerate(order or range(len(own))) if own[place] != mask[at]
        ]:
            warn(
                f"policy.relative_exclude_joints goes by the widest action's names, {action.names}."
                f" So dimension {odd[0]} of {source.name} is"
                f" {'relative' if mask[odd[0]] else 'absolute'}, though its own name says"
                " otherwise. A shape_meta config gives each part the same columns in all robots."
            )
    return dataclasses.replace(first, mask=mask)


def _mask(names: list[str], excluded: Sequence[str], width: int) -> tuple[bool, ...]:
    """A dimension stays absolute if its name holds an excluded word, in either case."""
    words = [str(word).lower() for word in excluded if word]
    padded = [name.lower() for name in names[:width]] + [""] * (width - len(names))
    unused = [word for word in words if not any(word in name for name in padded)]
    if unused and (unused != ["gripper"] or not names):  # The default, on a robot without one.
        warn(
            f"policy.relative_exclude_joints has {unused}, which keeps no joint absolute: the"
            f" action's names are {names or 'not given'}."
        )
    return tuple(not any(word in name for word in words) for name in padded)


def _anchor(policy: Any) -> int:
    history = getattr(policy, "state_observation_delta_indices", None)
    history = history or policy.observation_delta_indices or [0]
    anchor = int(history[-1 if policy.type in _TAKES_NEWEST_STATE else 0])
    if anchor:
        warn(
            f"With a history of states, LeRobot's {policy.type} makes actions relative to the state"
            f" of {-anchor} frames before, not to the present one. The statistics follow it."
        )
    return anchor


def _require_same_joints(
    actions: list[str], states: list[str], mask: Sequence[bool], dataset: str, *, is_mcap: bool
) -> None:
    """LeRobot subtracts by position, here and on the robot, so the two orders must agree."""
    ours, theirs = _joints(actions, states), _joints(states, actions)
    places = [place for place, is_relative in enumerate(mask) if is_relative]
    odd = [place for place in places if not ours[place] or ours[place] != theirs[place]]
    if not odd:
        return
    moved = [place for place in odd if actions[place] in states and actions[place] != states[place]]
    if not moved and all(ours[place] and ours[place] in theirs for place in odd):
        moved = odd
    place = (moved or odd)[0]
    problem = (
        f"{dataset}: policy.use_relative_actions subtracts by position, so it takes the state's"
        f" {states[place]!r} from the action's {actions[place]!r}."
    )
    if not moved:
        warn(f"{problem} If they are not one joint, add it to policy.relative_exclude_joints.")
        return
    remedy = (
        "Give mcap.states and mcap.actions the same order, with names:."
        if is_mcap
        else "Write the state with the action's joints first, in the same order."
    )
    raise UsageError(f"{problem} The action has {actions}, and the state {states}. {remedy}")


def _joints(names: list[str], others: list[str]) -> list[tuple[str, ...]]:
    """Each name's numbers, and the words that `others` use too: no "leader" or "follower"."""
    shared = {word for name in others for word in _words(name)}
    return [tuple(w for w in _words(name) if w in shared or w.isdigit()) for name in names]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.lower())
