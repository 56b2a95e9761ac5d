"""Samples as a Ray Data dataset. It needs the `ray` extra."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from roboreel._core.arguments import require_flag, require_whole
from roboreel._integrations.ray import import_ray, initialize, received, sent
from roboreel._sampling.base import BaseDataset
from roboreel._sampling.batches import Request, flatten
from roboreel._sampling.frames import read_frames
from roboreel._sampling.order import shuffled

__all__ = ["dataset"]


def dataset(
    samples: BaseDataset,
    *,
    shuffle: bool = False,
    seed: int = 0,
    epoch: int = 0,
    block_size: int = 256,
) -> Any:
    """One row for each sample, with nested keys flattened as in "action/left_arm".

    Args:
        samples: A `Dataset`, a `Mixture`, or the result of `from_config`. Every node must see its
            files at the same path.
        shuffle: Whether rows follow the exact shuffle of `Loader` for this `seed` and `epoch`. Ray
            keeps that order only if its `preserve_order` option is set.
        seed: Names the order of the shuffle.
        epoch: It decides the shuffle, and the draws of random transforms.
        block_size: Samples in each of Ray's blocks.

    Returns:
        A `ray.data.Dataset`. Ray is started if it is not running.
    """
    shuffle = require_flag("shuffle", shuffle)
    seed, epoch = require_whole("seed", seed, -(2**63)), require_whole("epoch", epoch, 0)
    if not import_ray().is_initialized():
        initialize()
    wrapped, count = sent(samples), len(samples)
    blocks = max(1, -(-count // require_whole("block_size", block_size, 1)))

    def read(places: dict[str, Any]) -> dict[str, Any]:
        indices = np.asarray(places["id"], np.int64)
        request = Request.of(shuffled(indices, count, seed, epoch) if shuffle else indices, epoch)
        own = received(wrapped)
        return flatten(read_frames(own.serve(own.weighted(request))))

    places = importlib.import_module("ray.data").range(count, override_num_blocks=blocks)
    return places.map_batches(read, batch_size=None, batch_format="numpy")
