"""LeRobot's own trainer, on any source."""

from __future__ import annotations

import contextlib
import copy
import importlib
import importlib.metadata
import logging
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from roboreel._core.errors import UsageError
from roboreel._core.progress import Progress
from roboreel._integrations.lerobot import policies
from roboreel._integrations.lerobot.arguments import Arguments
from roboreel._integrations.lerobot.meta_folder import STORAGE_FORMAT, write_meta_folder
from roboreel._integrations.lerobot.parsing import as_usage_error, parse_config
from roboreel._integrations.lerobot.recipe import Loading, Recipe, check_sections, make_recipe
from roboreel._integrations.lerobot.relative import relative_actions
from roboreel._integrations.lerobot.rolling import rolling_sampler

Bars = Callable[[str], contextlib.AbstractContextManager[Progress]]

_LEGACY = ((0, 4, 3), (0, 4, 4))
_INSTALL = (
    "On Python 3.12 or later run \"pip install 'lerobot[training]>=0.7'\"; "
    'on 3.10 or 3.11, "pip install lerobot==0.4.4".'
)
log = logging.getLogger("roboreel")


def train(arguments: Arguments, bars: Bars) -> None:
    for name, value in arguments.environment.items():
        os.environ.setdefault(name, os.path.expanduser(value))
    is_legacy = _is_legacy()
    if not (arguments.original or arguments.wants_help):
        check_sections(arguments)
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

    named = arguments.take_named_episodes()
    config = parse_config(trainer, arguments)
    settings = config.dataset
    recipe = make_recipe(arguments, settings.repo_id, settings.root, settings.revision)
    _require_shuffle(recipe.loading, is_legacy=is_legacy)
    _point_at_our_data(config, recipe, named, bars)
    if is_legacy:
        trainer.make_dataset = importlib.import_module(f"{__package__}.legacy").TrainingDataset
    else:
        importlib.import_module("lerobot.datasets").register_dataset_reader(
            STORAGE_FORMAT, f"{__package__}.reader"
        )
    is_rolling = recipe.loading.shuffle == "rolling"
    with rolling_sampler(trainer, recipe.loading) if is_rolling else contextlib.nullcontext():
        trainer.train(config)


def _require_shuffle(loading: Loading, *, is_legacy: bool) -> None:
    if loading.shuffle == "rolling" and is_legacy:
        raise UsageError(f"roboreel.shuffle: rolling needs LeRobot 0.7 or later. {_INSTALL}")
    if loading.shuffle != "rolling" and (loading.echo > 1 or loading.shuffle_window):
        raise UsageError(
            "roboreel.echo and roboreel.shuffle_window need roboreel.shuffle: rolling."
        )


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


def _point_at_our_data(
    config: Any, recipe: Recipe, named: dict[str, list[int | str]], bars: Bars
) -> None:
    settings = config.dataset
    with as_usage_error(type(config)):
        (checked := copy.deepcopy(config)).validate()  # Loads the config of a pretrained policy.
    policy = checked.policy
    episodes = named.get("episodes", settings.episodes)
    exclude = named.get("exclude_episodes", getattr(settings, "exclude_episodes", None))
    if recipe.loading.edits and recipe.before_edits is None:
        recipe = recipe.model_copy(update={"before_edits": (episodes, exclude)})
        episodes = exclude = None
    with bars("Indexing") as progress:
        source = recipe.open(episodes, exclude=exclude, progress=progress)
    if not source.num_frames:
        raise UsageError(f"The chosen episodes of {source.name} have no frames.")
    relative, is_mcap = None, recipe.mcap is not None
    if policy is not None:
        policies.require_inputs(policy, source, config.rename_map, is_mcap=is_mcap)
        relative = relative_actions(policy, source, config.rename_map, is_mcap=is_mcap)
        recipe = recipe.model_copy(
            update={"loading": policies.follow_resizing(policy, recipe.loading, source)}
        )
    is_supplied = settings.use_imagenet_stats and policies.takes_imagenet_statistics(policy)
    measured = [key for key in source.camera_keys if not is_supplied or source.features[key].unit]
    with bars("Measuring") as progress:
        settings.root = str(write_meta_folder(recipe, source, measured, relative, progress))
    settings.repo_id = re.sub(r"[^\w./-]+", "_", settings.repo_id).strip("_")
    if source.episode_indices[-1] >= len(source.episodes) or settings.episodes is not None or named:
        settings.episodes = source.episode_indices.tolist()
    if getattr(settings, "exclude_episodes", None):
        settings.exclude_episodes = None
