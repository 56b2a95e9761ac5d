"""Normalisation statistics for OpenVLA and OpenVLA-OFT."""

from __future__ import annotations

from typing import Any

import numpy as np

import roboreel
from roboreel.compat._columns import read_vectors, summarise
from roboreel.formats import warn

__all__ = ["dataset_statistics"]

_END_EFFECTOR_WIDTHS = (7, 10)
_SLACK = 0.05


def dataset_statistics(
    source: roboreel.Source,
    name: str,
    *,
    state: str | None = "observation.state",
    action: str = "action",
) -> dict[str, Any]:
    """The contents of dataset_statistics.json.

    Args:
        source: From `roboreel.open`, or any view of one.
        name: The policy's `unnorm_key`.
        state: The key of the state. With None, `proprio` is zero, as in OpenVLA.
        action: The key of the actions. One of 7 or 10 values ends in a gripper, which `mask`
            exempts from normalising.
    """
    columns, _ = read_vectors(source, [action, state or action])
    steps, width = columns[action].shape
    mask = [True] * (width - 1) + [width not in _END_EFFECTOR_WIDTHS]
    last = columns[action][:, -1]
    if not mask[-1] and (last.min() < -_SLACK or last.max() > 1 + _SLACK):
        warn(
            f"The last value of {action} runs from {last.min():.3g} to {last.max():.3g}. OpenVLA"
            " does not normalise it, and takes it for a gripper from 0 (closed) to 1 (open)."
            " Rescale it in the dataset's transform, or else correct the mask."
        )
    return {
        name: {
            "action": summarise(columns[action]) | {"mask": mask},
            "proprio": summarise(columns[state] if state else np.zeros((1, width))),
            "num_transitions": steps,
            "num_trajectories": len(source.episodes),
        }
    }
