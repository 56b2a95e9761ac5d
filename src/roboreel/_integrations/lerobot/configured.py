"""A `shape_meta` config as a policy's data: its processor's results under LeRobot's names."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from roboreel._config.loading import ConfigDataset, from_config
from roboreel._core.arrays import Array
from roboreel._core.errors import UsageError
from roboreel._core.feature import STANDARD_FEATURES, Feature
from roboreel._core.notices import warn
from roboreel._core.progress import Progress
from roboreel._formats.messages.mapping import ACTION, STATE
from roboreel._integrations.lerobot.feeding import Served, dropped_steps
from roboreel._integrations.lerobot.policies import with_masks
from roboreel._integrations.lerobot.recipe import Loading
from roboreel._integrations.lerobot.shares import imagenet_statistics, weighted_statistics
from roboreel._sampling.batches import Batch, Request
from roboreel._sampling.spec import padded
from roboreel._statistics.summary import Statistics
from roboreel.transforms import Normalize
from roboreel.transforms._groups import without
from roboreel.transforms._pipeline import ImagePipeline

_IMAGES, _BLOCK = "observation.images.", 4096
_UNCHANGING = {"mean": 0, "std": 1, "min": -1, "max": 1, "q50": 0}
_UNCHANGING |= {"q01": -1, "q10": -1, "q90": 1, "q99": 1}
"""With these, each of LeRobot's normalisations gives what it gets."""


class ConfiguredData:
    def __init__(self, loading: Loading, config: Any, progress: Progress) -> None:
        self._open = functools.partial(
            _opened, str(loading.config), overrides=loading.overrides, cache=loading.cache
        )
        self._dataset = self._open("train", seed=config.seed, progress=progress)
        self.sources = [member.dataset.source for member in self._dataset.members]
        self.fps = self.sources[0].fps
        self.tasks = list(dict.fromkeys(t for each in self.sources for t in each.tasks.values()))
        self.features = dict(STANDARD_FEATURES)
        for key, values in _renamed(self._dataset.example()).items():
            if key.startswith(_IMAGES):
                channels, *size = values.shape[2:]
                self.features[key] = Feature("video", (*size, channels))
            elif key in (ACTION, STATE):
                self.features[key] = Feature("float32", values.shape[2:])

    def measure(self, progress: Progress) -> dict[str, Statistics]:
        """What the config's processors have normalised, the policy leaves as it is."""
        pipelines = [member.pipeline for member in self._dataset.members]
        is_normalised = all(each and each.numbers.needs_statistics for each in pipelines)
        found = {key: imagenet_statistics() for key in self.features if key.startswith(_IMAGES)}
        for key in sorted(self.features.keys() & {ACTION, STATE}):
            shape = self.features[key].shape
            if is_normalised:
                found[key] = {name: np.full(shape, float(v)) for name, v in _UNCHANGING.items()}
            else:
                found[key] = weighted_statistics([self._rows(key, progress)], [1], shape)
        return found

    def serve(self, config: Any, windows: dict[str, list[int]]) -> tuple[Served, Served | None]:
        example = _renamed(self._dataset.example())
        steps = {
            key: _steps(key, windows.get(key), example[key].shape[1])
            for key in self.features.keys() & example.keys() - STANDARD_FEATURES.keys()
        }
        if any(dropped_steps(config.policy)):
            warn(
                "policy.drop_n_first_frames and drop_n_last_frames have no effect with"
                " roboreel.config, which says itself which steps are samples. Set them to 0."
            )
        finish = functools.partial(_finished, config.policy, steps)
        self._save_processors(Path(config.output_dir))
        held_out = Served(self._open("val"), finish) if config.eval_steps > 0 else None
        return Served(self._dataset, finish), held_out

    def _save_processors(self, folder: Path) -> None:
        for name, processor in self._dataset.processors.items():
            folder.mkdir(parents=True, exist_ok=True)
            processor.save(folder / f"processor_{name}.json")
        remedy = f"the processor in {folder}" if self._dataset.processors else "the same steps"
        warn(
            f"Training sees what {self._dataset.config.path} makes of the data, which a deployed"
            f" policy does not do itself. Put {remedy} around it."
        )

    def _rows(self, key: str, progress: Progress) -> Iterator[Array]:
        total = len(self._dataset)
        for start in range(0, total, _BLOCK):
            request = Request.of(np.arange(start, min(total, start + _BLOCK)))
            batch = _renamed(self._dataset.read(request))
            yield batch[key][~batch[f"{key}_is_pad"]]
            progress(start + request.size, total)


def _opened(path: str, split: Any, **options: Any) -> ConfigDataset:
    """Without `Normalize` for images, since LeRobot's policies take them on a scale of 0..1."""
    dataset = from_config(path, split, **options)
    for pipeline in filter(None, (member.pipeline for member in dataset.members)):
        for chains in pipeline.images.values():
            for key, chain in chains.items():
                steps, given = without(chain.pipeline.steps, Normalize), chain.pipeline.given
                chains[key] = chain._replace(
                    pipeline=ImagePipeline(steps, key, given, to_float=True)
                )
    return dataset


def _renamed(batch: Batch) -> Batch:
    """Parts that no merger has joined lie end to end."""
    found: Batch = {"task": batch["task"], "index": batch["idx"]}
    for key, name in ((ACTION, "action"), (STATE, "proprio" if "proprio" in batch else "state")):
        values, mask = batch[name], batch.get(f"{name}_dim_is_pad")
        if isinstance(values, dict):
            if not values:
                continue
            shapes = {part: (len(own), own.shape[-1]) for part, own in values.items()}
            masks = mask if isinstance(mask, dict) else {}
            mask = np.hstack([padded("", masks.get(p), shape, bool) for p, shape in shapes.items()])
            values = np.concatenate(list(values.values()), axis=-1)
        found |= {key: values, f"{key}_is_pad": batch[f"{name}_is_pad"]}
        if mask is not None:
            found[f"{key}_dim_is_pad"] = mask
    for key, frames in (batch.get("pixel_values") or batch.get("images") or {}).items():
        found[_IMAGES + key] = frames
    if missing := batch.get("camera_is_pad"):
        found["camera_is_pad"] = {_IMAGES + key: is_pad for key, is_pad in missing.items()}
    return found


def _steps(key: str, window: list[int] | None, count: int) -> Any:
    """The places in a chunk or history of `count` steps that the policy asks for."""
    setting, now = ("action_size", 0) if key == ACTION else ("obs_size", count - 1)
    places = [now + offset for offset in window or [0]]
    if min(places) < 0 or max(places) >= count:
        raise UsageError(
            f"The policy takes {key} at the steps {places[0] - now} to {places[-1] - now}, but the"
            f" config's {setting} of {count} gives {-now} to {count - 1 - now}. Change one of them."
        )
    return places[0] if window is None or (key.startswith(_IMAGES) and len(window) == 1) else places


def _finished(policy: Any, steps: dict[str, Any], batch: Batch) -> Batch:
    batch = _renamed(batch)
    for key, places in steps.items():
        batch[key] = batch[key][:, places]
        if (is_pad := batch.pop(f"{key}_is_pad", None)) is not None and isinstance(places, list):
            batch[f"{key}_is_pad"] = is_pad[:, places]
    return with_masks(policy, batch)
