"""Cameras that `shape_meta` asks for by role, such as `__exterior__`, found by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable

_ROLE = re.compile(r"__(?:so100_)?(exterior|wrist_left|wrist_right)__")
_NO_COLOUR = re.compile(r"depth|(^|_)seg($|_)")
_ON_THE_ARM = re.compile(
    r"wrist|grip|grap|hand|claw|effector|follower|attached_arm|on_?(robot|board)"
    r"|(arm|robo)_?cam|robotarm|^(eye|end|left|right)$"
)
_BEST_EXTERIORS = [
    re.compile(r"^(front|main|center)"),
    re.compile(r"laptop|phone|webcam|usbcam|logi|^(mac|(new_)?c(am(era)?)?_?\d*|hd\d+)$"),
    re.compile(r"side|front"),
    re.compile(r"^top|above|overhead|bird"),
    re.compile(r"base|stationary|context|workspace|global|scene|third|head|table|realsense|rgb"),
    re.compile(r""),
]


def role_of(lerobot_key: str | None) -> str | None:
    """None for a key that names a camera itself."""
    match = _ROLE.fullmatch(lerobot_key or "")
    return match[1] if match else None


def find_camera(role: str, keys: Iterable[str]) -> str | None:
    fitting = [key for key in keys if _role(_name(key)) == role]
    return min(fitting, key=lambda key: (role == "exterior" and _rank(key), key), default=None)


def _name(key: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", key.rpartition("observation.images.")[2].lower()))


def _role(name: str) -> str | None:
    """A wrist camera without a side is the right one."""
    if _NO_COLOUR.search(name):
        return None
    if not _ON_THE_ARM.search(name):
        return "exterior"
    return "wrist_left" if "left" in name else "wrist_right"


def _rank(key: str) -> int:
    return next(n for n, pattern in enumerate(_BEST_EXTERIORS) if pattern.search(_name(key)))
