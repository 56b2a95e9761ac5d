"""What `roboreel inspect` shows of a store in no known layout, with a guess at its mapping."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from roboreel._formats.arrays import rates
from roboreel._formats.arrays.cameras import is_camera, is_encoded
from roboreel._formats.arrays.keys import IMAGES, camera_keys, key_of
from roboreel._formats.arrays.layout import Layout, Span, are_flags, groups_like, numbered_groups
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.plan import arrays_in, times_among, usual_length
from roboreel._formats.arrays.tree import Array, Store, Stored, Tree
from roboreel.formats import Overview

_ACTION = re.compile(r"action|(^|[/_])(act|cmd|ctrl)|command|target|master|leader", re.IGNORECASE)
_OTHER = re.compile(
    r"reward|done|termina|truncat|success|time|stamp|index|next_|env_state|trinsic|valid",
    re.IGNORECASE,
)
_ENDS = re.compile(r"(^|/)(ep(isode)?_)?ends$")
_FLAGS = re.compile(r"(^|/)(dones?|terminals?|timeouts?|is_last)$")
_WIDEST_VECTOR = 256


def overview_of(tree: Tree, store: Store, options: ArrayOptions, title: str) -> Overview:
    mapping: dict[str, Any] = options.model_dump(mode="json", exclude_defaults=True)
    group = ""
    pattern = None if options.episode_ends else options.episode_groups or numbered_groups(tree)
    if pattern and (groups := groups_like(tree, pattern)):
        mapping["episode_groups"], group = pattern, groups[0]
    arrays = arrays_in(tree, group)
    if not pattern and (ends := options.episode_ends or _ends_among(arrays)):
        mapping["episode_ends"] = ends
    guessed = _guess({p: a for p, a in arrays.items() if p != mapping.get("episode_ends")})
    comments = []
    if not options.fps and not _tells_rate(tree, group, arrays):
        comments.append("The file does not state its rate. Add a line such as fps: 30.")
    if any(is_encoded(arrays[path]) for path in guessed.get("images", {}).values()):
        comments.append("If red and blue look swapped in the images, add channel_order: bgr.")
    rows = [(path, str(array.dtype), list(array.shape)) for path, array in arrays.items()]
    return Overview(
        f"{store.path}{f':{group}' if group else ''}: {title} in no known layout",
        ["array", "type", "shape"],
        list(rows),
        mapping | guessed if guessed else None,
        facts={
            "path": store.path,
            "format": title,
            "arrays": {path: {"dtype": dtype, "shape": shape} for path, dtype, shape in rows},
            "attributes": tree.attributes(group),
            "mapping": mapping | guessed,
        },
        comments=comments,
    )


def _guess(arrays: Mapping[str, Stored]) -> dict[str, Any]:
    """Simulators store one observation more than actions, so lengths may differ by one."""
    length = usual_length(arrays)
    steps = {p: a for p, a in arrays.items() if len(a) > 1 and abs(len(a) - length) <= 1}
    cameras = [path for path, array in steps.items() if is_camera(path, array)]
    numbers = [
        path
        for path, array in steps.items()
        if path not in cameras
        and array.dtype.kind in "biuf"
        and 0 < math.prod(array.shape[1:]) <= _WIDEST_VECTOR
        and path != times_among(arrays)
    ]
    others = [path for path in numbers if _OTHER.search(path)]
    actions = [path for path in numbers if path not in others and _ACTION.search(path)]
    guessed = {
        "states": [path for path in numbers if path not in others + actions],
        "actions": actions,
        "images": {key.removeprefix(IMAGES): path for path, key in camera_keys(cameras).items()},
        "features": {key_of(path): path for path in others},
        "trim": len({len(steps[path]) for path in cameras + numbers}) > 1,
    }
    return {option: value for option, value in guessed.items() if value}


def _ends_among(arrays: Mapping[str, Stored]) -> str | list[str] | None:
    """D4RL flags an end in `terminals` or in `timeouts`."""
    lists = {path: array for path, array in arrays.items() if len(array.shape) == 1}
    for path, array in lists.items():
        if _ENDS.search(path) and array.dtype.kind in "iu":
            return path
    ends: dict[str, Array] = {}
    for path, array in lists.items():
        if _FLAGS.search(path) and array.dtype.kind in "biuf":
            flags = array.read(0, len(array))
            rows = np.flatnonzero(flags)
            if are_flags(flags) and len(rows) and (np.diff(rows) > 1).all():
                ends[path] = rows
    if len(set().union(*ends.values())) < 2:
        return None
    return list(ends) if len(ends) > 1 else next(iter(ends))


def _tells_rate(tree: Tree, group: str, arrays: Mapping[str, Stored]) -> bool:
    if Layout().rate(tree, Span(group)):
        return True
    path = times_among(arrays)
    return bool(path and rates.clock_of([arrays[path].read(0, len(arrays[path])).ravel()]))
