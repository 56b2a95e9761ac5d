"""robomimic, and those that took its layout: robosuite, MimicGen, Isaac Lab and LIBERO."""

from __future__ import annotations

import json
import posixpath
import re
from dataclasses import dataclass
from typing import Any

from roboreel._formats.arrays.episodes import first_text
from roboreel._formats.arrays.keys import LANGUAGE
from roboreel._formats.arrays.layout import Layout, Span, as_rate
from roboreel._formats.arrays.options import ArrayOptions
from roboreel._formats.arrays.tree import Store, Tree, texts_of
from roboreel.formats import DataError, UsageError, natural_key, suggest

_LIBERO, _ISAAC_LAB = "LIBERO", "Isaac Lab"
_STATED = ("env_args", "env_info", "problem_info", "env_name", "env", "macros_image_convention")


@dataclass
class Robomimic(Layout):
    """`stated` are the attributes of /data."""

    stated: dict[str, Any]
    masks: list[str]
    name: str = "robomimic"

    usual_fps = 20
    is_known = True
    uneven = ("states", "obs/object", "next_obs/object")

    @staticmethod
    def of(tree: Tree) -> Robomimic | None:
        if not (demos := _demos(tree)):
            return None
        stated, groups = tree.attributes("data", _STATED + LANGUAGE), tree.groups(demos[0])
        if "problem_info" in stated or tree.find(f"{demos[0]}/obs/agentview_rgb") is not None:
            name = _LIBERO
        elif "initial_state" in groups:
            name = _ISAAC_LAB
        else:
            name = "MimicGen" if "datagen_info" in groups else "robomimic"
        return Robomimic(stated, tree.paths("mask"), name)

    def spans(self, tree: Tree, store: Store, options: ArrayOptions) -> list[Span]:
        return [Span(group) for group in _demos(tree)]

    def mask(self, tree: Tree, store: Store, split: str) -> set[str] | None:
        if not (masks := self.masks):
            return None
        if split not in masks or (array := tree.find(f"mask/{split}")) is None:
            raise UsageError(f"{store.path} has no mask {split!r}. {suggest(split, masks)}")
        groups = {f"data/{name}" for name in texts_of(array, 0, len(array))}
        if missing := sorted(groups - set(_demos(tree)), key=natural_key):
            raise DataError(f"{array.name} lists {missing[0]}, which is missing.", "bad-metadata")
        return groups

    def left_out(self, path: str, is_camera: bool) -> str | None:
        if path.startswith("initial_state/"):
            return "belongs to the episode, not to its steps"
        if path.startswith("next_obs/") and is_camera:
            return "repeats a camera one step on. Ask for a window of that camera"
        return None

    def rate(self, tree: Tree, span: Span) -> float | None:
        arguments = _object(self.stated.get("env_args"))
        environments = arguments.get("env_kwargs"), self.stated.get("env_info")
        rates = [as_rate(_object(each).get("control_freq")) for each in environments]
        physics = _object(arguments.get("sim_args"))
        if (step := as_rate(physics.get("dt"))) and (every := as_rate(physics.get("decimation"))):
            rates.append(round(1 / (step * every), 6))
        return next(filter(None, rates), None) or super().rate(tree, Span("data"))

    def task(self, tree: Tree, store: Store, span: Span, number: int) -> str | None:
        own = _object(tree.attributes(span.group, ["ep_meta"]).get("ep_meta")).get("lang")
        shared = _object(self.stated.get("problem_info")).get("language_instruction")
        if isinstance(shared, list):
            shared = "".join(map(str, shared))
        return first_text(own) or first_text(shared).strip('"') or None

    def default_task(self, store: Store) -> str:
        texts = [self.stated.get(name) for name in LANGUAGE]
        name = posixpath.splitext(posixpath.basename(store.path))[0]
        if self.name == _LIBERO:  # As in KITCHEN_SCENE3_turn_on_the_stove_demo.
            texts.append(re.sub(r"^[A-Z_]+SCENE\d+_|_demo$", "", name).replace("_", " "))
        texts += [_object(self.stated.get(each)).get("env_name") for each in _STATED[:2]]
        texts += [self.stated.get("env_name"), self.stated.get("env")]
        return next(filter(None, map(first_text, texts)), "")

    def declared_length(self, tree: Tree, span: Span) -> int | None:
        length = tree.attributes(span.group, ["num_samples"]).get("num_samples")
        return length if isinstance(length, int) else None

    def notes(self, options: ArrayOptions, has_cameras: bool) -> list[str]:
        notes = [f"split picks one of its masks: {', '.join(self.masks)}."] if self.masks else []
        if self.name == _ISAAC_LAB:
            notes += ["In Isaac Lab's data, observation.actions is the action of the step before."]
        is_upside_down = self.stated.get("macros_image_convention", "opengl") == "opengl"
        is_turned = options.flip is not None or options.rotate is not None
        if self.name == _LIBERO and has_cameras and is_upside_down and not is_turned:
            notes.append(
                "LIBERO's images are upside down, and its own loader leaves them so. flip: vertical"
                " sets them upright. rotate: 180 gives the mirrored view that OpenVLA expects."
            )
        if "problem_info" in self.stated and not options.action_shift:
            notes.append(
                "LIBERO takes each observation after that step's action. To pair it with the action"
                " that follows, give action_shift: 1."
            )
        return notes


def _demos(tree: Tree) -> list[str]:
    names = [name for name in tree.groups("data") if re.fullmatch(r"demo_?\d+", name)]
    return [f"data/{name}" for name in sorted(names, key=natural_key)]


def _object(value: Any) -> dict[str, Any]:
    """A JSON object, which may be stored as text. Empty for anything else."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
