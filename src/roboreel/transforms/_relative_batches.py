"""A batch's actions relative to its states, for `Dataset(transform=)`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import UsageError, located, suggest
from roboreel._core.feature import Feature, value_names
from roboreel.transforms._batches import (
    ACTION,
    STATE,
    Batch,
    BatchTransform,
    value_of,
)
from roboreel.transforms._names import state_places


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise UsageError("expected the names or numbers of values, but found a mask of booleans.")
    return value


class _Pairing(NamedTuple):
    places: tuple[int | None, ...]
    """For each value of the action, that of the state to subtract."""
    state_shape: tuple[int, ...]
    step: int | None
    """The place of the sample's own step in the state's window."""
    is_scalar: bool


class RelativeActions(BatchTransform):
    """Each action of a chunk minus the state at the sample's own step.

    Values are paired by name where the dataset names them, and else by position. It learns the
    names from the dataset whose `transform` lists it, so list it there rather than calling it in a
    function.

    Args:
        exclude: The values that stay absolute, such as a gripper, by name or by number.
        action: The key of the actions.
        state: The key of the state.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> keys, windows = ["observation.state", "action"], {"action": range(16)}
        >>> relative = T.RelativeActions(exclude=["gripper"])
        >>> dataset = roboreel.Dataset(source, keys, windows, transform=relative)
        >>> print(dataset[0]["action"][15].round(2))
        [ 0.47 -0.56  0.99]
    """

    uses_cameras: ClassVar[bool] = False
    exclude: list[Annotated[int | str, BeforeValidator(_no_flag)]] = Field(default=[])
    action: str = ACTION
    state: str = STATE
    _pairings: set[_Pairing] = PrivateAttr(default_factory=set)

    def bind(self, features: Mapping[str, Feature], windows: Mapping[str, Ints]) -> BatchTransform:
        for key in (self.action, self.state):
            if key not in features or not features[key].is_numeric or features[key].shape[1:]:
                raise UsageError(
                    f"RelativeActions needs {key} as a vector. In a Mixture whose datasets differ"
                    " in its names, width or window, give each dataset the transform."
                    f" {suggest(key, features.keys() - {key})}"
                )
        offsets = list(windows.get(self.state, ()))
        if offsets and 0 not in offsets:
            raise UsageError(f"RelativeActions needs the offset 0 in the window of {self.state}.")
        action, state = features[self.action], features[self.state]
        places = self._places(
            value_names(action) or action.shape[0], value_names(state) or state.shape[0]
        )
        step = offsets.index(0) if offsets else None
        pairing = _Pairing(places, state.value_shape, step, not action.value_shape)
        self._pairings.add(pairing)  # So that the user's own object can undo it too.
        bound = self.model_copy()
        bound._pairings = {pairing}
        return bound

    def __call__(self, batch: Batch) -> Batch:
        return self._changed(batch, np.subtract) if self.action in batch else batch

    def inverse(self, batch: Batch) -> Batch:
        return self._changed(batch, np.add)

    def _changed(self, batch: Batch, change: Callable[..., Array]) -> Batch:
        action, state = value_of(batch, self.action), value_of(batch, self.state)
        places, shape, step, is_scalar = self._pairing(action, state)
        values, state = (
            action[..., None] if is_scalar else action,
            state if shape else state[..., None],
        )
        if values.shape[-1] != len(places) or state.shape[-1:] != (shape or (1,)):
            raise UsageError(
                f"RelativeActions expects {len(places)} values of {self.action} and"
                f" {(*shape, 1)[0]} of {self.state}, but found the shapes {list(action.shape)} and"
                f" {list(state.shape)}."
            )
        state = state if step is None else state[..., step, :]
        base = state[..., [place or 0 for place in places]]
        base[..., [place is None for place in places]] = 0
        base = base if base.ndim >= values.ndim else base[..., None, :]
        changed = change(values, base, dtype=np.result_type(values, np.float32))
        return {**batch, self.action: changed.reshape(action.shape)}

    def _pairing(self, action: Array, state: Array) -> _Pairing:
        if len(self._pairings) > 1:
            raise UsageError(
                "This RelativeActions serves datasets that pair their values differently. Use"
                " Processor.from_dataset(dataset), or one for each dataset."
            )
        return next(iter(self._pairings), None) or _Pairing(
            self._places(action.shape[-1], state.shape[-1]),
            state.shape[-1:],
            -1 if state.ndim == 3 else None,
            is_scalar=False,
        )

    def _places(self, action: list[str] | int, state: list[str] | int) -> tuple[int | None, ...]:
        names = action if isinstance(action, list) else [None] * action
        wanted = set(range(len(names)))
        for each in self.exclude:
            if each in names:
                wanted.discard(names.index(each))  # type: ignore[arg-type]
            elif isinstance(each, int) and -len(names) <= each < len(names):
                wanted.discard(each % len(names))
            else:
                known = suggest(str(each), action) if isinstance(action, list) else "Use a number."
                raise UsageError(
                    f"exclude has {each!r}, which is none of the {len(names)} values of"
                    f" {self.action}. {known}"
                )
        with located(f"RelativeActions, {self.action} and {self.state}"):
            found = state_places(action, state, wanted, "Put it in exclude.")
        return tuple(found.get(place) for place in range(len(names)))
