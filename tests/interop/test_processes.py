"""Transforms that use torch, in a loader's worker processes."""

import subprocess
import sys

from tests.fixtures.lerobot import build

TRAINING = """
import multiprocessing, signal, sys, torch, roboreel
multiprocessing.set_start_method("fork")
torch.set_num_threads(2)
torch.ones(1 << 22).sum()  # Starts OpenMP's threads.

def transform(batch):
    if multiprocessing.parent_process():
        signal.alarm(60)  # Ends a worker that hangs.
    assert torch.ones(1 << 22).sum() == 1 << 22
    return batch | {"noise": torch.rand(len(batch["index"]))}

dataset = roboreel.Dataset(roboreel.open(sys.argv[1]), keys=["action"], transform=transform)
loader = roboreel.Loader(dataset, 2, processes=2)
print(len({value for _ in range(2) for batch in loader for value in batch["noise"].tolist()}))
"""


def test_forked_workers_neither_hang_nor_repeat_their_draws(tmp_path):
    run = [sys.executable, "-c", TRAINING, build(tmp_path, [12])]
    result = subprocess.run(run, capture_output=True, text=True, check=False)
    assert result.stdout.strip() == "24", result.stderr[-2000:]
