"""This process's place among those that train together."""

from __future__ import annotations

import os
import sys

from roboreel._core.arguments import require_whole
from roboreel._core.errors import UsageError
from roboreel._core.notices import warn
from roboreel._core.threads import core_count

_MOST_THREADS = 16
_USUAL_GPUS = 8


def resolve_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        world_size = distributed.get_world_size() if world_size is None else world_size
        if rank is None and world_size > 1:
            rank = distributed.get_rank()
    if world_size is None and os.environ.get("WORLD_SIZE", "1") != "1":
        warn(
            "WORLD_SIZE is set, but torch.distributed is not initialised, so every rank gets the"
            " same samples. Call init_process_group first, or give rank and world_size."
        )
    world_size = require_whole("world_size", 1 if world_size is None else world_size, 1)
    if rank is None and world_size > 1:
        raise UsageError(f"world_size is {world_size}, so give rank too.")
    rank = require_whole("rank", rank or 0, 0)
    if rank >= world_size:
        raise UsageError(f"rank must be below world_size, which is {world_size}, not {rank}.")
    return rank, world_size


def default_threads() -> int:
    """This rank's share of the machine's cores."""
    return max(1, min(core_count() // local_ranks(1), _MOST_THREADS))


def local_ranks(world_size: int) -> int:
    """The ranks on this machine. Unless torchrun has said, as many as a usual one has GPUs."""
    stated = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(1, int(stated) if stated.isdecimal() else min(world_size, _USUAL_GPUS))
