"""Opening, checking and measuring a run's data, and pointing LeRobot's config at the result."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from roboreel._core.errors import UsageError
from roboreel._core.progress import Progress
from roboreel._integrations.lerobot import policies
from roboreel._integrations.lerobot.augmentation import Augmentation
from roboreel._integrations.lerobot.checkpoints import plain_name
from roboreel._integrations.lerobot.configured import ConfiguredData
from roboreel._integrations.lerobot.members import open_members
from roboreel._integrations.lerobot.meta_folder import episodes_end_to_end, store, write_meta_folder
from roboreel._integrations.lerobot.mixed import MixedData
from roboreel._integrations.lerobot.recipe import Recipe
from roboreel._integrations.lerobot.relative import relative_actions

Bars = Callable[[str], contextlib.AbstractContextManager[Progress]]
Named = dict[str, list[int | str]]


def has_sample_weights(config: Any) -> bool:
    """Whether they come from scores, which name each row of the whole, unedited dataset."""
    return getattr(getattr(config, "sample_weighting", None), "type", None) == "rabc"


def prepare_one(
    config: Any, recipe: Recipe, named: Named, augmentation: Augmentation, bars: Bars
) -> None:
    settings, policy = config.dataset, config.policy
    episodes = named.get("episodes", settings.episodes)
    exclude = named.get("exclude_episodes", getattr(settings, "exclude_episodes", None))
    if recipe.loading.edits and has_sample_weights(config):
        raise UsageError(
            "sample_weighting reads scores of the unedited rows, so it cannot be used with edits."
            " Convert the edited dataset, and score that."
        )
    if recipe.loading.edits and recipe.before_edits is None:
        recipe = recipe.model_copy(update={"before_edits": (episodes, exclude)})
        episodes = exclude = None
    with bars("Indexing") as progress:
        source = recipe.open(episodes, exclude=exclude, progress=progress)
        listed = recipe.open(None, progress=progress) if has_sample_weights(config) else None
    if not source.num_frames:
        raise UsageError(f"The chosen episodes of {source.name} have no frames.")
    relative, is_mcap = None, recipe.mcap is not None
    if policy is not None:
        policies.require_inputs(policy, source, config.rename_map, is_mcap=is_mcap)
        relative = relative_actions(policy, source, config.rename_map, is_mcap=is_mcap)
        recipe = recipe.model_copy(
            update={"loading": policies.follow_resizing(policy, recipe.loading, source)}
        )
    augmentation.check([source], recipe.dataset_options())
    is_supplied = policies.is_given_imagenet_statistics(config)
    measured = [key for key in source.camera_keys if not is_supplied or source.features[key].unit]
    with bars("Measuring") as progress:
        settings.root = str(write_meta_folder(recipe, source, measured, relative, progress, listed))
    settings.repo_id = plain_name(settings.repo_id)
    is_part = source.episode_indices[-1] >= len(source.episodes) or (listed is not None and exclude)
    if is_part or settings.episodes is not None or named:
        settings.episodes = source.episode_indices.tolist()
    if getattr(settings, "exclude_episodes", None):
        settings.exclude_episodes = None


def prepare_several(
    config: Any, recipe: Recipe, augmentation: Augmentation, bars: Bars
) -> MixedData | ConfiguredData:
    """For `roboreel.datasets` or `roboreel.config`."""
    _refuse_settings_of_one_dataset(config, is_configured=bool(recipe.loading.config))
    data: MixedData | ConfiguredData
    with bars("Indexing") as progress:
        if recipe.loading.config:
            data = ConfiguredData(recipe.loading, config, progress)
            name = recipe.loading.config
            policies.require_features(config.policy, data.features, name, config.rename_map)
        else:
            data = _mixed(config, recipe, augmentation, progress)
    with bars("Measuring") as progress:
        found = data.measure(progress)
    episodes = episodes_end_to_end(data.sources)
    folder = store(recipe, data.fps, data.features, found, episodes, data.tasks, {})
    config.dataset.root = str(folder)
    return data


def _mixed(
    config: Any, recipe: Recipe, augmentation: Augmentation, progress: Progress
) -> MixedData:
    loading = recipe.loading
    sources = open_members(
        loading.datasets or (),
        loading.edits,
        loading.fps,
        progress,
        on_mismatch=loading.on_mismatch,
        depth_unit=config.dataset.depth_output_unit,
        storage_options=recipe.storage_options,
    )
    for source in sources:
        policies.require_inputs(config.policy, source, config.rename_map, is_mcap=False)
    policies.warn_of_missing_cameras(config.policy, sources)
    loading = policies.follow_resizing(config.policy, loading, *sources)
    recipe = recipe.model_copy(update={"loading": loading})
    augmentation.check(sources, recipe.dataset_options())
    return MixedData(recipe, sources, config, augmentation)


def _refuse_settings_of_one_dataset(config: Any, *, is_configured: bool) -> None:
    for name in ("reward_model", "sample_weighting"):
        if getattr(config, name, None) is not None:
            raise UsageError(f"{name} reads one dataset's own files. Name it as dataset.repo_id.")
    for name, is_set, instead in (
        (
            "policy.use_relative_actions",
            getattr(config.policy, "use_relative_actions", False),
            "action_state_transforms",
        ),
        ("dataset.image_transforms", config.dataset.image_transforms.enable, "train_transforms"),
    ):
        if is_configured and is_set:
            raise UsageError(f"{name} cannot be used with roboreel.config. Set {instead} there.")
