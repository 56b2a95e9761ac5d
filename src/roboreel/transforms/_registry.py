"""The names that a config may use. A name is only ever looked up here, never imported."""

from __future__ import annotations

import functools
import importlib.metadata
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from roboreel._core.errors import UsageError, suggest
from roboreel.transforms import (
    _affine,
    _batches,
    _colour,
    _filters,
    _groups,
    _images,
    _mergers,
    _normalized_batches,
    _relative,
    _relative_batches,
    _sizes,
    _values,
)
from roboreel.transforms._base import Configured

ENTRY_POINTS = "roboreel.transforms"

Factory = Callable[..., Any]
F = TypeVar("F", bound=Factory)

_G05: dict[str, Factory] = {
    "RelativeJointTransform": _relative.RelativeJoints,
    "DeltaPoseTransform": _relative.DeltaActions,
    "RelativePoseTransform": _relative.RelativePoses,
    "PartialRelativeTransform": _relative.PartlyRelative,
    "PoseRotationTransform": _relative.PoseRotation,
    "EulerPoseToQuaternionTransform": functools.partial(
        _relative.PoseRotation, input_rotation_type="euler", rotation_type="quaternion"
    ),
    "ReorderLowerBodyTransform": _values.SwapHalves,
    "BinarizeTransform": _values.Binarize,
    "WrapStateAngle": _values.WrapAngles,
    "ConcatKeysTransform": _values.Concatenate,
    "ArcSinhTransform": _values.ArcSinh,
    "LinearTailTransform": _values.LinearTail,
    "BaseActionFilter": _filters.ActionFilter,
    "DummyActionFilter": _filters.ActionFilter,
    "R1LiteJointActionFilter": _filters.MovingActions,
    "ConcatLeftAlign": _mergers.ConcatMerger,
    "PaddingActionMerger": _mergers.PaddingMerger,
    "GroupedPaddingMerger": _mergers.GroupedMerger,
    "DummyActionStateMerger": _mergers.KeepParts,
    "DummyImageTransform": _images.ImageTransform,
}
_OURS: dict[str, Factory] = {
    name: each
    for module in (
        _affine,
        _batches,
        _colour,
        _groups,
        _images,
        _normalized_batches,
        _relative_batches,
        _sizes,
    )
    for name, each in vars(module).items()
    if isinstance(each, type(Configured))  # In Python 3.10, `tuple[int, int]` passes for a `type`.
    and issubclass(each, _images.ImageTransform | _batches.BatchTransform)
    and name not in ("BatchTransform", "Choice", "Group", "_CenterResizedCrop")
}
_BUILT_IN = _G05 | _OURS | {f.__name__: f for f in _G05.values() if isinstance(f, type)}
_PACKAGES = ("g05", "torchvision", "roboreel")
"""A built-in is known by its bare name, or by any module path below one of these."""
_REFUSED = {
    "BehaviorPerKeyTransform": (
        "It is for one benchmark's robot; regroup with start_index and ConcatKeysTransform."
    ),
    "SmartResize": "It is for one model; write the size that it gives as the camera's shape.",
}
_GROUPS = ("RandomApply", "RandomSubsetApply", "SharedDraw")
_HYDRA_KEYS = ("_convert_", "_recursive_")

_registered: dict[str, Factory] = {}


def register(name: str, factory: F) -> F:
    """Let configs and saved processors use a transform of your own.

    A package can do the same with an entry point in the group "roboreel.transforms".

    Args:
        name: What a config writes as `_target_`.
        factory: The transform's class, or a function that makes one. The entry's other keys are its
            arguments.

    Returns:
        The factory, unchanged.
    """
    _registered[name] = factory
    return factory


def build(entry: Any, where: str) -> Any:
    name = entry.get("_target_", entry.get("type")) if isinstance(entry, Mapping) else None
    if not isinstance(name, str):
        raise UsageError(f"{where}: expected a mapping with a _target_, found {entry!r:.80}.")
    arguments = {
        str(key): value
        for key, value in entry.items()
        if key not in ("_target_", "type", *_HYDRA_KEYS)
    }
    if name.endswith(_GROUPS) and isinstance(inner := arguments.get("transforms"), list):
        arguments["transforms"] = [
            build(each, f"{where}.transforms[{number}]") for number, each in enumerate(inner)
        ]
    try:
        return _find(name)(**arguments)
    except (UsageError, TypeError) as error:
        raise UsageError(f"{where}: {error}") from error


def describe(step: Any) -> dict[str, Any]:
    """The entry from which `build` makes this transform again."""
    names = [name for name, each in (_OURS | _registered).items() if each is type(step)]
    if not names or not isinstance(step, Configured):
        raise UsageError(
            f"{step!r:.80} cannot be saved. Write it as a subclass of ImageTransform or"
            " BatchTransform, and name it with roboreel.transforms.register."
        )
    if not isinstance(step, _groups.Group):
        return {"_target_": names[0], **step.model_dump(mode="json")}
    inner = {"transforms": list(map(describe, step.transforms))}
    return {"_target_": names[0], **step.model_dump(mode="json", exclude={"transforms"}), **inner}


def is_built_in(step: object) -> bool:
    return type(step).__module__.startswith("roboreel.")


def _find(name: str) -> Factory:
    if name in _registered:
        return _registered[name]
    last = name.rpartition(".")[2]
    if name == last or name.partition(".")[0] in _PACKAGES:
        if last in _BUILT_IN:
            return _BUILT_IN[last]
        if last in _REFUSED:
            raise UsageError(f"{last} is not offered. {_REFUSED[last]}")
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINTS, name=name):
        return register(name, entry_point.load())  # type: ignore[no-any-return]
    raise UsageError(
        f"{name!r} is not registered, and a config imports nothing."
        f" {suggest(last, [*_registered, *_BUILT_IN])} Add your own with"
        " roboreel.transforms.register."
    )
