"""Which value of a state an action's value is relative to."""

from __future__ import annotations

from collections.abc import Collection

from roboreel._core.errors import UsageError


def state_places(
    action: list[str] | int, state: list[str] | int, wanted: Collection[int], remedy: str
) -> dict[int, int]:
    """For each `wanted` place of the action, that in the state. Each is names, or else a width.

    Equal names pair up. Position decides only where no name speaks against it.
    """
    actions, states = ([""] * each if isinstance(each, int) else each for each in (action, state))
    named = {place: states.index(n) for place, n in enumerate(actions) if n and n in states}
    is_in_order = all(ours == theirs for ours, theirs in named.items())
    for place in sorted(set(wanted) - named.keys()):
        if not is_in_order or len(actions) != len(states):
            if not named and place < len(states) < len(actions):
                continue  # The state ends early, as it does without a gripper.
            raise UsageError(
                f"value {actions[place] or place!r} of the action has no partner in the state. The"
                f" action has {action} values, and the state {state}. {remedy}"
            )
    return {place: named.get(place, place) for place in wanted}
