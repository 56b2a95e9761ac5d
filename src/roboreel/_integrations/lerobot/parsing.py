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
        return trainer.parser.wrap()(take)()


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
        hint = _hint(said, [field.name for field in dataclasses.fields(config_type)])
        raise UsageError(
            f"LeRobot refuses these settings: {said.rstrip('.')}. {hint}".rstrip()
        ) from error
    sys.stderr.write(printed.getvalue())


def _hint(said: str, settings: list[str]) -> str:
    if unknown := re.match(r"unrecognized arguments: --(\w+)", said):
        if unknown[1] in McapMapping.model_fields:
            return f"Indent {unknown[1]} under mcap."
        if unknown[1] not in settings:
            return suggest(unknown[1], settings)
        return '"roboreel train -h" lists them.'
    return next((hint for sign, hint in _HINTS.items() if sign in said), "")
