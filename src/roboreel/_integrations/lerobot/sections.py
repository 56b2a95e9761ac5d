"""From a training config's sections to a recipe."""

from __future__ import annotations

import json
import os
from typing import Any

from roboreel._core.errors import UsageError
from roboreel._core.notices import warn
from roboreel._formats.lerobot.info import INFO_PATH
from roboreel._formats.messages.mapping import McapMapping
from roboreel._integrations.lerobot.arguments import Arguments
from roboreel._integrations.lerobot.augmentation import built
from roboreel._integrations.lerobot.checkpoints import (
    has_recipe,
    is_meta_folder,
    names_other_data,
    saved_dataset,
)
from roboreel._integrations.lerobot.hub import find_dataset
from roboreel._integrations.lerobot.members import absolute_beside, check_members
from roboreel._integrations.lerobot.recipe import Loading, Recipe
from roboreel._source.edits import parse_edits
from roboreel._storage.files import is_url
from roboreel._storage.folders import Folder
from roboreel._storage.yaml import parse_value

_OTHER_CONFIGS = {
    "is a shape_meta config. Name it in a training config, as roboreel: {config: FILE}": (
        "shape_meta",
        "embodiment_datasets",
        "processor",
        "processors",
        "defaults",
    ),
    "is a mapping, as -c of the other commands takes it. Indent it under mcap: in a training"
    " config": ("states", "actions", "images", "format", "options"),
    "is a recipe for sample and bench. Put its image_transforms under roboreel: in a training"
    " config": ("image_transforms", "transform"),
}
_NOT_BESIDE = {
    "datasets": ("config", "overrides", "format", "options"),
    "config": ("image_size", "resize", "fps", "edits", "format", "options", "image_transforms"),
}


def require_policy(arguments: Arguments) -> None:
    """A config that names no policy is most likely for another command."""
    words = {word for name in arguments.flags for word in name.split(".")}
    if arguments.config is None or words & {"config_path", "reward_model"}:
        return
    if any(name.partition(".")[0] == "policy" for name in arguments.flags):
        return
    for kind, signs in _OTHER_CONFIGS.items():
        if words.intersection(signs) and "dataset" not in words:
            raise UsageError(f"{arguments.config} {kind}, beside policy: {{type: act}}.")
    raise UsageError(f"{arguments.config} names no policy. Add one, as in policy: {{type: act}}.")


def _check_data(loading: Loading, arguments: Arguments) -> None:
    where, given = arguments.where("roboreel"), arguments.sections.get("roboreel", {})
    built(loading.image_transforms, f"{where}.image_transforms")
    if loading.datasets is not None:
        check_members(loading.datasets, f"{where}.datasets")
    if loading.fps and not (loading.datasets or "config_path" in arguments.flags):
        raise UsageError(f"{where}.fps is for datasets. Resample one with edits: [resample: FPS].")
    for name, others in _NOT_BESIDE.items():
        odd = [f"roboreel.{other}" for other in others if given.get(other)]
        odd += ["mcap"] * ("mcap" in arguments.sections)
        odd += [flag for flag in _OF_ONE_DATASET if arguments.flags.get(flag) not in (None, "null")]
        if given.get(name) and odd:
            place = "a dataset's entry" if name == "datasets" else "that config"
            raise UsageError(f"{where}.{name} cannot be used with {odd[0]}. Set that in {place}.")
    if loading.config and parse_value(arguments.flags.get("dataset.eval_split") or "0"):
        raise UsageError(
            f"dataset.eval_split cannot be used with {where}.config. Set val_set_proportion there."
        )
    root = arguments.flags.get("dataset.root")
    if not loading.is_one_source and root not in (None, "null") and not is_meta_folder(root):
        warn(f"dataset.root is not read, since {where} names the data.")


_OF_ONE_DATASET = ("dataset.episodes", "dataset.exclude_episodes", "dataset.subfolder")


def _with_paths_found(loading: Loading, config: str) -> Loading:
    return loading.model_copy(
        update={
            "datasets": loading.datasets and [each.found(config) for each in loading.datasets],
            "config": loading.config and absolute_beside(config, loading.config),
        }
    )


def check_sections(arguments: Arguments) -> None:
    """Find the mistakes that show without LeRobot, which is slow to import."""
    loading = Loading.parse(arguments.sections.get("roboreel", {}), arguments.where("roboreel"))
    parse_edits(loading.edits, arguments.where("edits"))
    _check_data(loading, arguments)
    # Beside a checkpoint or its meta folder, the section may be a few overrides.
    is_whole = "config_path" not in arguments.flags and not has_recipe(
        arguments.flags.get("dataset.root")
    )
    if is_whole and "mcap" in arguments.sections:
        McapMapping.parse(arguments.sections["mcap"], arguments.where("mcap"))


def make_recipe(arguments: Arguments, dataset: Any, *, is_weighted: bool = False) -> Recipe:
    """From the sections, and LeRobot's `dataset` settings: those of a checkpoint if it resumes.

    Of a dataset on the Hub the chosen episodes are fetched, or all if it `is_weighted` by scores.
    """
    mcap, loading = (arguments.sections.get(name) for name in ("mcap", "roboreel"))
    settings = _with_paths_found(
        Loading.parse(loading or {}, arguments.where("roboreel")), arguments.config or ""
    )
    options = getattr(dataset, "storage_options", None)
    if names_other_data(arguments, dataset):
        dataset.root = None
    if has_recipe(root := dataset.root):
        stored = _overridden(Recipe.stored_in(root), settings, arguments)
        return stored.model_copy(update={"storage_options": options or stored.storage_options})
    if is_meta_folder(root):
        if arguments.config is None and not arguments.sections:
            raise UsageError(
                f"{root} is gone, and it said where this checkpoint's data is. Give the run's"
                " config as well, with -c."
            )
        dataset.root = None

    recipe = Recipe(paths=[], loading=settings, storage_options=options)
    if arguments.config is None and has_recipe(earlier := saved_dataset(arguments).get("root")):
        recipe = _moved(_overridden(Recipe.stored_in(str(earlier)), settings, arguments), arguments)
        recipe = recipe.model_copy(update={"storage_options": options or recipe.storage_options})
        if recipe.mcap is not None:
            mcap = recipe.mcap.model_dump() | {"data_root": (mcap or {}).get("data_root")}
    if not recipe.loading.is_one_source:
        return recipe
    mapping = None if mcap is None else McapMapping.parse(mcap, arguments.where("mcap"))
    paths, join = _paths(dataset, mapping, is_weighted=is_weighted)
    return recipe.model_copy(update={"paths": paths, "join": join, "mcap": mapping})


def _moved(recipe: Recipe, arguments: Arguments) -> Recipe:
    """What holds of a checkpoint's recipe when its data is in another place."""
    is_named_anew = arguments.sections.get("roboreel", {}).keys() & {"datasets", "config"}
    if not (recipe.loading.is_one_source or is_named_anew):
        raise UsageError(
            "This checkpoint's data is named in its roboreel: section, which dataset.root and"
            " dataset.repo_id do not change. Give a config with the new paths, with -c."
        )
    is_chosen_anew = arguments.flags.keys() & {"dataset.episodes", "dataset.exclude_episodes"}
    return recipe.model_copy(update={"before_edits": None}) if is_chosen_anew else recipe


def _paths(
    dataset: Any, mapping: McapMapping | None, *, is_weighted: bool
) -> tuple[list[str], list[str]]:
    """Those to concatenate, and those to join."""
    names = _listed(dataset.repo_id)
    if mapping is None:
        chosen = None if is_weighted or len(names) > 1 else getattr(dataset, "episodes", None)
        return [_absolute(_find(name, dataset, chosen)) for name in names], []
    roots = (
        _listed(mapping.data_root)
        if mapping.data_root
        else [os.path.join(dataset.root or ".", name, *_subfolder(dataset)) for name in names]
    )
    first, *others = (_absolute(path) for path in roots)
    for path in (first, *others):
        if not mapping.data_root and not is_url(path) and not os.path.exists(path):
            raise UsageError(
                f"{path} does not exist. The recordings are looked for in"
                " dataset.root/dataset.repo_id."
            )
    return ([first, *others], []) if mapping.concatenate else ([first], others)


def _overridden(recipe: Recipe, settings: Loading, arguments: Arguments) -> Recipe:
    """A stored recipe, with those of the sections' settings that were given."""
    stored, mcap = json.loads(recipe.model_dump_json()), arguments.sections.get("mcap")
    stored["loading"] |= settings.model_dump(include=set(arguments.sections.get("roboreel", ())))
    if mcap and stored["mcap"]:
        stored["mcap"] |= mcap
    return Recipe.parse(stored, arguments.where("roboreel"))


def _absolute(path: str) -> str:
    return path if is_url(path) else Folder.at(path).path


def _subfolder(dataset: Any) -> list[str]:
    return [dataset.subfolder] if getattr(dataset, "subfolder", None) else []


def _find(name: str, dataset: Any, episodes: list[int] | None) -> str:
    """A local folder is taken as it is, so that opening it can say what it lacks."""
    root, inner = dataset.root, _subfolder(dataset)
    if root is None and getattr(dataset, "repo_type", None) == "bucket":
        root = f"hf://buckets/{name}"
    if root and "://" not in root:
        named, own = (os.path.expanduser(os.path.join(root, *p, *inner)) for p in ([name], []))
        is_part = _is_lerobot(own) and not _is_lerobot(named)  # As its data/ is, by that name.
        if os.path.exists(named) and not is_part:
            return named
        if inner and os.path.exists(own):
            return own
    subfolder = next(iter(inner), None)
    return find_dataset(name, root, dataset.revision, episodes=episodes, subfolder=subfolder)


def _is_lerobot(folder: str) -> bool:
    return os.path.exists(f"{folder}/{INFO_PATH}")


def _listed(given: Any) -> list[str]:
    """A name, a list or mapping of names, or a list written as a string."""
    parsed = parse_value(given) if isinstance(given, str) and given.startswith("[") else given
    names = [str(name) for name in parsed] if isinstance(parsed, list | dict) else [str(parsed)]
    if not names:
        raise UsageError("dataset.repo_id is an empty list. Name a dataset.")
    return names
