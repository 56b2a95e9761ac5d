"""One embodiment's processing, for training batches and for live observations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from roboreel._config.camera_names import role_of
from roboreel._config.images import ImageChain, require_matching_keys
from roboreel._config.numbers import NumberPipeline, WidthCheck
from roboreel._config.observation import Input, Observation
from roboreel._config.sections import Image, Processing, ShapeMeta
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._core.feature import Feature, value_names
from roboreel._core.settings import Settings
from roboreel._media.resize import ResizeMode
from roboreel._sampling.batches import Batch, flatten
from roboreel._sampling.frames import TransformedFrames
from roboreel._sampling.spec import padded
from roboreel.transforms import Parts
from roboreel.transforms._base import Kind, Seed

FILE_VERSION = 2
"""Version 1 lacks `names`, `fps` and `norm_clip`, and knows only configs."""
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
    names: dict[str, list[str]] = {}  # noqa: RUF012
    """The names of each `lerobot_key`'s values, where it has them."""
    fps: float | None = None


class EmbodimentPipeline:
    """Transforms, normalisation and merger, with the statistics that they use."""

    def __init__(
        self, definition: Definition, where: str, check_widths: WidthCheck | None = None
    ) -> None:
        meta, processing = definition.shape_meta, definition.processing
        require_matching_keys(meta.images, processing, where)
        self.definition = definition
        self.numbers = NumberPipeline(meta, processing, definition.action_size, where, check_widths)
        self.numbers.pair_by(definition.names)
        self.images = {
            split: {
                image.key: ImageChain.of(image, processing, split, where) for image in meta.images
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

    @property
    def inputs(self) -> dict[str, Input]:
        definition, steps = self.definition, self.definition.obs_size
        used: dict[str, list[int]] = {}
        for part in definition.shape_meta.state:
            for key, start, width in part.slices:
                used.setdefault(key, []).extend(range(start, start + width))
        return {
            key: Input(
                (*definition.column_shapes[key],), steps, definition.names.get(key, ()), used=own
            )
            for key, own in used.items()
        } | {
            image.column: Input(image.shape[:1], steps, is_camera=True)
            for image in definition.shape_meta.images
            if image.column
        }

    def expect(self, columns: Mapping[str, Feature], fps: float) -> None:
        """Say what the recorded columns look like."""
        shapes = {key: list(feature.value_shape) for key, feature in columns.items()}
        names = {key: own for key, feature in columns.items() if (own := value_names(feature))}
        update = {"column_shapes": shapes, "names": names, "fps": fps}
        self.definition = self.definition.model_copy(update=update)
        self.numbers.pair_by(names)

    def expect_cameras(self, found: Sequence[Image]) -> None:
        """Say which recorded cameras a robot gives for those that are asked for by role."""
        meta, by_key = self.definition.shape_meta, {image.key: image for image in found}
        images = [by_key.get(i.key, i) if role_of(i.column) else i for i in meta.images]
        meta = meta.model_copy(update={"images": images})
        self.definition = self.definition.model_copy(update={"shape_meta": meta})

    def pad_like(self, batch: Batch) -> None:
        """Make `prepare` give the keys and shapes that a mixture's batches have."""
        inputs = flatten({key: batch[key] for key in _INPUTS if key in batch})
        shapes = {path: list(values.shape[1:]) for path, values in inputs.items()}
        self.definition = self.definition.model_copy(update={"mixed_shapes": shapes})

    def prepare(self, live: Observation) -> Batch:
        lead = live.size, self.definition.obs_size
        batch = self.numbers(Parts(state=self._state(live)), {"state": lead})
        images = self.definition.shape_meta.images
        batch["pixel_values"] = {image.slot: self._pixels(live, image) for image in images}
        own = flatten(batch)
        own |= {f"camera_is_pad/{image.slot}": np.zeros(live.size, bool) for image in images}
        for path, shape in self.definition.mixed_shapes.items():
            group, _, name = path.partition("/")
            whole = padded(group, own.get(path), (live.size, *shape))
            (batch.setdefault(group, {}) if name else batch)[name or group] = whole
        return batch

    def restore(
        self, action: Any, shapes: Sequence[tuple[int, ...]], live: Observation, op_mask: Any
    ) -> dict[str, Array]:
        for shape in shapes:
            if len(shape) < 2:
                raise UsageError(
                    f"action should be [steps, width], not {list(shape)}. For one step, pass"
                    " action[None]."
                )
        live.require_one_for_each(shapes, 2)
        state = {key: part if live.is_batch else part[0] for key, part in self._state(live).items()}
        return self.numbers.restore(action, state, op_mask)

    def process(self, batch: Batch, split: str, seeds: Sequence[Seed]) -> Batch:
        """From the form before the processor to the form after it."""
        leads: dict[Kind, tuple[int, ...]] = {
            "action": batch["action_is_pad"].shape,
            "state": batch["state_is_pad"].shape,
        }
        slots = {image.key: image.slot for image in self.definition.shape_meta.images}
        return {
            "pixel_values": {
                slots[key]: TransformedFrames(found, self.images[split][key].pipeline, seeds)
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

    def _state(self, live: Observation) -> dict[str, Array]:
        found = {}
        for part in self.definition.shape_meta.state:
            pieces = [live.numbers(key)[..., at : at + width] for key, at, width in part.slices]
            values = np.concatenate(pieces, axis=-1, dtype=np.float32)
            found[part.key] = 1 - values if part.one_minus else values
        return found

    def _pixels(self, live: Observation, image: Image) -> Array:
        interpolation, pipeline = self.images["val"][image.key]
        if image.column is not None:
            return live.images(image.column, pipeline, self.definition.resize, interpolation)
        shape = (live.size, self.definition.obs_size, *pipeline.given.planar_shape)
        return pipeline.applied(np.zeros(shape, pipeline.given.dtype))
