"""What bounds the loader on more cores: the share of a sample's time that holds the GIL."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import roboreel
from benchmarks import data
from benchmarks.augmentation import CHAIN
from benchmarks.harness import CORES, Row, empty_cache, in_turns, isolated, rate
from benchmarks.loading import SIZE

WORKS = {
    "cache off": (False, None),
    "cached": (True, None),
    "cached, the chain": (True, CHAIN),
}


def warm(root, cache, chain):
    source, windows = roboreel.open(root), {"action": range(16)}
    dataset = roboreel.Dataset(source, None, windows, SIZE, cache=cache, image_transforms=chain)
    rate(roboreel.Loader(dataset, 32), None if cache else 0.5)
    return dataset


def stacks_seen(loader, flag):
    """How many of py-spy's looks at this process, over five seconds, the flag lets through."""
    with tempfile.NamedTemporaryFile("r") as stacks:
        command = [Path(sys.executable).with_name("py-spy"), "record", "--pid", str(os.getpid())]
        command += ["--duration", "5", "--rate", "200", "--format", "raw", "-o", stacks.name, flag]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as spy:
            for _ in loader.steps(10**9):
                if spy.poll() is not None:
                    break
        assert spy.returncode == 0, "py-spy must be allowed to trace this process"
        lines = Path(stacks.name).read_text().splitlines()
    return sum(int(line.rpartition(" ")[2]) for line in lines if "stacks_seen" in line)


def gil_share(root, cache, chain):
    loader = roboreel.Loader(warm(root, cache, chain), 32, threads=0)
    return stacks_seen(loader, "--gil") / stacks_seen(loader, "--idle")


def steady_rate(root, cache, chain, processes):
    loader = roboreel.Loader(warm(root, cache, chain), 32, processes=processes)
    return rate(loader.steps(10**9), 3, skip=2 * CORES)


def gil():
    root = data.three_cameras()
    empty_cache()
    for work, options in WORKS.items():
        share = isolated(gil_share, root, *options)
        note = f"threads can use about {1 / share:.0f} cores"
        yield Row(f"{work}: time that holds the GIL", 100 * share, "%", note=note)
        turns = ((steady_rate, root, *options, processes) for processes in (CORES, 0))
        ours, threads = map(max, in_turns(*turns))
        yield Row(f"{work}: {CORES} processes", ours, "samples/s", threads, f"{CORES} threads")


SUITES = [gil]
