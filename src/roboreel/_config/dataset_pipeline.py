"""A plain `Dataset`'s resizing and transforms, as a processor saves and runs them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._config.observation import Input, Observation
from roboreel._core.arrays import Array
from roboreel._core.clip import FrameSpec
from roboreel._core.errors import UsageError
from roboreel._core.feature import Feature, value_names
from roboreel._core.settings import Settings
from roboreel._media.resize import Interpolation, ResizeMode
from roboreel._sampling.batches import Batch
from roboreel._sampling.dataset import Dataset
from roboreel._sampling.transforming import BatchPipeline
from roboreel.transforms import NormalizeFeatures
from roboreel.transforms._batches import ACTION
from roboreel.transforms._images import for_evaluation
from roboreel.transforms._pipeline import ImagePipeline
from roboreel.transforms._registry import build, describe


class _Camera(Settings):
    frames: FrameSpec
    interpolation: Interpolation
    transforms: list[Any]


class DatasetDefinition(Settings):
    """All that a saved processor holds. Transforms are as in training, the random ones too."""

    version: int = 0
    fps: float
    features: dict[str, tuple[str, tuple[int, ...]]]
    """The dtype and shape of each numeric feature."""
    names: dict[str, list[str]]
    windows: dict[str, list[int]]
    resize: ResizeMode
    cameras: dict[str, _Camera]
    transforms: list[Any]

    @staticmethod
    def of(dataset: Dataset) -> DatasetDefinition:
        numbers = {key: each for key, each in dataset.features.items() if each.is_numeric}
        chains = {key: pipeline.steps for key, pipeline in dataset.image_pipelines.items()}
        return DatasetDefinition(
            fps=dataset.source.fps,
            features={key: (each.dtype, each.shape) for key, each in numbers.items()},
            names={key: names for key, each in numbers.items() if (names := value_names(each))},
            windows={key: window.tolist() for key, window in dataset.windows.items()},
            resize=dataset.resize,
            cameras={
                key: _Camera(
                    frames=camera.format,
                    interpolation=camera.interpolation,
                    transforms=list(map(describe, chains.get(key, ()))),
                )
                for key, camera in dataset.cameras.items()
            },
            transforms=list(map(describe, dataset.batch_pipeline.steps)),
        )


class DatasetPipeline:
    def __init__(self, definition: DatasetDefinition, where: str) -> None:
        def built(entries: list[Any], name: str) -> list[Any]:
            return [build(entry, f"{where}: {name}[{n}]") for n, entry in enumerate(entries)]

        self.definition = definition
        self._features = {
            key: Feature(dtype, shape, definition.names.get(key))
            for key, (dtype, shape) in definition.features.items()
        }
        windows = {key: np.array(offsets) for key, offsets in definition.windows.items()}
        steps = [step for step in built(definition.transforms, "transforms") if not step.is_random]
        self._steps = BatchPipeline(steps, 0, self._features, windows).steps
        self._images = {
            key: ImagePipeline(for_evaluation(built(camera.transforms, key)), key, camera.frames)
            for key, camera in definition.cameras.items()
        }
        states = {getattr(step, "state", None) for step in steps}
        self.inputs = {
            key: Input(feature.value_shape, len(windows.get(key, ())), feature.names or ())
            for key, feature in self._features.items()
            if key.startswith("observation") or key in states
        } | {
            key: Input((camera.frames.channels,), len(windows.get(key, ())), is_camera=True)
            for key, camera in definition.cameras.items()
        }
        self._action = next((step.action for step in steps if hasattr(step, "action")), ACTION)

    @property
    def statistics(self) -> dict[str, dict[str, Any]]:
        used = (step.statistics for step in self._steps if isinstance(step, NormalizeFeatures))
        return {key: named for statistics in used for key, named in statistics.items()}

    def prepare(self, live: Observation) -> Batch:
        batch = self._states(live)
        for key, camera in self.definition.cameras.items():
            images = live.images(
                key, self._images[key], self.definition.resize, camera.interpolation
            )
            batch[key] = images if self.inputs[key].steps else images[:, 0]
        if (task := live.given.get("task")) is not None:
            batch["task"] = [task] * live.size if isinstance(task, str) else list(task)
        for step in self._steps:
            batch = step(batch)
        return batch

    def restore(
        self, action: Any, shapes: Sequence[tuple[int, ...]], live: Observation, op_mask: Any
    ) -> dict[str, Array]:
        """Each inverse gets the states that its transform gave."""
        key = self._action
        one = self._features[key].value_shape if key in self._features else ()
        action = action.get(key) if isinstance(action, dict) else action
        if action is None or action.shape[action.ndim - len(one) :] != one or op_mask is not None:
            raise UsageError(
                f"Expected {key} with steps of shape {list(one)} and no op_mask, but found"
                f" {list(map(list, shapes))}. Cut off any padding first."
            )
        live.require_one_for_each(shapes, len(one) + (key in self.definition.windows))
        stages = [self._states(live)]
        for step in self._steps:
            stages.append(step(stages[-1]))
        restored = action if live.is_batch else action[None]
        for step, states in zip(reversed(self._steps), reversed(stages), strict=False):
            restored = step.inverse(states | {key: restored})[key]
        return {key: np.asarray(restored, np.float32).reshape(action.shape)}

    def _states(self, live: Observation) -> Batch:
        states = {}
        for key, (shape, steps, _, is_camera, _) in self.inputs.items():
            if not is_camera:
                lead = (live.size, steps) if steps else (live.size,)
                states[key] = (
                    live.numbers(key).reshape(*lead, *shape).astype(self._features[key].dtype)
                )
        return states
