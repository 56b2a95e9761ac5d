"""How fast a dataset loads."""

from __future__ import annotations

import time
from dataclasses import dataclass

from roboreel._core.progress import Progress, no_progress
from roboreel._sampling.loader import Loader


@dataclass(frozen=True)
class Pass:
    samples: int
    seconds: float
    is_whole: bool

    @property
    def rate(self) -> float:
        return self.samples / self.seconds


def time_pass(
    loader: Loader,
    epoch: int,
    seconds: float | None = None,
    progress: Progress = no_progress,
    most: int | None = None,
) -> Pass:
    """Time one epoch, or as much of it as fits in `seconds` and `most` samples."""
    loader.set_epoch(epoch)
    start, samples, total = time.perf_counter(), 0, len(loader.dataset)
    for batch in loader:
        samples += len(batch["task"])
        progress(samples, total)
        if samples == most or (seconds is not None and time.perf_counter() - start > seconds):
            break
    return Pass(samples, time.perf_counter() - start, samples == total)
