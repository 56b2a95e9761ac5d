"""The dataset factory for LeRobot 0.4, which has no hook for readers."""

from __future__ import annotations

from typing import Any

import torch
from lerobot.datasets import factory
from lerobot.datasets.lerobot_dataset import LeRobotDatasetMetadata
from lerobot.datasets.transforms import ImageTransforms

from roboreel._integrations.lerobot.recipe import Recipe
from roboreel._integrations.lerobot.samples import LeRobotSamples


class TrainingDataset(LeRobotSamples):
    episodes = None
    """The meta folder gives unchosen episodes no rows, so the sampler may take them all."""

    def __init__(self, config: Any) -> None:
        settings = config.dataset
        self.meta = LeRobotDatasetMetadata(settings.repo_id, root=settings.root)
        recipe = Recipe.stored_in(settings.root)
        source = recipe.open(settings.episodes)
        self.num_frames = source.num_frames
        self.num_episodes = len(source.episodes)
        super().__init__(
            source,
            factory.resolve_delta_timestamps(config.policy, self.meta),
            ImageTransforms(settings.image_transforms)
            if settings.image_transforms.enable
            else None,
            **recipe.dataset_options(),
        )
        for key in source.camera_keys:
            if settings.use_imagenet_stats and source.features[key].unit is None:
                imagenet = {
                    name: torch.tensor(values) for name, values in factory.IMAGENET_STATS.items()
                }
                self.meta.stats.setdefault(key, {}).update(imagenet)
