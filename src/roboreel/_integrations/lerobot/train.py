"""LeRobot's own trainer, on any source."""

from __future__ import annotations

import argparse
import contextlib
import copy
import dataclasses
import importlib
import importlib.metadata
import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from roboreel._formats.mcap.mapping import McapMapping
from roboreel._integrations.lerobot import policies
from roboreel._integrations.lerobot.arguments import Arguments
from roboreel._integrations.lerobot.meta_folder import STORAGE_FORMAT, write_meta_folder
from roboreel._integrations.lerobot.recipe import make_recipe
from roboreel._model.errors import UsageError, suggest
from roboreel._model.progress import Progress

Bars = Callable[[str], contextlib.AbstractContextManager[Progress]]

_LEGACY = ((0, 4, 3), (0, 4, 4))
_INSTALL = (
    "On Python 3.12 or later run \"pip install 'lerobot[training]>=0.7'\"; "
    'on 3.10 or 3.11, "pip install lerobot==0.4.4".'
)
_HINTS = {
    "'repo_id' argument missing": "Set policy.push_to_hub: false, or give policy.repo_id.",
    "already exists and resume is": (
        "To go on, pass --resume=true"
        " --config_path=OUTPUT_DIR/checkpoints/last/pretrained_model/train_config.json."
    ),
}
log = logging.getLogger("roboreel")


def train(arguments: Arguments, bars: Bars) -> None:
    for name, value in arguments.environment.items():
        os.environ.setdefault(name, value)
    is_legacy = _is_legacy()
    log.info("Loading LeRobot.")
    try:
        trainer: Any = importlib.import_module("lerobot.scripts.lerobot_train")
    except ImportError as error:
        raise UsageError(f"LeRobot's trainer cannot be imported ({error}). {_INSTALL}") from error
    if arguments.original or arguments.wants_help:
        if (
            arguments.original
            and "dataset.video_backend" not in arguments.flags
            and not _has_torchcodec()
        ):
            arguments.flags["dataset.video_backend"] = "pyav"
        sys.argv = ["roboreel train", *arguments.argv(), *["--help"] * arguments.wants_help]
        trainer.main()
        return

    config = _parse(trainer, arguments)
    _point_at_our_data(config, arguments, bars)
    if is_legacy:
        trainer.make_dataset = importlib.import_module(f"{__package__}.legacy").TrainingDataset
    else:
        importlib.import_module("lerobot.datasets").register_dataset_reader(
            STORAGE_FORMAT, f"{__package__}.reader"
        )
    trainer.train(config)


def _is_legacy() -> bool:
    try:
        installed = importlib.metadata.version("lerobot")
    except importlib.metadata.PackageNotFoundError as error:
        raise UsageError(f"Training needs LeRobot. {_INSTALL}") from error
    version = tuple(int(part) for part in re.findall(r"\d+", installed)[:3])
    if version not in _LEGACY and version < (0, 7):
        raise UsageError(
            f"LeRobot {installed} is installed, but training needs 0.4.3, 0.4.4, or 0.7 or later."
            f" {_INSTALL}"
        )
    return version in _LEGACY


def _has_torchcodec() -> bool:
    try:
        importlib.import_module("torchcodec.decoders")
    except (ImportError, RuntimeError, OSError):
        return False
    return True


def _parse(trainer: Any, arguments: Arguments) -> Any:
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
    with _as_usage_error(trainer.TrainPipelineConfig):
        return trainer.parser.wrap()(take)()


@contextlib.contextmanager
def _as_usage_error(config_type: Any) -> Iterator[None]:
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


def _point_at_our_data(config: Any, arguments: Arguments, bars: Bars) -> None:
    settings = config.dataset
    with _as_usage_error(type(config)):
        (checked := copy.deepcopy(config)).validate()  # Loads the config of a pretrained policy.
    policy = checked.policy
    recipe = make_recipe(arguments, settings.repo_id, settings.root, settings.revision)
    with bars("Indexing") as progress:
        source = recipe.open(
            settings.episodes,
            exclude=getattr(settings, "exclude_episodes", None),
            progress=progress,
        )
    if not source.num_frames:
        raise UsageError(f"The chosen episodes of {source.name} have no frames.")
    if policy is not None:
        policies.require_inputs(policy, source, config.rename_map, is_mcap=recipe.mcap is not None)
        recipe = recipe.model_copy(
            update={"loading": policies.follow_resizing(policy, recipe.loading, source)}
        )
    is_supplied = settings.use_imagenet_stats and policies.takes_imagenet_statistics(policy)
    measured = [key for key in source.camera_keys if not is_supplied or source.features[key].unit]
    with bars("Measuring") as progress:
        settings.root = str(write_meta_folder(recipe, source, measured, progress))
    settings.repo_id = re.sub(r"[^\w./-]+", "_", settings.repo_id).strip("_")
    if source.episode_indices[-1] >= len(source.episodes) or settings.episodes is not None:
        settings.episodes = source.episode_indices.tolist()
    if getattr(settings, "exclude_episodes", None):
        settings.exclude_episodes = None
