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
from typing import Any

from roboreel._core.errors import UsageError
from roboreel._integrations.lerobot import hooks
from roboreel._integrations.lerobot.arguments import Arguments
from roboreel._integrations.lerobot.augmentation import Augmentation, choose_augmentation
from roboreel._integrations.lerobot.checkpoints import warn_if_changed
from roboreel._integrations.lerobot.meta_folder import STORAGE_FORMAT
from roboreel._integrations.lerobot.parsing import as_usage_error, keep_local, parse_config
from roboreel._integrations.lerobot.preparing import (
    Bars,
    has_sample_weights,
    prepare_one,
    prepare_several,
)
from roboreel._integrations.lerobot.recipe import Loading
from roboreel._integrations.lerobot.sections import check_sections, make_recipe, require_policy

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
        require_policy(arguments)
    keep_local(arguments.flags, has_trackio=not is_legacy)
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
    _train_on_our_data(trainer, arguments, bars, is_legacy=is_legacy)


def _train_on_our_data(trainer: Any, arguments: Arguments, bars: Bars, *, is_legacy: bool) -> None:
    named = arguments.take_named_episodes()
    config = parse_config(trainer, arguments)
    _require_local(config)
    settings = config.dataset
    recipe = make_recipe(arguments, settings, is_weighted=has_sample_weights(config))
    _require_support(loading := recipe.loading, is_legacy=is_legacy)
    if loading.config and config.eval_steps > 0:
        settings.eval_split = 0.5  # LeRobot insists on a share. The config's own split is used.
    with as_usage_error(type(config)):
        (checked := copy.deepcopy(config)).validate()  # Loads the config of a pretrained policy.
    checked.dataset = settings
    if is_legacy:
        prepare_one(checked, recipe, named, Augmentation(), bars)
        trainer.make_dataset = importlib.import_module(f"{__package__}.legacy").TrainingDataset
        trainer.train(config)
        return
    importlib.import_module("lerobot.datasets").register_dataset_reader(
        STORAGE_FORMAT, f"{__package__}.reader"
    )
    augmentation = choose_augmentation(
        loading.image_transforms,
        settings.image_transforms,
        may_hand_over=loading.is_one_source and loading.shuffle is True,
    )
    with contextlib.ExitStack() as stack:
        if loading.is_one_source:
            prepare_one(checked, recipe, named, augmentation, bars)
        else:
            data = prepare_several(checked, recipe, augmentation, bars)
            stack.enter_context(hooks.own_datasets(trainer, data))
        if config.resume:
            warn_if_changed(arguments, settings.root)
        if not augmentation.is_lerobots:
            stack.enter_context(hooks.own_loaders(trainer, loading, augmentation))
        settings.subfolder = settings.storage_options = None  # The recipe has these now.
        settings.repo_type = "dataset"
        trainer.train(config)


def _require_local(config: Any) -> None:
    """For a remote job, LeRobot would upload our meta folder as the dataset."""
    if (job := getattr(config, "job", None)) is not None and job.is_remote:
        raise UsageError(
            f"job.target={job.target} runs LeRobot elsewhere, without roboreel. Convert the data"
            " and pass --ori, or leave job.target out."
        )


def _require_support(loading: Loading, *, is_legacy: bool) -> None:
    newer = {
        "shuffle: rolling": loading.shuffle == "rolling",
        "datasets": loading.datasets,
        "config": loading.config,
        "image_transforms": loading.image_transforms,
        "processes": loading.processes,
    }
    if is_legacy and (used := [name for name, value in newer.items() if value]):
        raise UsageError(f"roboreel.{used[0]} needs LeRobot 0.7 or later. {_INSTALL}")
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
