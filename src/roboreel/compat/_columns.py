"""Whole columns and their statistics, as the trainers' adapters need them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import roboreel
from roboreel.formats import value_names, warn

Array = NDArray[Any]
Summary = dict[str, list[Any]]

SUMMARY_NAMES = ("mean", "std", "min", "max", "q01", "q99")


def require_horizon(horizon: int) -> None:
    if not isinstance(horizon, int | np.integer) or not 1 <= horizon <= 10_000:
        raise roboreel.UsageError(f"The action horizon is 1 to 10,000 steps, not {horizon!r}.")


def read_vectors(source: roboreel.Source, keys: Iterable[str]) -> tuple[dict[str, Array], Array]:
    """Each key as float32 [steps, width], and how many steps follow each step in its episode."""
    dataset = roboreel.Dataset(source, keys := list(dict.fromkeys(keys)))
    if not len(dataset):
        raise roboreel.DataError("The source has no frames, so it has no statistics.", "empty")
    if others := [key for key in keys if not source.features[key].is_numeric]:
        raise roboreel.UsageError(f"{others[0]} holds no numbers. Name a state or an action.")
    batch = dataset.batch(np.arange(len(dataset)))
    columns = {key: batch[key].reshape(len(dataset), -1).astype(np.float32) for key in keys}
    for key, values in columns.items():
        if len(rows := np.flatnonzero(~np.isfinite(values).all(1))):
            raise roboreel.DataError(
                f"episode {batch['episode_index'][rows[0]]}, frame {batch['frame_index'][rows[0]]}:"
                f" {key} is not finite, which would ruin the training. Leave the episode out."
            )
    return columns, steps_left(source)


def check_pairing(
    source: roboreel.Source, action: roboreel.Part, state: roboreel.Part, mask: Iterable[bool]
) -> None:
    """The trainers subtract by position, where `mask` is true, whatever the values' names."""
    actions, states = (value_names(source.features[part.key]) for part in (action, state))
    pairs = zip(
        actions[action.start : action.end], states[state.start : state.end], mask, strict=False
    )
    for own, other, is_relative in pairs:
        if is_relative and own != other and own in states:
            warn(
                f"{other} of {state.key} is subtracted from {own} of {action.key}, since the"
                " trainer pairs values by position. Give both one order, with with_feature."
            )
            return


def steps_left(source: roboreel.Source) -> Array:
    lengths = np.array([len(episode) for episode in source.episodes], np.int64)
    return np.repeat(np.cumsum(lengths), lengths) - 1 - np.arange(lengths.sum())


def summarise(values: Array) -> Summary:
    """Over the first axis, in float64."""
    columns = np.array(values.T, np.float64, order="C")
    found = [reduce(columns, axis=-1) for reduce in (np.mean, np.std, np.min, np.max)]
    found.extend(np.quantile(columns, [0.01, 0.99], axis=-1, overwrite_input=True))
    return {name: each.tolist() for name, each in zip(SUMMARY_NAMES, found, strict=True)}
