"""How fast a dataset loads."""

from __future__ import annotations

import time
from dataclasses import dataclass

from roboreel._core.progress import Progress, no_progress
from roboreel._core.stopwatch import stopwatch
from roboreel._sampling.loader import Loader


@dataclass(frozen=True)
class Pass:
    samples: int
    seconds: float
    is_whole: bool
    shares: dict[str, float]
    """The parts of the threads' time that went to read, decode, transform and wait."""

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
    start, samples, total = time.perf_counter(), 0, len(loader.dataset) * loader.echo
    busy = time.process_time()
    with stopwatch() as laps:
        for _ in loader:
            samples = min(total, samples + loader.batch_size)
            progress(samples, total)
            if samples == most or (seconds is not None and time.perf_counter() - start > seconds):
                break
    elapsed, busy = time.perf_counter() - start, time.process_time() - busy
    decode, transform = (
        sum(s for name, s in laps if name == each) for each in ("decode", "transform")
    )
    whole = max(busy, elapsed * max(1, loader.threads))
    spent = {"read": max(0, busy - decode - transform), "decode": decode, "transform": transform}
    shares = {name: value / whole for name, value in (spent | {"wait": whole - busy}).items()}
    return Pass(samples, elapsed, samples == total, shares)


def advice(loader: Loader, later: Pass, *, cache: bool) -> str:
    """What to change, by the stage that takes most of a later epoch."""
    stage = max(later.shares, key=later.shares.__getitem__)
    if stage == "decode" and not cache:
        return "Most of the time goes to decoding. Turn the cache on."
    if stage == "decode":
        other = (
            "--echo, which uses each decoded frame several times"
            if loader.shuffle == "rolling"
            else "--shuffle rolling, which decodes each frame once an epoch"
        )
        return (
            "Frames are still decoded in later epochs. Raise ROBOREEL_CACHE_SIZE or lower"
            f" --image-size, so that they fit the cache. If they cannot, try {other}."
        )
    if stage == "transform":
        return (
            "Most of the time goes to transforms. Use those of roboreel.transforms, which are"
            " compiled; put Normalize last; resize with image_size rather than Resize; or run them"
            ' on the GPU, with Loader(device=, transform_backend="torch").'
        )
    if stage == "wait":
        return (
            "The threads mostly wait, for storage, for a core or for each other. Put"
            f" ROBOREEL_CACHE_DIR on a local SSD, and try another --threads than {loader.threads}."
        )
    return (
        "Most of the time goes to copying values out of memory. Only fewer or smaller cameras,"
        " larger batches or more cores would be quicker."
    )
