"""Which arrays become which features, judged by a dataset's first episode."""

from __future__ import annotations

import math
import posixpath
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from roboreel._formats.arrays.cameras import is_camera
from roboreel._formats.arrays.keys import ACTION, IMAGES, LANGUAGE, STATE, camera_keys, key_of
from roboreel._formats.arrays.layout import Layout, Vector
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.tree import Stored, Tree, join
from roboreel.formats import DataError, Feature, UsageError, limits, suggest

_TIMES = ("timestamp", "timestamps", "time", "times", "stamp", "stamps", "time_stamp", "t")


@dataclass
class Plan:
    """Paths are relative to an episode's group.

    Attributes:
        anchor: The array that tells an episode's length.
        vectors, features: Everything but cameras, by key.
        cameras: Each camera's array, by key.
        absent: Why an array that one might expect is no feature, by key.
        unasked: The vectors that neither the layout nor the mapping names.
    """

    anchor: str = ""
    vectors: dict[str, Vector] = field(default_factory=dict)
    features: dict[str, Feature] = field(default_factory=dict)
    cameras: dict[str, str] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)
    unasked: list[str] = field(default_factory=list)
    language: str | None = None
    times: str | None = None

    @property
    def paths(self) -> list[str]:
        return [*(p for each in self.vectors.values() for p in each.paths), *self.cameras.values()]

    @property
    def unused_rows(self) -> int:
        """The rows at an episode's end that only give an action to the step before."""
        return max((vector.first for vector in self.vectors.values()), default=0)

    def leave_out(self, key: str, why: str) -> None:
        self.unasked.remove(key)
        del self.vectors[key], self.features[key]
        self.absent[key] = why


def arrays_in(tree: Tree, group: str) -> dict[str, Stored]:
    found = {path: tree.find(join(group, path)) for path in tree.paths(group)}
    return {path: array for path, array in found.items() if array is not None}


def make_plan(
    arrays: Mapping[str, Stored], group: str, layout: Layout, options: ArrayOptions
) -> Plan:
    def path_of(given: str) -> str:
        path = given.strip("/")
        if (path := path if path in arrays else path.removeprefix(f"{group}/")) not in arrays:
            raise UsageError(
                f"the mapping names {given!r}, which is no array. {suggest(path, arrays)}"
            )
        return path

    plan = Plan(vectors=layout.vectors(list(arrays)))
    for key, paths in (STATE, options.states), (ACTION, options.actions):
        if paths:
            plan.vectors[key] = Vector([path_of(path) for path in paths])
    for key, path in options.features.items():
        plan.vectors[key_of(key)] = Vector([path_of(path)], is_joined=False)
    if isinstance(options.images, dict):
        named = options.images.items()
        plan.cameras = {IMAGES + name.removeprefix(IMAGES): path_of(p) for name, p in named}
    elif options.images:
        plan.cameras = {k: p for p, k in camera_keys(map(path_of, options.images)).items()}
    plan.language = language_among(arrays)
    plan.times = path_of(options.timestamps) if options.timestamps else times_among(arrays)
    plan.anchor = _anchor(plan, arrays)
    if layout.is_known:
        _add_the_rest(plan, arrays, layout, with_cameras=options.images is None)
    plan.features = {key: _feature(vector, arrays) for key, vector in plan.vectors.items()}
    return plan


def language_among(arrays: Mapping[str, Stored]) -> str | None:
    texts = [path for path, array in arrays.items() if array.dtype.kind in "SUO"]
    return next((p for name in LANGUAGE for p in texts if posixpath.basename(p) == name), None)


def times_among(arrays: Mapping[str, Stored]) -> str | None:
    length = usual_length(arrays)
    found = [
        path
        for path, array in arrays.items()
        if posixpath.basename(path) in _TIMES
        and array.dtype.kind in "iuf"
        and array.shape in ((length,), (length, 1))
    ]
    return min(found, key=lambda path: path.count("/"), default=None)


def usual_length(arrays: Mapping[str, Stored]) -> int:
    counts = Counter(len(array) for array in arrays.values() if array.shape and len(array) > 1)
    return max(counts, key=lambda length: (counts[length], length), default=1)


def _anchor(plan: Plan, arrays: Mapping[str, Stored]) -> str:
    if ACTION in plan.vectors:
        return plan.vectors[ACTION].paths[0]
    length = usual_length(arrays)
    actions = [path for path in arrays if key_of(path) == ACTION]
    usual = [path for path, array in arrays.items() if array.shape[:1] == (length,)]
    if not (candidates := actions + plan.paths + usual):
        raise DataError(
            "its first episode has no array with a row for each step.", "missing-column"
        )
    return candidates[0]


def _add_the_rest(
    plan: Plan, arrays: Mapping[str, Stored], layout: Layout, *, with_cameras: bool
) -> None:
    """An observation of the wrong length stays a feature, so that reading it is an error."""
    length, cameras = len(arrays[plan.anchor]), []
    taken = {v.paths[0] for v in plan.vectors.values() if not v.is_joined}
    for path, array in arrays.items():
        if path in taken or path in plan.cameras.values() or path == plan.language:
            continue
        key, has_images = key_of(path), is_camera(path, array)
        is_expected = has_images or (key.startswith("observation.") and len(array) > 1)
        if reason := layout.left_out(path, has_images):
            plan.absent[key] = f"{path} {reason}."
        elif not array.shape or not math.prod(array.shape[1:]) or not _is_plain(array, has_images):
            plan.absent[key] = f"{path} is {array.dtype} {list(array.shape)}, which is no feature."
        elif len(array) != length and not is_expected:
            plan.absent[key] = f"{path} has {len(array)} rows, not one for each of {length} steps."
        elif has_images:
            cameras.append(path)
        elif key not in plan.vectors:
            plan.vectors[key] = Vector([path], is_joined=False)
            if key not in (STATE, ACTION):
                plan.unasked.append(key)
    if with_cameras:
        plan.cameras = {key: path for path, key in camera_keys(cameras).items()}


def _is_plain(array: Stored, has_images: bool = False) -> bool:
    return has_images or array.dtype.kind in "biuf" or _is_text(array)


def _is_text(array: Stored) -> bool:
    if array.dtype.kind not in "SUO" or math.prod(array.shape[1:]) != 1 or not len(array):
        return False
    if not isinstance(first := array.read(0, 1).flat[0], bytes):
        return isinstance(first, str)
    return first.decode(errors="ignore").encode() == first


def _feature(vector: Vector, arrays: Mapping[str, Stored]) -> Feature:
    parts = [arrays[path] for path in vector.paths]
    for part in parts:
        if not part.shape or not (
            part.dtype.kind in "biuf" if vector.is_joined else _is_plain(part)
        ):
            raise UsageError(
                f"{part.name} should hold numbers for each step, but is {part.dtype}"
                f" {list(part.shape)}."
            )
    width = sum(math.prod(part.shape[1:]) for part in parts)
    limits.enforce(f"The width of {parts[0].name}", width, limits.FEATURE_VALUES)
    if vector.is_joined:
        return Feature("float32", (width,))
    if parts[0].dtype.kind in "SUO":
        return Feature("string", (1,))
    return Feature(parts[0].dtype.name, parts[0].shape[1:] or (1,))
