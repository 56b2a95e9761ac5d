"""A dataset and normalisation statistics for openpi. It needs neither openpi nor torch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np

import roboreel
from roboreel.compat._columns import Array, Summary, check_pairing, read_vectors, require_horizon

__all__ = ["Dataset", "create_torch_dataset", "norm_stats"]


class Dataset:
    """LeRobot's samples as NumPy arrays, with uint8 images. openpi augments them itself.

    Args:
        source: From `roboreel.open`, or any view of one.
        action_horizon: The steps in a chunk. Past an episode's end the last one repeats.
        action_sequence_keys: The features that come as chunks.
        prompt_from_task: Whether a sample has its task as `prompt`.
        **options: For `roboreel.Dataset`, such as `keys`, `image_size` and `resize`.

    Examples:
        >>> from roboreel.compat import openpi
        >>> source = roboreel.open("demo/lerobot")
        >>> sample = openpi.Dataset(source, 50, image_size=224, resize="pad")[0]
        >>> sample["action"].shape, sample["prompt"]
        ((50, 3), 'reach for the red ball')
    """

    def __init__(
        self,
        source: roboreel.Source,
        action_horizon: int,
        action_sequence_keys: Sequence[str] = ("action",),
        *,
        prompt_from_task: bool = True,
        **options: Any,
    ) -> None:
        require_horizon(action_horizon)
        windows = dict.fromkeys(action_sequence_keys, range(action_horizon))
        self._dataset = roboreel.Dataset(source, windows=windows, **options)
        self._prompt_from_task = prompt_from_task
        self._doubles = [key for key, f in self._dataset.features.items() if f.dtype == "float64"]

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        sample = self._dataset[index.__index__()]
        sample.update({key: sample[key].astype(np.float32) for key in self._doubles})
        return sample | {"prompt": sample["task"]} if self._prompt_from_task else sample


def create_torch_dataset(
    source: roboreel.Source,
    data_config: Any,
    action_horizon: int,
    model_config: Any = None,
    **options: Any,
) -> Dataset:
    """Takes the place of openpi's function of this name, once `source` is bound to it.

    Args:
        source: From `roboreel.open`, or any view of one.
        data_config: openpi's `DataConfig`. Its `action_sequence_keys` and `prompt_from_task` are
            read.
        action_horizon: The steps in a chunk.
        model_config: Accepted, with no effect.
        **options: For `roboreel.Dataset`, such as `keys`, `image_size` and `resize`.
    """
    keys, has_prompt = data_config.action_sequence_keys, data_config.prompt_from_task
    return Dataset(source, action_horizon, keys, prompt_from_task=has_prompt, **options)


def norm_stats(
    source: roboreel.Source,
    action_horizon: int = 50,
    *,
    delta_mask: Sequence[bool] = (),
    state: str = "observation.state",
    action: str = "action",
) -> dict[str, dict[str, Summary]]:
    """The contents of norm_stats.json.

    Actions are pooled over the steps of every chunk, the repeated ones too.

    Args:
        source: From `roboreel.open`, or any view of one.
        action_horizon: The steps in a chunk.
        delta_mask: For the first dimensions, whether the state at the chunk's start is subtracted,
            as by openpi's `DeltaActions`.
        state: The key of the state.
        action: The key of the actions.
    """
    require_horizon(action_horizon)
    columns, left = read_vectors(source, [state, action])
    states, actions = columns[state].T, columns[action].T
    if len(delta_mask) > min(len(states), len(actions)):
        raise roboreel.UsageError(
            f"The delta mask has {len(delta_mask)} entries, but {state} has {len(states)} values"
            f" and {action} has {len(actions)}."
        )
    check_pairing(source, roboreel.Part(action), roboreel.Part(state), delta_mask)
    steps = np.arange(len(left))

    def chunks(dimension: int) -> Array:
        values, found = actions[dimension].copy(), np.empty((action_horizon, len(left)), np.float32)
        for offset in range(action_horizon):
            found[offset] = values[steps + np.minimum(offset, left)]
        if dimension < len(delta_mask) and delta_mask[dimension]:
            found -= states[dimension]
        return found.ravel()

    pooled = map(chunks, range(len(actions)))
    return {"norm_stats": {"state": _summarise(states), "actions": _summarise(pooled)}}


def _summarise(dimensions: Iterable[Array]) -> Summary:
    """A quantile is the value whose bin openpi's histogram would pick, without the bin's error."""
    rows = [
        [
            values.mean(dtype=np.float64),
            values.std(dtype=np.float64),
            *np.quantile(values, [0.01, 0.99], method="inverted_cdf"),
        ]
        for values in dimensions
    ]
    return dict(zip(("mean", "std", "q01", "q99"), np.array(rows).T.tolist(), strict=True))
