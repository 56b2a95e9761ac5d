"""`roboreel.Processor`: between a robot and a policy, in training and in deployment."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._config.images import ImagePipeline, require_matching_keys
from roboreel._config.numbers import NumberPipeline, WidthCheck
from roboreel._config.observation import Observation
from roboreel._config.sections import Image, Processing, ShapeMeta
from roboreel._core.arrays import Array, Ints
from roboreel._core.errors import UsageError
from roboreel._core.settings import Settings
from roboreel._media.resize import ResizeMode
from roboreel._sampling.base import Batch, flatten, pick
from roboreel._storage.documents import read_json
from roboreel._storage.durable import replacing, writing
from roboreel._storage.files import File, PathLike
from roboreel.transforms import Parts
from roboreel.transforms._base import Kind

FILE_VERSION = 1
_INPUTS = ("proprio", "proprio_dim_is_pad", "pixel_values", "camera_is_pad")


class Definition(Settings):
    """All that a saved processor holds."""

    version: int = FILE_VERSION
    shape_meta: ShapeMeta
    processing: Processing
    action_size: int
    obs_size: int
    resize: ResizeMode
    statistics: dict[str, dict[str, dict[str, Any]]] = {}  # noqa: RUF012
    column_shapes: dict[str, list[int]] = {}  # noqa: RUF012
    """One step of each `lerobot_key`, by which a history of scalars is told from a vector."""
    mixed_shapes: dict[str, list[int]] = {}  # noqa: RUF012
    """Where it was trained beside other robots, the shapes that their inputs were padded to."""


class Processor:
    """One embodiment's transforms, normalisation and merger, with the statistics that they use.

    Get it from `from_config(...).processor`, or from `Processor.load`.
    """

    def __init__(
        self, definition: Definition, where: str, check_widths: WidthCheck | None = None
    ) -> None:
        meta, processing = definition.shape_meta, definition.processing
        require_matching_keys(meta.images, processing, where)
        self.definition = definition
        self.numbers = NumberPipeline(meta, processing, definition.action_size, where, check_widths)
        self.images = {
            split: {
                image.key: ImagePipeline(image, processing, split, where) for image in meta.images
            }
            for split in ("train", "val")
        }

    @property
    def statistics(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By "action" or "state", part and name, as in dataset_stats.json."""
        return self.definition.statistics

    def fit(self, statistics: dict[str, dict[str, dict[str, Any]]], source: str) -> None:
        self.numbers.fit(statistics, source)
        self.definition = self.definition.model_copy(update={"statistics": statistics})

    def expect(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """Say what one step of each recorded column looks like."""
        listed = {column: list(shape) for column, shape in shapes.items()}
        self.definition = self.definition.model_copy(update={"column_shapes": listed})

    def pad_like(self, batch: Batch) -> None:
        """Make `prepare` give the keys and shapes that a mixture's batches have."""
        inputs = flatten({key: batch[key] for key in _INPUTS if key in batch})
        shapes = {path: list(values.shape[1:]) for path, values in inputs.items()}
        self.definition = self.definition.model_copy(update={"mixed_shapes": shapes})

    def save(self, path: PathLike) -> None:
        """Write one JSON file, which `load` reads without the dataset or the config."""
        with writing(path), replacing(Path(path).expanduser()) as staged:
            staged.write_text(json.dumps(self.definition.model_dump(), indent=1))

    @staticmethod
    def load(path: PathLike) -> Processor:
        saved = read_json(File.at(os.path.expanduser(path)))
        if saved.get("version") != FILE_VERSION:
            raise UsageError(
                f"{path} has version {saved.get('version')!r}; expected a processor of version"
                f" {FILE_VERSION}. A later one needs a later roboreel."
            )
        processor = Processor(Definition.parse(saved, f"{path}: "), f"{path}: processing")
        processor.fit(processor.statistics, str(path))
        return processor

    def prepare(self, observation: Mapping[str, Any]) -> Batch:
        """A live observation as the policy saw them in validation, without a batch axis.

        Args:
            observation: Each `lerobot_key` of the states and images. A value is one step, which is
                repeated over the history, or has `obs_size` steps on a leading axis.

        Returns:
            `pixel_values`, `proprio` and `proprio_dim_is_pad`, padded as in training. If another
            robot of the config has other cameras, also `camera_is_pad`.
        """
        state = {key: part[None] for key, part in self._state(observation).items()}
        batch = self.numbers(Parts(state=state), {"state": (1, self.definition.obs_size)})
        batch["pixel_values"] = {
            image.slot: self._pixels(observation, image)
            for image in self.definition.shape_meta.images
        }
        return _padded(pick(batch, 0), self.definition.mixed_shapes)

    def restore(
        self, action: Any, observation: Mapping[str, Any], op_mask: Any = None
    ) -> dict[str, Array]:
        """A policy's output [..., steps, width] as the robot's commands, by part.

        Args:
            observation: The one that the policy was given. Only its states are read.
            op_mask: With it, dimensions that are not in use come out as 0.
        """
        for values in action.values() if isinstance(action, Mapping) else [action]:
            if np.ndim(values) < 2:
                raise UsageError(
                    f"action should be [steps, width], not {list(np.shape(values))}. For one step,"
                    " pass action[None]."
                )
        return self.numbers.restore(action, self._state(observation), op_mask)

    def process(self, batch: Batch, split: str, seed: tuple[int, int], indices: Ints) -> Batch:
        """From the form before the processor to the form after it."""
        leads: dict[Kind, tuple[int, ...]] = {
            "action": batch["action_is_pad"].shape,
            "state": batch["state_is_pad"].shape,
        }
        seeds = [(*seed, index) for index in indices.tolist()] if batch["images"] else []
        slots = {image.key: image.slot for image in self.definition.shape_meta.images}
        return {
            "pixel_values": {
                slots[key]: self.images[split][key](found, seeds)
                for key, found in batch["images"].items()
            },
            **self.numbers(Parts(batch["action"], batch["state"]), leads),
            "action_is_pad": batch["action_is_pad"],
            "proprio_is_pad": batch["state_is_pad"],
            "task": self._tasks(batch["task"]),
            "frequency": batch["frequency"],
            "dataset_locator": batch["dataset_locator"],
        }

    def _tasks(self, tasks: list[str]) -> list[str]:
        """A task may be written in two languages, as 中文@English."""
        if (is_chinese := self.definition.processing.use_zh_instruction) is None:
            return tasks
        return [task.split("@", 1)[0 if is_chinese else -1] for task in tasks]

    def _state(self, observation: Mapping[str, Any]) -> dict[str, Array]:
        live = Observation(observation, self.definition.obs_size)
        return {
            part.key: live.part(part, self.definition.column_shapes)
            for part in self.definition.shape_meta.state
        }

    def _pixels(self, observation: Mapping[str, Any], image: Image) -> Array:
        live = Observation(observation, self.definition.obs_size)
        pipeline = self.images["val"][image.key]
        return pipeline(live.images(image, pipeline.size, self.definition.resize)[None], [(0,)])


def _padded(inputs: Batch, shapes: Mapping[str, list[int]]) -> Batch:
    own = flatten(inputs)
    own |= {f"camera_is_pad/{slot}": np.False_ for slot in inputs["pixel_values"]}
    for path, shape in shapes.items():
        group, _, name = path.partition("/")
        whole = np.ones(shape, bool) if group.endswith("_is_pad") else np.zeros(shape, np.float32)
        if path in own:
            whole[tuple(map(slice, own[path].shape))] = own[path]
        (inputs.setdefault(group, {}) if name else inputs)[name or group] = whole
    return inputs
