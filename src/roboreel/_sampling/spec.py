"""Batches of differing robots as one batch: the widest of each shape, and masks for the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import UsageError
from roboreel._sampling.batches import Batch
from roboreel._sampling.frames import MixedFrames

Path = tuple[str, ...]

_CAMERA_GROUPS = ("images", "pixel_values")


class _Leaf(NamedTuple):
    shape: tuple[int, ...] | None
    """Without the batch axis. None for a list."""
    dtype: Any = None
    is_image: bool = False


class BatchSpec:
    """What a batch holds if any of its members may be in it.

    Narrower values are padded with zeros on the right, and `<key>_dim_is_pad` says where. A camera
    that a sample lacks is all zeros, and `camera_is_pad` says so.
    """

    def __init__(
        self, examples: Iterable[Batch], names: Sequence[str], cameras: Collection[str]
    ) -> None:
        """`examples` are a batch of each member; `cameras` their flat image keys."""
        images = {*_CAMERA_GROUPS, *cameras}
        self._members: list[dict[Path, _Leaf]] = []
        self._groups: dict[str, None] = {}
        for example in examples:
            own = _leaves(example).items()
            self._members.append({path: _describe(v, path[0] in images) for path, v in own})
            self._groups |= {key: None for key, v in example.items() if isinstance(v, dict)}
        self._names = names
        self._leaves: dict[Path, _Leaf] = {}
        self._masks: dict[Path, Path] = {}
        for path in dict.fromkeys(path for member in self._members for path in member):
            found = [
                (name, member[path])
                for name, member in zip(names, self._members, strict=True)
                if path in member
            ]
            self._leaves[path] = widest = _widest(path, found)
            if (
                any(member.get(path) != widest for member in self._members)
                and widest.shape is not None
            ):
                self._add_mask(path, widest)
        nested = {path[0] for path in self._leaves if path[1:]}
        if clash := nested & {path[0] for path in self._leaves if not path[1:]}:
            raise UsageError(
                f"{min(clash)} is merged for some embodiments and a dict of parts for others. Give"
                " them one kind of merger."
            )

    def merge(self, count: int, pieces: Sequence[tuple[int, Ints, Batch]]) -> Batch:
        """Each piece is a member's number, its samples' places in the batch, and its batch."""
        if len(pieces) == 1 and self._members[pieces[0][0]] == self._leaves:
            return pieces[0][2]
        flat = {path: _blank(path, leaf, count) for path, leaf in self._leaves.items()}
        for number, places, batch in pieces:
            if (leaves := _leaves(batch)).keys() != self._members[number].keys():
                raise UsageError(f"The transform of {self._names[number]} gives varying keys.")
            for path, values in leaves.items():
                self._put(flat, path, places, values)
        merged: Batch = {group: {} for group in self._groups}
        for path, values in flat.items():
            (merged.setdefault(path[0], {}) if path[1:] else merged)[path[-1]] = values
        return merged

    def _put(self, flat: dict[Path, Any], path: Path, places: Ints, values: Any) -> None:
        target = flat[path]
        if isinstance(target, list):
            for place, value in zip(places.tolist(), values, strict=True):
                target[place] = value
            return
        if isinstance(target, MixedFrames):
            target.pieces.append((places, values))
        elif values.shape[1:] == target.shape[1:]:
            target[places] = values
        else:
            target[(places, *map(slice, values.shape[1:]))] = values
        if (mask := self._masks.get(path)) is not None:
            widths = values.shape[-1:] if flat[mask].ndim > 1 else ()
            flat[mask][(places, *map(slice, widths))] = False

    def _add_mask(self, path: Path, leaf: _Leaf) -> None:
        assert leaf.shape is not None
        mask: Path
        if leaf.is_image:
            mask, shape = ("camera_is_pad", path[-1]), tuple[int, ...]()
        elif leaf.dtype == np.bool_ or path[0] in ("gt_action", "action_parts_meta"):
            return
        else:
            mask, shape = (f"{path[0]}_dim_is_pad", *path[1:]), leaf.shape[-1:]
        if not any(mask in member for member in self._members):
            self._masks[path] = mask
            self._leaves[mask] = _Leaf(shape, np.dtype(bool))


def _leaves(batch: Batch) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    for key, value in batch.items():
        found |= (
            {(key, name): inner for name, inner in value.items()}
            if isinstance(value, dict)
            else {(key,): value}
        )
    return found


def _describe(value: Any, is_image: bool) -> _Leaf:
    if isinstance(value, list):
        return _Leaf(None)
    return _Leaf(value.shape[1:], value.dtype, is_image)


def _widest(path: Path, found: list[tuple[str, _Leaf]]) -> _Leaf:
    first_name, first = found[0]
    for name, leaf in found:
        ours, theirs = (
            (each.shape is None, len(each.shape or ()), (each.shape or ())[-3:] * each.is_image)
            for each in (first, leaf)
        )
        if ours != theirs:
            raise UsageError(
                f"{'.'.join(path)} has shape {first.shape} in {first_name} but {leaf.shape} in"
                f" {name}, so they cannot share a batch. Give them one size."
            )
        if leaf.is_image and leaf.dtype != first.dtype:
            raise UsageError(
                f"{'.'.join(path)} is {first.dtype} in {first_name} but {leaf.dtype} in {name},"
                " which are on other scales. End the image transforms of both alike."
            )
    if first.shape is None:
        return first
    shape = tuple(map(max, zip(*(leaf.shape or () for _, leaf in found), strict=True)))
    return first._replace(shape=shape, dtype=np.result_type(*(leaf.dtype for _, leaf in found)))


def _blank(path: Path, leaf: _Leaf, count: int) -> Any:
    if leaf.shape is None:
        return [None] * count
    if leaf.is_image:
        return MixedFrames((count, *leaf.shape), leaf.dtype)
    return padded(path[0], None, (count, *leaf.shape), leaf.dtype)


def padded(
    key: str, values: Array | None, shape: tuple[int, ...], dtype: Any = np.float32
) -> Array:
    """`values` with zeros on the right of each axis, or with True if the key is a mask."""
    whole = np.ones(shape, bool) if key.endswith("_is_pad") else np.zeros(shape, dtype)
    if values is not None:
        whole[tuple(map(slice, values.shape))] = values
    return whole
