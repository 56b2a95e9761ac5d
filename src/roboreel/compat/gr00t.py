"""A sharded dataset and normalisation statistics for GR00T N1.6 and later."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

import roboreel
from roboreel.compat._columns import SUMMARY_NAMES, Array, steps_left
from roboreel.compat._gr00t_statistics import find_part, measure_relative, relative_stats, stats

__all__ = ["ShardedDataset", "relative_stats", "stats"]

_VECTORS = ("state", "action")
_TASK_KEYS = (
    "task",
    "annotation.human.task_description",
    "annotation.human.action.task_description",
)
_READ_AT_ONCE = 32


class ShardedDataset:
    """Takes the place of GR00T's `ShardedSingleStepDataset`. Its processor does the augmenting.

    Each step that starts a whole action chunk is in one shard, and each shard is a random sample
    of them all.

    Args:
        source: From `roboreel.open`, or any view of one.
        embodiment_tag: GR00T's `EmbodimentTag`.
        modality_configs: GR00T's `ModalityConfig` for video, state, action and language. Their keys
            are the names of `roboreel.named_parts(source)`.
        shard_size: The most samples in a shard.
        seed: It decides which steps share a shard.
        relative_action_stats: By action part, to be used in place of measuring.
        parts: Further parts or other ones, such as `{"state.arm": Part("joints", 0, 6)}`.
        **options: For `roboreel.Dataset`, such as `image_size` and `cache`.
    """

    def __init__(
        self,
        source: roboreel.Source,
        embodiment_tag: Any,
        modality_configs: Mapping[str, Any],
        *,
        shard_size: int = 1024,
        seed: int = 42,
        relative_action_stats: Mapping[str, Any] | None = None,
        parts: Mapping[str, roboreel.Part] | None = None,
        **options: Any,
    ) -> None:
        if shard_size < 1:
            raise roboreel.UsageError(f"shard_size must be 1 or more, not {shard_size}.")
        if others := modality_configs.keys() - {*_VECTORS, "video", "language"}:
            raise roboreel.UsageError(f"The modalities {sorted(others)} cannot be read. Drop them.")
        self.source, self.embodiment_tag = source, embodiment_tag
        self.modality_configs, self.dataset_path = modality_configs, repr(source)
        self.processor: Callable[[list[dict[str, Any]]], Any] | None = None
        self._given = dict(relative_action_stats or {})
        known = self._known = roboreel.named_parts(source) | _checked(parts or {}, source)
        self._parts = {
            kind: {name: find_part(known, f"{kind}.{name}") for name in config.modality_keys}
            for kind, config in modality_configs.items()
            if kind != "language"
        }
        self._text_key = _text_key(modality_configs.get("language"), known)
        self._datasets = {kind: self._open(kind, options) for kind in self._parts}
        self._texts = roboreel.Dataset(source, [self._text_key])
        offsets = modality_configs["action"].delta_indices
        self.action_horizon = max(offsets) - min(offsets) + 1
        steps = np.flatnonzero(steps_left(source) >= max(self.action_horizon - 1, *offsets))
        if not len(steps):
            raise roboreel.UsageError(f"No episode has a chunk of {self.action_horizon} steps.")
        shuffled = np.random.default_rng(seed).permutation(steps)
        self._shards = np.array_split(shuffled, -(-len(steps) // shard_size))
        self.shard_lengths = np.array([len(shard) for shard in self._shards])

    def __len__(self) -> int:
        return len(self._shards)

    def set_processor(self, processor: Callable[[list[dict[str, Any]]], Any]) -> None:
        """Say what turns a step into a sample. Call it before `get_shard`.

        Args:
            processor: GR00T's, which takes a list of one message.
        """
        self.processor = processor

    def get_shard_length(self, idx: int) -> int:
        """The number of samples in a shard.

        Args:
            idx: The shard's number.
        """
        return len(self._shards[idx])

    def get_shard(self, idx: int) -> list[Any]:
        """The processor's result for each step of a shard.

        Args:
            idx: The shard's number.
        """
        if self.processor is None:
            raise roboreel.UsageError("Call set_processor before get_shard.")
        step_data, shard = _step_data_class(), self._shards[idx]
        return [
            self.processor([{"type": "episode_step", "content": step_data(**fields)}])
            for start in range(0, len(shard), _READ_AT_ONCE)
            for fields in self._read(shard[start : start + _READ_AT_ONCE])
        ]

    def get_dataset_statistics(self) -> dict[str, Any]:
        """By modality and part, measured on the source as it is."""
        vectors = {kind: self._parts.get(kind, {}) for kind in _VECTORS}
        keys = {part.key for parts in vectors.values() for part in parts.values()}
        measured = roboreel.statistics(self.source, keys=sorted(keys))
        found = {
            kind: {
                name: {n: measured[key][n].ravel()[start:end].tolist() for n in SUMMARY_NAMES}
                for name, (key, start, end) in parts.items()
            }
            for kind, parts in vectors.items()
        }
        relative = self._measure_relative() | self._given
        return found | ({"relative_action": relative} if relative else {})

    def get_initial_actions(self) -> list[Any]:
        """An empty list."""
        return []

    def _open(self, kind: str, options: Mapping[str, Any]) -> roboreel.Dataset:
        keys = list(dict.fromkeys(part.key for part in self._parts[kind].values()))
        windows = dict.fromkeys(keys, self.modality_configs[kind].delta_indices)
        return roboreel.Dataset(self.source, keys, windows, **(options if kind == "video" else {}))

    def _read(self, steps: Array) -> Iterator[dict[str, Any]]:
        values = {kind: self._values(kind, steps) for kind in ("video", *_VECTORS)}
        texts = self._texts.batch(steps)[self._text_key]
        for row, text in enumerate(texts):
            yield {
                "images": {name: list(each[row]) for name, each in values["video"].items()},
                "states": {name: each[row] for name, each in values["state"].items()},
                "actions": {name: each[row] for name, each in values["action"].items()},
                "text": text if isinstance(text, str) else self._task(text.item()),
                "embodiment": self.embodiment_tag,
            }

    def _values(self, kind: str, steps: Array) -> dict[str, Array]:
        """By part: [samples, time, values], or [samples, time, height, width, 3]."""
        if kind not in self._parts:
            return {}
        batch, parts = self._datasets[kind].batch(steps), self._parts[kind].items()
        if kind == "video":
            return {
                name: np.ascontiguousarray(np.moveaxis(batch[p.key], 2, 4)) for name, p in parts
            }
        return {
            name: batch[key].reshape(*batch[key].shape[:2], -1)[..., start:end].astype(np.float32)
            for name, (key, start, end) in parts
        }

    def _task(self, index: int) -> str:
        if index not in (tasks := self.source.tasks):
            raise roboreel.DataError(
                f"{self._text_key} is {index}, which is not in the task table.", "unknown-task"
            )
        return tasks[index]

    def _measure_relative(self) -> dict[str, Any]:
        action, state = self.modality_configs["action"], self.modality_configs.get("state")
        configs = getattr(action, "action_configs", None) or ()
        relative = {
            name: config
            for name, config in zip(action.modality_keys, configs, strict=False)
            if config.rep.value == "relative" and name not in self._given
        }
        states = {name: config.state_key or name for name, config in relative.items()}
        poses = [name for name, config in relative.items() if config.type.value == "eef"]
        now = state.delta_indices[-1] if state else 0
        return measure_relative(self.source, self._known, states, poses, action.delta_indices, now)


def _checked(
    parts: Mapping[str, roboreel.Part], source: roboreel.Source
) -> dict[str, roboreel.Part]:
    """A slice past the end would be cut short in silence."""
    for name, (key, start, end) in parts.items():
        width = math.prod(source.feature(key).shape)
        if not 0 <= (start or 0) < (width if end is None else end) <= width:
            raise roboreel.UsageError(
                f"{name}: {start} to {end} is no range within the {width} values of {key}."
            )
    return dict(parts)


def _text_key(language: Any, parts: Mapping[str, roboreel.Part]) -> str:
    name = "task" if language is None else language.modality_keys[0]
    return "task" if name in _TASK_KEYS and name not in parts else find_part(parts, name).key


def _step_data_class() -> Any:
    """GR00T's own, or a plain object with its fields where GR00T is not installed."""
    try:
        return importlib.import_module("gr00t.data.types").VLAStepData
    except ModuleNotFoundError as error:
        if error.name != "gr00t":
            raise
        return SimpleNamespace
