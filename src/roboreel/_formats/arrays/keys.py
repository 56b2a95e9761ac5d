"""From the paths of a file's arrays to LeRobot's keys."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterable

STATE, ACTION, IMAGES = "observation.state", "action", "observation.images."
LANGUAGE = (
    "language_instruction",
    "natural_language_instruction",
    "instruction",
    "instructions",
    "language",
    "language_raw",
    "task",
    "task_description",
    "prompt",
)
"""The names of what becomes `task`, the likeliest first."""

_OBSERVATIONS = ("obs", "observation", "observations")
_RESERVED = ("timestamp", "frame_index", "episode_index", "index", "task_index", "task")
_COLOUR, _DEPTH = ("rgb", "color", "colors"), ("depth", "depths")


def key_of(path: str) -> str:
    """The key of anything but a camera. A name that every sample has gets "source." before it."""
    first, *rest = path.strip("/").split("/")
    if first in _OBSERVATIONS:
        first = "observation"
    elif first == "actions":
        first = ACTION
    key = ".".join([first, *rest])
    return f"source.{key}" if key in _RESERVED else key


def camera_keys(paths: Iterable[str]) -> dict[str, str]:
    """Each camera's key, by its path.

    Where last names are the same, depth gets "_depth", and others keep their whole path.
    """
    names = {path: _camera_name(path) for path in paths}
    counts = Counter(names.values())
    for path, name in names.items():
        if counts[name] > 1 and "depth" in posixpath.dirname(path).lower():
            names[path] = f"{name}_depth"
    counts = Counter(names.values())
    return {
        path: IMAGES + (name if counts[name] == 1 else "_".join(_own_names(path)))
        for path, name in names.items()
    }


def _camera_name(path: str) -> str:
    """In "head/rgb" and "head/depth", the camera is "head"."""
    *above, last = _own_names(path)
    if above and above[-1] != "images" and last in _COLOUR + _DEPTH:
        return above[-1] if last in _COLOUR else f"{above[-1]}_depth"
    return last


def _own_names(path: str) -> list[str]:
    names = path.strip("/").split("/")
    return names[1:] if names[0] in _OBSERVATIONS and names[1:] else names
