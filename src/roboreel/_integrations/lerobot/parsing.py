"""Our arguments through LeRobot's parser, with its refusals cut to one line."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import importlib
import importlib.metadata
import io
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from roboreel._core.errors import UsageError, suggest
from roboreel._formats.messages.mapping import McapMapping
from roboreel._integrations.lerobot.arguments import Arguments

_HINTS = {
    "'repo_id' argument missing": "Set policy.push_to_hub: false, or give policy.repo_id.",
    "already exists and resume is": (
        "To go on, pass --resume=true"
        " --config_path=OUTPUT_DIR/checkpoints/last/pretrained_model/train_config.json."
    ),
}


def parse_config(trainer: Any, arguments: Arguments) -> Any:
    """LeRobot's config, by LeRobot's parser. It reads `sys.argv`, now and again later."""
    flags = arguments.flags
    if "config_path" not in flags and (arguments.sections.get("mcap") or {}).get("data_root"):
        flags.setdefault("dataset.repo_id", "mcap")
    ours = arguments.sections.get("roboreel") or {}
    if "config_path" not in flags and (ours.get("datasets") or ours.get("config")):
        flags.setdefault("dataset.repo_id", "mixture")
    # Streaming was how mcap-data-loader avoided the sampler; we shuffle exactly.
    flags["dataset.streaming"] = "false"
    if (repo_id := flags.get("dataset.repo_id")) is not None:
        flags["dataset.repo_id"] = json.dumps(repo_id)  # Text, even if it looks like a list.
    sys.argv = ["roboreel train", *arguments.argv()]
    trainer.register_third_party_plugins()

    def take(config: Any) -> Any:
        return config

    take.__annotations__["config"] = trainer.TrainPipelineConfig
    with as_usage_error(trainer.TrainPipelineConfig):
        config = trainer.parser.wrap()(take)()
    tracking = getattr(config, "trackio", None)
    if tracking and not tracking.space_id and "trackio.push_to_hub" not in flags:
        tracking.push_to_hub = False  # A checkpoint may hold LeRobot's default.
    return config


def keep_local(flags: dict[str, str | None], *, has_trackio: bool) -> None:
    """LeRobot uploads the model and the logs by default. Here that takes a place, or a yes."""
    if "config_path" in flags:
        return
    for model in {name.partition(".")[0] for name in flags} & {"policy", "reward_model"}:
        if flags.get(f"{model}.repo_id") in (None, "null"):
            flags.setdefault(f"{model}.push_to_hub", "false")
    if has_trackio and flags.get("trackio.space_id") in (None, "null"):
        flags.setdefault("trackio.push_to_hub", "false")


@contextlib.contextmanager
def as_usage_error(config_type: Any) -> Iterator[None]:
    """LeRobot's refusal as one line, without the thousand that its parser prints."""
    refusal, printed = importlib.import_module("draccus.utils").DraccusException, io.StringIO()
    try:
        with contextlib.redirect_stderr(printed):
            yield
    except (refusal, argparse.ArgumentError, ValueError, OSError, SystemExit) as error:
        said = str(error.__cause__ or error)
        if isinstance(error, SystemExit):
            said = printed.getvalue().strip().rpartition("error: ")[2]
        hint = _policy_hint(said) or _hint(
            said, [field.name for field in dataclasses.fields(config_type)]
        )
        raise UsageError(
            f"LeRobot refuses these settings: {said.rstrip('.')}. {hint}".rstrip()
        ) from error
    sys.stderr.write(printed.getvalue())


def _policy_hint(said: str) -> str:
    if not (unknown := re.search(r"fields `(\w+)`.* not valid for (\w+)|--policy\.(\w+)", said)):
        return ""
    known = importlib.import_module("lerobot.configs.policies").PreTrainedConfig.get_known_choices()
    chosen = [each for name, each in known.items() if f"--policy.type={name}" in sys.argv]
    chosen = chosen or [each for each in known.values() if each.__name__ == unknown[2]]
    settings = [field.name for each in chosen for field in dataclasses.fields(each)]
    name = unknown[1] or unknown[3]
    return suggest(name, settings) if settings and name not in settings else ""


def _hint(said: str, settings: list[str]) -> str:
    if unknown := re.match(r"unrecognized arguments: --(\w+)", said):
        if unknown[1] in McapMapping.model_fields:
            return f"Indent {unknown[1]} under mcap."
        if unknown[1] == "wandb" and "trackio" in settings:
            return "This LeRobot logs with trackio. Remove the wandb section, or pass -e wandb."
        if unknown[1] not in settings:
            return suggest(unknown[1], settings)
        return '"roboreel train -h" lists them.'
    return next((hint for sign, hint in _HINTS.items() if sign in said), "")
