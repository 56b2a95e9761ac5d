"""`roboreel.Processor`: between a robot and a policy in deployment."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._config.dataset_pipeline import DatasetDefinition, DatasetPipeline
from roboreel._config.observation import Observation, as_numbers
from roboreel._config.pipeline import FILE_VERSION, Definition, EmbodimentPipeline
from roboreel._core.arguments import require_flag, require_mapping, require_path
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Batch, pick
from roboreel._sampling.dataset import Dataset
from roboreel._storage.documents import read_json
from roboreel._storage.durable import replacing, writing
from roboreel._storage.files import File, PathLike


class Processor:
    """What training did to observations and actions, to be done and undone on a robot.

    Get it from `Processor.from_dataset`, `from_config(...).processor` or `Processor.load`.

    Examples:
        >>> source = roboreel.open("demo/lerobot")
        >>> keys, windows = ["observation.state", "action"], {"action": range(4)}
        >>> dataset = roboreel.Dataset(source, keys, windows, transform=T.RelativeActions())
        >>> roboreel.Processor.from_dataset(dataset).save("processor.json")

        On the robot, a policy that predicts no change gives the present state:

        >>> processor = roboreel.Processor.load("processor.json")
        >>> observation = {"observation.state": np.float32([1.0, 0.5, 0.0])}
        >>> inputs = processor.prepare(observation)
        >>> processor.restore(np.zeros((4, 3)), observation)["action"][0].tolist()
        [1.0, 0.5, 0.0]
    """

    def __init__(self, pipeline: EmbodimentPipeline | DatasetPipeline) -> None:
        self._pipeline = pipeline

    @staticmethod
    def from_dataset(dataset: BaseDataset) -> Processor:
        """A dataset's resizing, image transforms and `transform`, without their randomness.

        Args:
            dataset: A `Dataset`, or the result of `from_config` for one kind of robot.

        Raises:
            UsageError: It is a `Mixture`, or a subclass with its own `__getitem__`.
        """
        if isinstance(own := getattr(dataset, "processor", None), Processor):
            return own
        if not isinstance(dataset, Dataset) or dataset.is_overridden:
            raise UsageError(
                f"A processor is made from one Dataset, without a subclass's __getitem__; not from"
                f" {dataset!r:.80}. In a Mixture, give each dataset its transform, and take that."
            )
        return Processor(DatasetPipeline(DatasetDefinition.of(dataset), "The dataset"))

    @property
    def statistics(self) -> dict[str, dict[str, Any]]:
        """A config's by "action" or "state", part and name. A dataset's by key and name."""
        return self._pipeline.statistics

    @property
    def fps(self) -> float | None:
        """The rate of the training data, and so of a chunk's steps. None if it was not saved."""
        return self._pipeline.definition.fps

    @property
    def names(self) -> dict[str, list[str]]:
        """For each recorded column whose values have names, those in the order of training."""
        return dict(self._pipeline.definition.names)

    def save(self, path: PathLike) -> None:
        """Write one JSON file, which `load` reads without the dataset or the config.

        Args:
            path: The file. It replaces one that is there.
        """
        saved = self._pipeline.definition.model_dump() | {"version": FILE_VERSION}
        with writing(path), replacing(Path(require_path("path", path))) as staged:
            staged.write_text(json.dumps(saved, indent=1))

    @staticmethod
    def load(path: PathLike) -> Processor:
        """The processor that `save` wrote.

        Args:
            path: Its JSON file.

        Raises:
            UsageError: A later roboreel wrote it, or it names a transform that is not registered.
        """
        saved = read_json(File.at(require_path("path", path)))
        if saved.get("version") not in range(1, FILE_VERSION + 1):
            raise UsageError(
                f"{path} has version {saved.get('version')!r}; expected a processor of version 1"
                f" to {FILE_VERSION}. A later one needs a later roboreel."
            )
        if "features" in saved:
            return Processor(
                DatasetPipeline(DatasetDefinition.parse(saved, f"{path}: "), f"{path}")
            )
        pipeline = EmbodimentPipeline(Definition.parse(saved, f"{path}: "), f"{path}: processing")
        pipeline.fit(pipeline.statistics, str(path))
        return Processor(pipeline)

    def prepare(self, observation: Mapping[str, Any], *, batched: bool | None = None) -> Batch:
        """A live observation, or a batch of them, as the policy saw them in validation.

        Args:
            observation: Arrays or tensors by recorded key. A value is one step, which is repeated
                over the history, or has the history's steps on a leading axis. A step of a vector
                may also be a dict by the names of its values.
            batched: Whether every value has a batch axis before that. By default it has if it
                cannot be a history.

        Returns:
            From a config, `pixel_values`, `proprio` and `proprio_dim_is_pad`, padded as in
                training; also `camera_is_pad` if another robot has other cameras. From a dataset,
                its cameras and `observation.*` keys. They have a batch axis if the observation has.
        """
        live = self._observed(observation, batched, with_cameras=True)
        batch = self._pipeline.prepare(live)
        return batch if live.is_batch else pick(batch, 0)

    def restore(
        self,
        action: Any,
        observation: Mapping[str, Any],
        op_mask: Any = None,
        *,
        batched: bool | None = None,
    ) -> dict[str, Array]:
        """A policy's output as the robot's commands.

        Args:
            action: [..., steps, width] as an array or a tensor, or a dict of those by part.
            observation: The one that the policy was given, as `prepare` takes it. Only its states
                are read. With a batch, the first axis of `action` is that batch.
            op_mask: With it, dimensions that are not in use come out as 0.
            batched: Whether the observation is a batch, as `prepare` takes it.

        Returns:
            The commands in the recorded units. A config's come by part, and a dataset's as
                "action".

        Raises:
            UsageError: The action holds NaN or infinity, or its shape does not fit.
        """
        action = _each(action, "action")
        op_mask = None if op_mask is None else _each(op_mask, "op_mask")
        shapes = [
            each.shape for each in (action.values() if isinstance(action, dict) else [action])
        ]
        live = self._observed(observation, batched, with_cameras=False)
        restored = self._pipeline.restore(action, shapes, live, op_mask)
        if batched is None and not live.is_batch and live.could_be_batch_of(shapes):
            as_batch = self.restore(action, observation, op_mask, batched=True)
            if not all(np.array_equal(restored[key], as_batch[key]) for key in restored):
                raise UsageError(
                    f"The observation may be a batch of {shapes[0][0]}, one for each chunk, or one"
                    " history of that many steps. Say which, with batched=True or batched=False."
                )
        return restored

    def _observed(self, given: Any, batched: bool | None, *, with_cameras: bool) -> Observation:
        values = require_mapping("observation", given, '{"observation.state": state}')
        inputs = self._pipeline.inputs
        wanted = {key: each for key, each in inputs.items() if with_cameras or not each.is_camera}
        return Observation(
            values, wanted, None if batched is None else require_flag("batched", batched)
        )


def _each(given: Any, name: str) -> Any:
    if isinstance(given, Mapping):
        return {key: _each(values, f"{name}[{key!r}]") for key, values in given.items()}
    if not np.isfinite(values := as_numbers(name, given)).all():
        raise UsageError(f"{name} holds NaN or infinity, which is no command for a robot.")
    return values
