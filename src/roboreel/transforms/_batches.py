"""Ready transforms from a batch to a batch, for `Dataset(transform=)`."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import UsageError, located, suggest
from roboreel._core.feature import Feature, value_names
from roboreel.transforms._base import Configured, Seed, generator
from roboreel.transforms._images import Probability
from roboreel.transforms._names import state_places
from roboreel.transforms._normalization import Normalizer, statistics_for

Batch = dict[str, Any]
ACTION, STATE = "action", "observation.state"


class BatchTransform(Configured):
    """A function from a batch to a batch that can be undone, and saved in a `Processor`.

    Subclass it to add your own. Return a new dict, and keep the keys that you do not change.

    Examples:
        >>> class Scale(T.BatchTransform):
        ...     factor: float
        ...
        ...     def __call__(self, batch):
        ...         return {**batch, "action": batch["action"] * self.factor}
        ...
        ...     def inverse(self, batch):
        ...         return {**batch, "action": batch["action"] / self.factor}
        >>> Scale(factor=2)({"action": np.ones((1, 3))})
        {'action': array([[2., 2., 2.]])}
    """

    is_random: ClassVar[bool] = False
    """If so, it is also given `seeds`, one for each sample, and deployment leaves it out."""
    uses_cameras: ClassVar[bool] = True
    """If not, it gets the batch without them, and frames go straight into the final batch."""

    def __call__(self, batch: Batch) -> Batch:
        raise NotImplementedError

    def inverse(self, batch: Batch) -> Batch:
        """The batch as it was before. A transform that loses information leaves it.

        Args:
            batch: What this transform gave, or that with a policy's prediction as its actions.
        """
        return batch

    def bind(self, features: Mapping[str, Feature], windows: Mapping[str, Ints]) -> BatchTransform:
        """This transform for one dataset, which calls it once. It may refuse with a `UsageError`.

        Args:
            features: The dataset's features, by key.
            windows: The offsets in frames, for each key that has a window.
        """
        return self


def _value(batch: Mapping[str, Any], key: str) -> Array:
    if key not in batch:
        raise UsageError(f"The batch has no {key!r}. {suggest(key, batch)}")
    return np.asarray(batch[key])


def _refuse_cameras(
    step: BatchTransform, keys: Iterable[str], features: Mapping[str, Feature]
) -> None:
    for key in keys:
        if key in features and features[key].is_camera:
            raise UsageError(
                f"{type(step).__name__} is for numbers, but {key} is a camera. Use Normalize or"
                " CameraDropout in image_transforms."
            )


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
        action, state = _value(batch, self.action), _value(batch, self.state)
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


def _as_lists(statistics: Any) -> Any:
    if not isinstance(statistics, Mapping):
        return statistics
    return {
        key: _as_lists(each) if isinstance(each, Mapping) else np.asarray(each).tolist()
        for key, each in statistics.items()
    }


class NormalizeFeatures(BatchTransform):
    """Numbers scaled by their statistics, as float32.

    Args:
        statistics: From `roboreel.statistics`, of the dataset with the transforms before this one.
        mode: One of `Normalizer`'s for the action and the state, or a dict of modes by key.
        clip: If given, results are clamped to ± this.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> normalize = T.NormalizeFeatures(roboreel.statistics(source), mode="min/max")
        >>> dataset = roboreel.Dataset(source, ["action"], transform=normalize)
        >>> roboreel.statistics(dataset)["action"]["min"].round(3).tolist()
        [-1.0, -1.0, -1.0]
    """

    uses_cameras: ClassVar[bool] = False
    statistics: Annotated[dict[str, dict[str, Any]], BeforeValidator(_as_lists)] = Field(repr=False)
    mode: str | dict[str, str] = "z-score"
    clip: Annotated[float, Field(gt=0)] | None = None
    _stepless: frozenset[str] = PrivateAttr(frozenset())
    """Keys with statistics for each step but no window, whose samples must not pass for steps."""

    def bind(self, features: Mapping[str, Feature], windows: Mapping[str, Ints]) -> BatchTransform:
        _refuse_cameras(self, self._normalizers, features)
        for key in self._normalizers.keys() & features.keys() & self.statistics.keys():
            if features[key].value_shape and np.shape(self.statistics[key].get("mean", ())) == (1,):
                raise UsageError(
                    f"NormalizeFeatures has statistics of one value for {key}, which has"
                    f" {list(features[key].shape)}. Measure them on this dataset."
                )
        bound = self.model_copy()
        bound._stepless = frozenset(
            key
            for key, normalizer in self._normalizers.items()
            for name in statistics_for(normalizer.mode)
            if np.ndim(self.statistics[key][name]) == 2 and key not in windows
        )
        return bound

    def __call__(self, batch: Batch) -> Batch:
        for key in self._stepless & batch.keys():
            if np.ndim(batch[key]) < 3:
                raise UsageError(
                    f"NormalizeFeatures, {key}: the statistics are for each step of a window, but"
                    " it has none. Give it that window, or measure without per_step."
                )
        if isinstance(self.mode, dict):  # A live observation has all but the actions.
            for key in self.mode.keys() - batch.keys() if ACTION in batch else ():
                _value(batch, key)
        return self._changed(batch, Normalizer.__call__)

    def inverse(self, batch: Batch) -> Batch:
        return self._changed(batch, Normalizer.inverse)

    def _changed(self, batch: Batch, change: Callable[[Normalizer, Array], Array]) -> Batch:
        changed = dict(batch)
        for key in self._normalizers.keys() & batch.keys():
            with located(f"NormalizeFeatures, {key}"):
                changed[key] = change(self._normalizers[key], _value(batch, key))
        return changed

    @functools.cached_property
    def _normalizers(self) -> dict[str, Normalizer]:
        usual = [key for key in (ACTION, STATE) if key in self.statistics] or [ACTION]
        modes = self.mode if isinstance(self.mode, dict) else dict.fromkeys(usual, self.mode)
        found = {}
        for key, mode in modes.items():
            with located(f"NormalizeFeatures, {key}"):
                if key not in self.statistics and statistics_for(mode):
                    raise UsageError(f"it has no statistics. {suggest(key, self.statistics)}")
                # A scalar's statistics have an axis of one, which its values lack.
                own = {
                    name: values[0] if np.shape(values) == (1,) else values
                    for name, values in self.statistics.get(key, {}).items()
                }
                found[key] = Normalizer(mode, own, limit=self.clip)
        return found


class StateDropout(BatchTransform):
    """Sometimes set a sample's state to zeros. Put it after whatever reads the state.

    Args:
        p: The probability, for each sample.
        key: The key of the state.
    """

    is_random: ClassVar[bool] = True
    uses_cameras: ClassVar[bool] = False
    p: Probability
    key: str = STATE

    def bind(self, features: Mapping[str, Feature], windows: Mapping[str, Ints]) -> BatchTransform:
        _refuse_cameras(self, [self.key], features)
        return self

    def __call__(self, batch: Batch, seeds: Sequence[Seed] | None = None) -> Batch:
        if seeds is None:
            raise UsageError("StateDropout needs seeds. Give it to a dataset as its transform.")
        state, salt = _value(batch, self.key).copy(), zlib.crc32(self.key.encode())
        state[np.array([generator(seed, salt).random() < self.p for seed in seeds], bool)] = 0
        return {**batch, self.key: state}
