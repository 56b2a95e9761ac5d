"""Shuffled loading by several processes over both formats, with kills and a cache that fills up.

Run it with `make soak`. Every frame is checked by the number that it shows.
"""

import itertools
import multiprocessing
import os
import random
import tempfile
import time
import warnings
from pathlib import Path

import roboreel
from roboreel._media.cache.entries import list_entries
from roboreel._sampling import window
from roboreel._storage.cache_home import FORMAT
from tests.fixtures import lerobot, mcap
from tests.fixtures.video import shown

SECONDS = float(os.environ.get("SOAK_SECONDS", 600))
WORKERS = 4
CACHE_BYTES = 40_000_000


def datasets(folder, size):
    sources = [
        (roboreel.open(folder / "lerobot"), lerobot.FRONT, 1),
        (roboreel.open(folder / "attachments", mcap=mcap.AIRBOT), mcap.ENV_CAMERA, 1),
        (roboreel.open(folder / "messages", mcap=mcap.TELEOP), mcap.TOP, 4),
    ]
    return [
        (roboreel.Dataset(source, image_size=size), camera, scale)
        for source, camera, scale in sources
    ]


def load(folder, slot, counts):
    warnings.simplefilter("ignore", roboreel.RoboreelWarning)
    window._SMALL = random.choice([0, window._SMALL])  # So that some rings lie in the cache.
    opened = datasets(folder, random.choice([None, (48, 72)]))
    for dataset, camera, scale in itertools.cycle(opened):
        shuffle, echo = random.choice([(True, 1), ("blocks", 1), ("rolling", 1), ("rolling", 3)])
        for batch in roboreel.Loader(
            dataset, 16, shuffle, random.getrandbits(32), threads=2, shuffle_window=100, echo=echo
        ):
            assert shown(batch[camera]) == (batch["observation.state"][:, 0] / scale).tolist()
            counts[slot] += len(batch["task"])


def usage(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * 4096 / 1e6, len(os.listdir(f"/proc/{process.pid}/fd"))


def main(folder):
    os.environ.update(
        ROBOREEL_CACHE_DIR=str(folder / "cache"), ROBOREEL_CACHE_SIZE=str(CACHE_BYTES)
    )
    lerobot.build(folder / "lerobot", [250] * 8, per_file=2, gop=12, b_frames=2)
    mcap.airbot_folder(folder / "attachments", 100)
    mcap.write_mcap(folder / "messages/0.mcap", mcap.teleop(600), chunk_size=50_000)
    context = multiprocessing.get_context("spawn")
    counts = context.RawArray("q", WORKERS)

    def start(slot):
        (process := context.Process(target=load, args=(folder, slot, counts), daemon=True)).start()
        return process

    workers, watched, end = list(map(start, range(WORKERS))), [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        time.sleep(random.uniform(1, 5))
        assert all(worker.is_alive() for worker in workers), "A worker failed."
        watched.append(usage(workers[0]))  # The one that is never killed.
        workers[victim := random.randrange(1, WORKERS)].kill()
        workers[victim].join()
        workers[victim] = start(victim)
        cached = sum(entry.size() for entry in list_entries(folder / "cache" / FORMAT))
        assert cached <= CACHE_BYTES, f"The cache holds {cached:,} bytes."
    for worker in workers:
        worker.kill()
    half = len(watched) // 2
    early, late = (
        [max(column) for column in zip(*part, strict=True)]
        for part in (watched[:half], watched[half:])
    )
    print(
        f"{sum(counts):,} frames checked in {SECONDS:.0f} s, with {len(watched)} kills;"
        f" {cached / 1e6:.0f} MB cached"
    )
    print(
        f"first half: {early[0]:.0f} MB, {early[1]} files; second half: {late[0]:.0f} MB, {late[1]}"
        " files"
    )
    assert late[0] < 1.15 * early[0]
    assert late[1] <= early[1] + 8


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(
        prefix="roboreel-soak-", ignore_cleanup_errors=True
    ) as scratch:
        main(Path(scratch))
