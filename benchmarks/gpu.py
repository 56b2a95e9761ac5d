"""`make gpu`: the torch backend on a device, checked against the CPU's pixels and timed."""

import os
import sys

import torch

import roboreel
from benchmarks import data
from benchmarks.augmentation import CHAIN, dataset
from benchmarks.harness import once, rate


def contexts():
    return {n for n in range(torch.cuda.device_count()) if torch._C._cuda_hasPrimaryContext(n)}


def main(device):
    root = once("gpu", lambda folder: data.record(folder, 2, 160, codec="h264"))
    loaders = {
        backend: roboreel.Loader(dataset(root, CHAIN), 32, device=device, transform_backend=backend)
        for backend in ("compiled", "torch")
    }
    worst = 0.0
    for theirs, ours in zip(*loaders.values(), strict=True):
        assert ours["action"].equal(theirs["action"])
        for key in data.CAMERAS:
            assert ours[key].device.type == torch.device(device).type
            levels = (ours[key] - theirs[key]).abs().mean((1, 2, 3)) * 127.5
            worst = max(worst, levels.max().item())
    print(
        f"{device}: the frame that differs most from the CPU's is {worst:.2f} levels off on average"
    )
    for backend, loader in loaders.items():
        print(f"{backend}: {rate(loader.steps(400), 10, skip=4):,.0f} samples/s")
    if worst >= 1:
        sys.exit("The backends differ by a level or more.")
    if device.startswith("cuda") and contexts() != {torch.device(device).index}:
        sys.exit(f"Loading for {device} left CUDA contexts on {sorted(contexts())}.")


if __name__ == "__main__":
    # The last GPU, so that a stray context on the first would show.
    if not (chosen := os.environ.get("DEVICE")) and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. Name another device, as in: make gpu DEVICE=cpu")
    main(chosen or f"cuda:{torch.cuda.device_count() - 1}")
