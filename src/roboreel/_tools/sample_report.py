"""One sample described: its keys, types, shapes and first values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from roboreel._core.arrays import run_at, starts_of
from roboreel._core.errors import OutOfRangeError
from roboreel._sampling.batches import Batch
from roboreel._source.source import Source

_PREVIEW = 5


def episode_of(source: Source, index: int) -> tuple[Source, int]:
    """The episode that has a sample, as a source, and the sample's number in it."""
    for _ in ("as listed", "as found"):
        if not -source.num_frames <= index < source.num_frames:
            raise OutOfRangeError(
                f"There is no sample {index}: {source.name} has {source.num_frames}."
            )
        starts, row = starts_of(source.lengths), index % source.num_frames
        position = run_at(starts, row)
        source.scan([position])
    return source.take([position]), row - int(starts[position])


def describe_sample(
    sample: Batch, index: int, cameras: Sequence[str], asked: Sequence[str] | None
) -> dict[str, Any]:
    """`sample` is flat. An `asked` camera may be named by the end of its key."""
    order = [
        next((key for key in cameras if key.endswith((f".{name}", f"/{name}"))), name)
        for name in asked or cameras
    ]
    return {
        "camera_keys_present": {key: key in cameras for key in order},
        "camera_order": order,
        "keys": sorted(sample),
        "sample_index": index,
        "task": sample["task"],
        "task_index": _preview(sample["task_index"]) if "task_index" in sample else None,
        "values": {key: _described(value) for key, value in sample.items()},
    }


def _described(value: Any) -> dict[str, Any]:
    if not isinstance(value, np.ndarray):
        return {"preview": value, "type": type(value).__name__}
    return {
        "dtype": f"torch.{value.dtype}",
        "preview": _preview(value),
        "shape": list(value.shape),
        "type": "Tensor",
    }


def _preview(value: Any) -> dict[str, Any]:
    return {"preview": value.flat[:_PREVIEW].tolist(), "shape": list(value.shape)}
