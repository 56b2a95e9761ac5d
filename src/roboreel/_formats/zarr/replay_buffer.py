"""The replay buffer of Diffusion Policy and UMI: all episodes end to end."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from roboreel._formats.arrays.keys import ACTION, LANGUAGE, STATE
from roboreel._formats.arrays.layout import Layout, Span, Vector, spans_by_ends
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.tree import Store, Stored, Tree, plain, texts_of
from roboreel.formats import natural_key

_ENDS = "meta/episode_ends"
_UMI_PARTS = ("eef_pos", "eef_rot_axis_angle", "gripper_width")


@dataclass
class ReplayBuffer(Layout):
    name: str = "Diffusion Policy"
    usual_fps: float = 10

    is_known = True

    @staticmethod
    def of(tree: Tree) -> ReplayBuffer | None:
        if tree.find(_ENDS) is None or not (paths := tree.paths("data")):
            return None
        if "robot0_eef_rot_axis_angle" in paths:
            return ReplayBuffer("UMI", 59.94)
        return ReplayBuffer()

    def spans(self, tree: Tree, store: Store, options: ArrayOptions) -> list[Span]:
        return spans_by_ends(tree, store, [_ENDS], "data")

    def vectors(self, paths: Sequence[str]) -> dict[str, Vector]:
        states = [path for path in ("state", "obs") if path in paths][:1]
        vectors = {STATE: Vector(states, is_joined=False)} if states else {}
        if self.name == "UMI" and ACTION not in paths:
            robots = range(sum(bool(re.fullmatch(r"robot\d+_eef_pos", path)) for path in paths))
            parts = [f"robot{robot}_{part}" for robot in robots for part in _UMI_PARTS]
            vectors[ACTION] = Vector([part for part in parts if part in paths])
        return vectors

    def rate(self, tree: Tree, span: Span) -> float | None:
        return super().rate(tree, span) or super().rate(tree, Span("meta"))

    def task(self, tree: Tree, store: Store, span: Span, number: int) -> str | None:
        for array in (_by_episode(tree, name) for name in LANGUAGE):
            if array is not None and array.dtype.kind in "SUO":
                return texts_of(array, number, number + 1)[0]
        return None

    def metadata(self, tree: Tree, store: Store, span: Span, number: int) -> dict[str, Any]:
        arrays = {name: _by_episode(tree, name) for name in tree.paths("meta")}
        return tree.attributes("") | {
            name: plain(array.read(number, number + 1)[0])
            for name, array in arrays.items()
            if array is not None and f"meta/{name}" != _ENDS
        }

    def videos(self, store: Store) -> dict[str, str]:
        if not _is_recording(store) or (above := store.above(1)) is None:
            return {}
        root, folder = above
        matches = (re.search(r"videos/\d+/(\d+\.mp4)$", p) for p in root.walk(f"{folder}/videos"))
        names = sorted({match[1] for match in matches if match}, key=natural_key)
        return {f"camera_{name.removesuffix('.mp4')}": name for name in names}

    def out_of_reach(self, store: Store) -> str | None:
        return "videos/" if _is_recording(store) and store.above(1) is None else None

    def notes(self, options: ArrayOptions, has_cameras: bool) -> list[str]:
        if self.name != "UMI":
            return []
        return ["UMI trains on every third step, so its windows are like range(0, 48, 3)."]


def _is_recording(store: Store) -> bool:
    return posixpath.basename(store.path).startswith("replay_buffer.zarr")


def _by_episode(tree: Tree, name: str) -> Stored | None:
    """The array of this name in meta/, if it has a row for each episode."""
    array, ends = tree.find(f"meta/{name}"), tree.find(_ENDS)
    return None if array is None or ends is None or array.shape[:1] != ends.shape else array
