"""What a checkpoint says of its data. Its `dataset.root` is the meta folder of that run."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from roboreel._core.notices import warn
from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._integrations.lerobot.arguments import Arguments
from roboreel._integrations.lerobot.recipe import RECIPE_PATH, Recipe
from roboreel._storage.documents import read_json
from roboreel._storage.files import File


def saved_dataset(arguments: Arguments) -> dict[str, Any]:
    """The `dataset` settings of a local `--config_path`, before any option changes them."""
    path = arguments.flags.get("config_path") or ""
    if os.path.isdir(path):
        path = f"{path}/train_config.json"
    is_saved = path.endswith(".json") and os.path.isfile(path)
    return dict(read_json(File.at(path)).get("dataset") or {}) if is_saved else {}


def plain_name(repo_id: str) -> str:
    """As a checkpoint has it, whatever path or list was given."""
    return re.sub(r"[^\w./-]+", "_", repo_id).strip("_")


def names_other_data(arguments: Arguments, dataset: Any) -> bool:
    """Whether options name another dataset than the checkpoint's, but leave its root."""
    if (saved := saved_dataset(arguments)).get("root") != dataset.root or not has_recipe(
        dataset.root
    ):
        return False
    recipe, subfolder = Recipe.stored_in(dataset.root), getattr(dataset, "subfolder", None)
    data_root = arguments.sections.get("mcap", {}).get("data_root")
    return (
        plain_name(dataset.repo_id) != plain_name(saved["repo_id"])
        or dataset.revision != saved.get("revision")
        or data_root not in (None, recipe.mcap and recipe.mcap.data_root)
        or not all(Path(path).match(subfolder) for path in recipe.paths if subfolder)
    )


def is_meta_folder(root: str | None) -> bool:
    """By its path, which may be that of another machine."""
    return Path(root or "").parts[-3:-1] == ("roboreel", "lerobot")


def has_recipe(root: str | None) -> bool:
    return root is not None and os.path.exists(f"{root}/{RECIPE_PATH}")


def warn_if_changed(arguments: Arguments, now: str) -> None:
    """`now` is the meta folder of the run that resumes."""
    if not has_recipe(earlier := saved_dataset(arguments).get("root")):
        return
    before, after = (read_json(File.at(f"{r}/{INFO_PATH}"))["total_frames"] for r in (earlier, now))
    if before != after:
        warn(
            f"The data had {before:,} frames at the checkpoint and has {after:,} now, so the order"
            " of samples changes. The policy keeps the checkpoint's statistics."
        )
