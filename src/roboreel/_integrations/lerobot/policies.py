"""What LeRobot's policies need of their data, checked before a model is built."""

from __future__ import annotations

from typing import Any

from roboreel._core.errors import UsageError
from roboreel._core.notices import warn
from roboreel._formats.messages.mapping import ACTION, STATE
from roboreel._integrations.lerobot.recipe import Loading
from roboreel._media.resize import ResizeMode
from roboreel._source.source import Source

_NEED_STATE = {"act", "diffusion", "groot", "pi0", "pi05", "pi0_fast", "smolvla", "tdmpc", "vqbet"}
_NEED_SIGHT, _ENVIRONMENT = {"act", "diffusion"}, "observation.environment_state"
_NEED_TASK = {"groot", "pi0", "pi05", "pi0_fast", "smolvla", "wall_x", "xvla"}
_TEXT_SETTINGS = ("tokenizer_max_length", "tokenizer_name", "text_tokenizer_name", "vlm_model_name")
_OWN_RESIZING: dict[str, ResizeMode] = {"image_resolution": "pad", "resize_shape": "stretch"}


def require_inputs(policy: Any, source: Source, renamed: dict[str, str], *, is_mcap: bool) -> None:
    keys = {renamed.get(key, key) for key in source.features}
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
                f"The {policy.type} policy needs {key}, which {source.name} does not give. {remedy}"
            )
    if policy.type in _NEED_SIGHT and not source.camera_keys and _ENVIRONMENT not in keys:
        remedy = " List one under mcap.images." if is_mcap else ""
        raise UsageError(
            f"The {policy.type} policy needs a camera or {_ENVIRONMENT}, but {source.name} gives"
            f" neither.{remedy}"
        )
    if policy.type in _NEED_TASK or any(hasattr(policy, name) for name in _TEXT_SETTINGS):
        _require_tasks(policy.type, source, is_mcap=is_mcap)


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


def follow_resizing(policy: Any, loading: Loading, source: Source) -> Loading:
    """Resize as the policy itself would, and say so if a deployed one would see other images."""
    own = next(
        (
            (tuple(size), mode)
            for name, mode in _OWN_RESIZING.items()
            if (size := getattr(policy, name, None))
        ),
        None,
    )
    mode = loading.resize or (own[1] if own else "stretch")
    size = loading.image_size
    changed = [
        key for key in source.camera_keys if size not in (None, source.frame_spec(key, 0)[:2])
    ]
    if changed and own != (size, mode):
        theirs = f"resizes them to {own[0]} by {own[1]}" if own else "does not resize them that way"
        warn(
            f"Training sees {', '.join(changed)} at {size} by {mode}, but a deployed {policy.type} "
            f'policy {theirs}. Pass live frames through roboreel.resize(frame, {size}, "{mode}").'
        )
    return loading.model_copy(update={"resize": mode})


def takes_imagenet_statistics(policy: Any) -> bool:
    """Whether a mean and a std are all that the policy's normalisation asks of a camera."""
    mode = getattr(policy, "normalization_mapping", {}).get("VISUAL", "IDENTITY")
    return getattr(mode, "name", mode) in ("IDENTITY", "MEAN_STD")
