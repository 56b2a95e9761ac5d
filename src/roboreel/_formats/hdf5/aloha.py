"""ALOHA, Mobile ALOHA and ACT: a file an episode."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from roboreel._formats.arrays.keys import ACTION, STATE
from roboreel._formats.arrays.layout import Layout, Span, Vector
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.tree import Store, Tree

_QPOS = "observations/qpos"


@dataclass
class Aloha(Layout):
    is_simulated: bool
    is_mobile: bool

    name = "ALOHA"
    usual_fps = 50
    jpeg_order = "bgr"  # Its recorder hands RGB to OpenCV, which takes it for BGR.
    is_known = True

    @staticmethod
    def of(tree: Tree) -> Aloha | None:
        if tree.find(ACTION) is None or tree.find(_QPOS) is None:
            return None
        is_simulated = bool(tree.attributes("", ["sim"]).get("sim"))
        return Aloha(is_simulated, tree.find("base_action") is not None)

    def spans(self, tree: Tree, store: Store, options: ArrayOptions) -> list[Span]:
        return [Span("")]

    def vectors(self, paths: Sequence[str]) -> dict[str, Vector]:
        return {STATE: Vector([_QPOS], is_joined=False), ACTION: Vector([ACTION], is_joined=False)}

    def left_out(self, path: str, is_camera: bool) -> str | None:
        return "only gives the sizes of the JPEGs" if path == "compress_len" else None

    def notes(self, options: ArrayOptions, has_cameras: bool) -> list[str]:
        notes = []
        if not self.is_simulated and not options.action_shift:
            notes.append(
                "On a real robot's data, ACT starts each chunk one action earlier. To do the same,"
                " give action_shift: -1."
            )
        if self.is_mobile and not options.actions:
            notes.append(
                "base_action is a measured velocity, which Mobile ALOHA smooths and appends to the"
                " action. To append it, give actions: [action, base_action]."
            )
        return notes
