"""What LeRobot's policies need of their data, checked before a model is built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._core.feature import Feature
from roboreel._core.notices import warn
from roboreel._formats.messages.mapping import ACTION, STATE
from roboreel._integrations.lerobot.recipe import Loading
from roboreel._media.resize import ResizeMode
from roboreel._sampling.batches import Batch
from roboreel._source.source import Source
from roboreel._statistics.summary import Statistics

_NEED_STATE = {"act", "diffusion", "groot", "pi0", "pi05", "pi0_fast", "smolvla", "tdmpc", "vqbet"}
_NEED_SIGHT, _ENVIRONMENT = {"act", "diffusion"}, "observation.environment_state"
_SMALL = ("act", "diffusion", "tdmpc", "vqbet")
_NEED_TASK = {"groot", "pi0", "pi05", "pi0_fast", "smolvla", "wall_x", "xvla"}
_WIDTH_LIMITS = {
    ACTION: ("max_action_dim", {"pi0", "pi05", "smolvla"}),
    STATE: ("max_state_dim", {"pi0", "smolvla"}),
}
_TEXT_SETTINGS = ("tokenizer_max_length", "tokenizer_name", "text_tokenizer_name", "vlm_model_name")
_OWN_RESIZING: dict[str, tuple[str, ResizeMode]] = {
    "diffusion": ("resize_shape", "stretch"),
    "evo1": ("image_resolution", "stretch"),
    "pi0": ("image_resolution", "pad"),
    "pi05": ("image_resolution", "pad"),
    "pi0_fast": ("image_resolution", "pad"),
    "smolvla": ("resize_imgs_with_padding", "pad_top_left"),
    "xvla": ("resize_imgs_with_padding", "pad_top_left"),
}
"""The setting that holds a policy's size, and how its code gets frames there."""
_WITHOUT_ANTIALIASING = {"pi0", "pi05", "pi0_fast", "smolvla", "xvla"}
_CENTRES = {
    "MEAN_STD": ("mean",),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}


def require_inputs(policy: Any, source: Source, renamed: dict[str, str], *, is_mcap: bool) -> None:
    require_features(policy, source.features, source.name, renamed, is_mcap=is_mcap)
    if policy.type in _NEED_TASK or any(hasattr(policy, name) for name in _TEXT_SETTINGS):
        _require_tasks(policy.type, source, is_mcap=is_mcap)


def require_features(
    policy: Any,
    features: Mapping[str, Feature],
    name: str,
    renamed: dict[str, str],
    *,
    is_mcap: bool = False,
) -> None:
    keys = {renamed.get(key, key): feature for key, feature in features.items()}
    for key, setting, is_needed in (
        (ACTION, "actions", True),
        (STATE, "states", policy.type in _NEED_STATE),
    ):
        if is_needed and key not in keys:
            remedy = (
                f"List its topics under mcap.{setting}."
                if is_mcap
                else f"It has {', '.join(sorted(keys))}."
            )
            raise UsageError(
                f"The {policy.type} policy needs {key}, which {name} does not give. {remedy}"
            )
    has_camera = any(feature.is_camera for feature in features.values())
    if policy.type in _NEED_SIGHT and not has_camera and _ENVIRONMENT not in keys:
        remedy = " List one under mcap.images." if is_mcap else ""
        raise UsageError(
            f"The {policy.type} policy needs a camera or {_ENVIRONMENT}, but {name} gives"
            f" neither.{remedy}"
        )
    for key, (setting, kinds) in _WIDTH_LIMITS.items():
        if policy.type in kinds and (width := keys[key].shape[-1]) > getattr(policy, setting):
            raise UsageError(
                f"{key} of {name} has {width} values, but policy.{setting} is"
                f" {getattr(policy, setting)}. Raise it, or leave some of them out."
            )


def with_masks(policy: Any, batch: Batch) -> Batch:
    """A mixed batch's masks, in the form that this policy can take."""
    if policy.type == "smolvla":  # Several others take any key that begins like a camera's for one.
        missing = batch.get("camera_is_pad", {})
        return batch | {f"{key}_padding_mask": ~is_pad for key, is_pad in missing.items()}
    if policy.type == "flux3":  # It skips a sample if any of its masks is set.
        return {key: values for key, values in batch.items() if not key.endswith("_dim_is_pad")}
    return batch


def warn_of_missing_cameras(policy: Any, sources: Sequence[Source]) -> None:
    """SmolVLA reads our mask, and the small policies stop if a robot lacks a camera."""
    cameras = [set(source.camera_keys) for source in sources]
    missing = sorted(set.union(*cameras) - set.intersection(*cameras))
    if missing and policy.type not in ("smolvla", *_SMALL):
        warn(
            f"Training sees {', '.join(missing)} black where a dataset lacks it, but a deployed"
            f" {policy.type} policy may mask a camera that it is not given. Give it black frames."
        )


def _require_tasks(policy: str, source: Source, *, is_mcap: bool) -> None:
    if not (blank := {index for index, text in source.tasks.items() if not text.strip()}):
        return
    for position in range(len(source.episodes)):
        if blank & set(source.episodes[position]["task_index"].tolist()):
            remedy = (
                "Set mcap.task, or point task_metadata_name and task_field at its text"
                if is_mcap
                else "Add it to the task table"
            )
            raise UsageError(
                f"The {policy} policy needs a task, but {source.label(position)} has none."
                f" {remedy}, or leave the episode out with dataset.episodes."
            )


def _own_resizing(policy: Any) -> tuple[tuple[int, ...], ResizeMode] | None:
    setting, mode = _OWN_RESIZING.get(policy.type, ("", "stretch"))
    if not (size := tuple(getattr(policy, setting, None) or ())):
        return None
    return size[::-1] if policy.type == "smolvla" else size, mode  # Its width comes first.


def follow_resizing(policy: Any, loading: Loading, *sources: Source) -> Loading:
    """Resize as the policy itself would, and say so if a deployed one would see other images."""
    own, size = _own_resizing(policy), loading.image_size
    guess: ResizeMode = "pad" if getattr(policy, "image_resolution", None) else "stretch"
    mode = loading.resize or (own[1] if own else guess)
    found = {(key, each.frame_spec(key, 0)[:2]) for each in sources for key in each.camera_keys}
    if size is None and own and len(dict(found)) < len(found):  # A batch needs one size.
        size = (own[0][0], own[0][1])
    changed = sorted({key for key, stored in found if size not in (None, stored)})
    if size and changed and (theirs := _difference(policy, size, mode, [s for _, s in found])):
        warn(
            f"Training sees {', '.join(changed)} at {size} by {mode}, but a deployed {policy.type} "
            f'policy {theirs}. Pass live frames through roboreel.resize(frame, {size}, "{mode}").'
        )
    return loading.model_copy(update={"resize": mode, "image_size": size})


def _difference(
    policy: Any, size: tuple[int, int], mode: ResizeMode, stored: Sequence[tuple[int, ...]]
) -> str | None:
    """What the policy does to a full frame, if that is not what we do."""
    if (own := _own_resizing(policy)) is None:
        is_known = policy.type in (*_OWN_RESIZING, *_SMALL)
        return f"{'does' if is_known else 'may'} not resize them that way"
    if own != (size, mode):
        return f"resizes them to {own[0]} by {own[1]}"
    if policy.type == "evo1":
        return "resizes them with a bicubic filter, so fine detail differs"
    is_shrunk = any(height > size[0] or width > size[1] for height, width in stored)
    if is_shrunk and policy.type in _WITHOUT_ANTIALIASING:
        return "shrinks them without antialiasing, so fine detail differs"
    return None


def is_given_imagenet_statistics(config: Any) -> bool:
    """Whether the config asks for them, and they are all that the policy needs of a camera."""
    is_enough = _normalisation(config.policy, "VISUAL") in ("IDENTITY", "MEAN_STD")
    return bool(config.dataset.use_imagenet_stats) and is_enough


def neutral(policy: Any, key: str, found: Statistics) -> Array:
    """The values of a key that the policy's normalisation turns into 0."""
    kind = {ACTION: "ACTION", _ENVIRONMENT: "ENV"}.get(key, "STATE")
    names = _CENTRES.get(_normalisation(policy, kind), ())
    values = [found[name] for name in names] or [np.zeros_like(found["mean"])]
    return np.asarray(np.mean(values, axis=0), np.float32)


def _normalisation(policy: Any, kind: str) -> str:
    mode = getattr(policy, "normalization_mapping", {}).get(kind, "IDENTITY")
    return str(getattr(mode, "name", mode))
