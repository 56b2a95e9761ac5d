"""One directory's steps as samples of named parts."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from roboreel._config.directories import Directory
from roboreel._config.image_reader import ImageReader
from roboreel._config.instructions import Instructions
from roboreel._config.pipeline import EmbodimentPipeline
from roboreel._config.sections import Part
from roboreel._core.arrays import Array, Ints, run_at, starts_of
from roboreel._core.casting import cast
from roboreel._core.errors import LEAVE_OUT, DataError
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Batch, Numbers, Request
from roboreel._sampling.caching import CameraSet
from roboreel._sampling.dataset import Dataset
from roboreel._sampling.frames import CameraFrames
from roboreel._source.source import Source
from roboreel.transforms import Parts
from roboreel.transforms._base import KINDS


class EmbodimentDataset(BaseDataset):
    """Without a processor, the form before one. `with_images` is false for statistics."""

    def __init__(
        self,
        directory: Directory,
        pipeline: EmbodimentPipeline | None,
        split: str,
        seed: int,
        *,
        cache: bool = True,
        with_images: bool = True,
    ) -> None:
        settings, source = directory.entry.settings, directory.source
        self.directory, self.pipeline, self._split, self._seed = directory, pipeline, split, seed
        self.family = directory.entry.type
        self._meta = settings.shape_meta
        self._pads_at_task_change = settings.pad_at_task_change
        self._chunk = np.arange(settings.action_size or 1)
        stride = max(1, round(settings.obs_stride_second * source.fps))
        self._history = np.arange(1 - settings.obs_size, 1) * stride
        is_training = split == "train" and with_images
        self._images = ImageReader(
            directory,
            directory.images if with_images else [],
            pipeline.images[split] if pipeline else {},
            self._history,
            seed,
            is_training=is_training,
        )
        self._instructions = Instructions(directory, seed, is_training=is_training)
        self._others = [] if pipeline else _other_keys(source)
        self.recorded_keys = list(map(directory.column, self._meta.numeric_columns))
        self.dataset = Dataset(
            source,
            [*self.recorded_keys, *self._images.sizes, *self._others, *self._instructions.keys],
            None,
            self._images.sizes,
            settings.resize,
            cache,
            interpolation=self._images.interpolations,
        )
        self.dataset.read_cameras_through(self._images.windows)
        self._sample_count = len(self.dataset)

    @property
    def fingerprint(self) -> str:
        return self.dataset.fingerprint

    def numbers_version(self) -> object:
        if (processing := self.pipeline.numbers.version if self.pipeline else "") is None:
            return None
        steps = self._chunk.tolist(), self._history.tolist(), self._pads_at_task_change
        meta, places = self._meta, (self.directory.aliases, self.directory.reordered)
        version = self.dataset.version()
        return version and (version, meta.action, meta.state, places, steps, processing)

    def read(self, request: Request) -> Batch:
        batch = self._numbers(indices := request.indices)
        batch["images"], is_pad = self._images.read(self.dataset, request)
        batch["image_is_pad"] = is_pad
        batch["task"] = self._instructions.of(self.dataset, request)
        entry = self.directory.entry
        batch["frequency"] = np.full(
            len(indices), entry.settings.override_fps or self.dataset.source.fps, np.float32
        )
        batch["dataset_locator"] = [self.dataset.source.name] * len(indices)
        if self.pipeline is None:
            return {
                k: self.dataset.take_seeded(k, request, self._seed) for k in self._others
            } | batch
        with self._naming_the_step(indices):
            batch = self.pipeline.process(
                batch, self._split, request.seeds(self._seed) if batch["images"] else []
            )
        return batch | {
            "embodiment": [entry.name] * len(indices),
            "embodiment_type": [entry.type] * len(indices),
        }

    def read_numbers(self, request: Request, keys: Collection[str] | None) -> dict[str, Numbers]:
        """After the transforms and before normalisation: each part, and all of them merged."""
        batch, found = self._numbers(indices := request.indices), dict[str, Numbers]()
        parts = Parts(batch["action"], batch["state"])
        if self.pipeline:
            with self._naming_the_step(indices):
                parts = self.pipeline.numbers.transform(parts)
        for kind, name in zip(KINDS, ("action", "proprio"), strict=True):
            is_pad, own = batch[f"{kind}_is_pad"], parts.of(kind)
            found |= {f"{kind}/{key}": Numbers(values, is_pad) for key, values in own.items()}
            if own and self.pipeline:
                slots = self.pipeline.numbers.arrangements[kind]._replace(is_merged=True)
                found[name] = Numbers(slots.merge(own, is_pad.shape, np.float32), is_pad)
            elif own:
                found[name] = Numbers(np.concatenate(list(own.values()), axis=-1), is_pad)
        return found

    def block_starts(self) -> Ints:
        return self.dataset.block_starts()

    def block_ids(self, request: Request, window: int) -> Ints:
        return self.dataset.block_ids(request, window)

    def camera_frames(self, request: Request) -> Iterator[tuple[Ints, CameraFrames]]:
        return self._images.camera_frames(self.dataset, request)

    def camera_sets(self) -> Iterator[CameraSet]:
        return self.dataset.camera_sets()

    def __repr__(self) -> str:
        return f"{self.directory.entry.name} ({self.dataset.source.name})"

    def _numbers(self, indices: Ints) -> Batch:
        batch: Batch = {}
        for kind, window in (("action", self._chunk), ("state", self._history)):
            batch[kind], batch[f"{kind}_is_pad"] = self._parts(
                getattr(self._meta, kind), indices, window
            )
        if self._pads_at_task_change:
            self._hold_at_task_change(batch, indices)
        return batch

    def _hold_at_task_change(self, batch: Batch, indices: Ints) -> None:
        """Steps of another task become padding, and repeat the chunk's last step of its own."""
        tasks = self.dataset.take("task_index", indices, self._chunk)[0]
        if (is_other := tasks != tasks[:, :1]).any():
            last = np.where(is_other, 0, self._chunk).max(axis=1, keepdims=True)
            steps = np.where(is_other, last, self._chunk)[..., None]
            batch["action"] = {
                key: np.take_along_axis(part, steps, axis=1)
                for key, part in batch["action"].items()
            }
            batch["action_is_pad"] |= is_other

    def _parts(
        self, parts: Sequence[Part], indices: Ints, window: Ints
    ) -> tuple[dict[str, Array], Array]:
        """A step is padding if it is for any part."""
        columns: dict[tuple[str, int], Array] = {}
        found, is_pad = {}, np.zeros((len(indices), len(window)), bool)
        for part in parts:
            pieces = []
            for piece in part.slices:
                key, offset = self.directory.column(piece[0]), part.time_offset
                if (key, offset) not in columns:
                    values, pad = self.dataset.take(key, indices, window + offset)
                    columns[key, offset] = values.reshape(
                        *is_pad.shape, math.prod(values.shape[2:])
                    )
                    is_pad |= pad
                pieces.append(columns[key, offset][..., self.directory.places(piece)])
            values = self._as_float32(part, np.concatenate(pieces, axis=-1))
            found[part.key] = 1 - values if part.one_minus else values
        return found, is_pad

    @contextlib.contextmanager
    def _naming_the_step(self, indices: Ints) -> Iterator[None]:
        """A transform that refuses a batch cannot know which sample is at fault."""
        try:
            yield
        except DataError as error:
            assert self.pipeline is not None
            while len(indices) > 1:
                first, second = np.array_split(indices, 2)
                try:
                    batch = self._numbers(first)
                    self.pipeline.numbers.transform(Parts(batch["action"], batch["state"]))
                    indices = second
                except DataError:
                    indices = first
            source = self.dataset.source
            starts = starts_of(source.lengths)
            position = run_at(starts, int(indices[0]))
            step = indices[0] - starts[position]
            where = f"{self!r}, {source.label(position)}, the sample at step {step}"
            raise error.at(where, LEAVE_OUT) from error

    def _as_float32(self, part: Part, values: Array) -> Array:
        try:
            return cast(values, "float32")
        except DataError as error:
            raise error.at(f"{self!r}, part {part.key!r}", "Slice that value out.") from error


def _other_keys(source: Source) -> list[str]:
    """The fields that a sample without a processor carries beside its parts."""
    return [
        key
        for key, feature in source.features.items()
        if not feature.is_camera and "observation" not in key and "action" not in key
    ]
