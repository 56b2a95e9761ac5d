"""RoboTwin: a file an episode, in its first layout or in that with state/, action/ and vision/."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from roboreel._formats.arrays.episodes import first_text
from roboreel._formats.arrays.keys import ACTION, STATE
from roboreel._formats.arrays.layout import Layout, Span, Vector, as_rate
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.tree import Store, Tree, plain
from roboreel.formats import read_json

_OLD_PARTS = ("left_arm", "left_gripper", "right_arm", "right_gripper")
_NEW_PARTS = tuple(
    f"{side}{part}_joint_states" for side in ("left_", "right_", "") for part in ("arm", "ee")
)


@dataclass
class RoboTwin(Layout):
    has_actions: bool

    name = "RoboTwin"
    usual_fps = round(250 / 15, 2)
    jpeg_order = "bgr"  # Its recorder hands RGB to OpenCV, which takes it for BGR.
    depth_unit = "mm"
    is_known = True

    @staticmethod
    def of(tree: Tree) -> RoboTwin | None:
        def has(path: str) -> bool:
            return tree.find(path) is not None

        if any(has(f"joint_action/{part}") for part in _OLD_PARTS):
            return RoboTwin(has_actions=False)
        if any(has(f"state/{part}") and has(f"action/{part}") for part in _NEW_PARTS):
            return RoboTwin(has_actions=True)
        return None

    def spans(self, tree: Tree, store: Store, options: ArrayOptions) -> list[Span]:
        return [Span("")]

    def vectors(self, paths: Sequence[str]) -> dict[str, Vector]:
        def parts(group: str, names: Sequence[str]) -> list[str]:
            return [path for name in names if (path := f"{group}/{name}") in paths]

        if self.has_actions:
            states, actions = parts("state", _NEW_PARTS), parts("action", _NEW_PARTS)
            return {STATE: Vector(states), ACTION: Vector(actions)}
        joints = parts("joint_action", _OLD_PARTS)
        return {STATE: Vector(joints), ACTION: Vector(joints, first=1)}

    def left_out(self, path: str, is_camera: bool) -> str | None:
        return "only gives the size of the images" if path.endswith("/shape") else None

    def rate(self, tree: Tree, span: Span) -> float | None:
        array = tree.find("additional_info/frequency")
        return None if array is None else as_rate(plain(array.read(0, 1)))

    def task(self, tree: Tree, store: Store, span: Span, number: int) -> str | None:
        return first_text(_instructions(store).get("seen")) or None

    def metadata(self, tree: Tree, store: Store, span: Span, number: int) -> dict[str, Any]:
        instructions = _instructions(store)
        return tree.attributes("") | ({"instructions": instructions} if instructions else {})

    def out_of_reach(self, store: Store) -> str | None:
        return None if self.has_actions or store.above(2) else "instructions/"

    def notes(self, options: ArrayOptions, has_cameras: bool) -> list[str]:
        if self.has_actions or options.actions:
            return []
        return ["Each action is the next row's state, so an episode's last row is not a step."]


def _instructions(store: Store) -> dict[str, Any]:
    """For data/episode3.hdf5, what instructions/episode3.json holds."""
    if (above := store.above(2)) is None:
        return {}
    root, folder = above
    path = f"{folder}/instructions/{posixpath.splitext(posixpath.basename(store.path))[0]}.json"
    return read_json(root.file(path)) if root.has(path) else {}
