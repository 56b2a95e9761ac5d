"""What all benchmarks share: a work folder, fresh processes, and result rows."""

import contextlib
import multiprocessing
import os
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

WORK = Path(os.environ.get("ROBOREEL_BENCH_DIR", Path(tempfile.gettempdir()) / "roboreel-bench"))
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
REPEATS = int(os.environ.get("ROBOREEL_BENCH_REPEATS", 3))

os.environ.update(
    HF_HUB_OFFLINE="1",
    HF_DATASETS_CACHE=str(WORK / "hf"),
    TQDM_DISABLE="1",
    AWS_EC2_METADATA_DISABLED="true",
    PYTHONWARNINGS="ignore",
    SVT_LOG="1",
    ROBOREEL_CACHE_DIR=str(WORK / "cache"),
)


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    unit: str
    peer: float | None = None
    peer_name: str = ""
    note: str = ""

    @property
    def ratio(self):
        """Above 1, roboreel is ahead."""
        if self.peer is None:
            return None
        return self.ours / self.peer if self.unit.endswith("/s") else self.peer / self.ours


def isolated(function, *arguments):
    """Call a function in a fresh process, so that no run warms or burdens another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def on_all_cores(function, items):
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(function, items))


def once(name, make):
    """A folder of generated data, made on first use."""
    folder, done = WORK / name, WORK / f"{name}.done"
    if not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        WORK.mkdir(parents=True, exist_ok=True)
        make(folder)
        done.touch()
    return folder


def empty_cache():
    shutil.rmtree(WORK / "cache", ignore_errors=True)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def best_seconds(function, *arguments):
    return min(seconds(function, *arguments) for _ in range(REPEATS))


def in_turns(*calls):
    """Each call's results in fresh processes. They take turns, so that a slow spell hits all."""
    rounds = [[isolated(*call) for call in calls] for _ in range(REPEATS)]
    return list(zip(*rounds, strict=True))


def rate(batches, most_seconds=None, skip=0):
    """Samples a second, leaving out the first `skip` batches."""
    start, samples = time.perf_counter(), 0
    for number, batch in enumerate(batches, 1):
        samples += len(batch["action"])
        if number == skip:
            start, samples = time.perf_counter(), 0
        if most_seconds and number > skip and time.perf_counter() - start > most_seconds:
            break
    return samples / (time.perf_counter() - start)


def peak_megabytes():
    with contextlib.suppress(OSError):
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
