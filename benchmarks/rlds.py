"""Shuffled batches from RLDS, beside tf.data with a shuffle buffer.

ROBOREEL_BENCH_TENSORFLOW names a Python that has TensorFlow; `make bench` sets it.
"""

import itertools
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import simplejpeg

import roboreel
from benchmarks import data
from benchmarks.harness import REPEATS, Row, empty_cache, isolated, once, peak_megabytes, rate
from tests.fixtures import rlds

SHARDS, EPISODES, LENGTH, SIDE = 8, 25, 60, 256
FEATURES = rlds.episode_of(
    {
        "action": rlds.tensor("float32", 7),
        "observation": rlds.group(state=rlds.tensor("float32", 7), image=rlds.image(SIDE, SIDE, 3)),
        "language_instruction": rlds.TEXT,
    }
)


def write(folder):
    """12,000 steps of one JPEG camera, at the quality that TFDS writes."""
    frames = itertools.islice(data.footage(0, 400, 400), 600)
    squares = (np.ascontiguousarray(roboreel.resize(frame, (SIDE, SIDE))) for frame in frames)
    images = itertools.cycle([simplejpeg.encode_jpeg(each, 95, "RGB", "420") for each in squares])

    def episode(number):
        return {
            "steps/action": -data.motion(LENGTH, 7, number),
            "steps/observation/state": data.motion(LENGTH, 7, number),
            "steps/observation/image": list(itertools.islice(images, LENGTH)),
            "steps/language_instruction": ["put the carrot on the plate"] * LENGTH,
        }

    shards = [[episode(EPISODES * shard + n) for n in range(EPISODES)] for shard in range(SHARDS)]
    rlds.write_rlds(folder, FEATURES, {"train": shards})


def our_rates(root):
    """The first epoch is counted from `open`, so it includes the index."""
    empty_cache()
    open_source, make_dataset, make_loader = roboreel.open, roboreel.Dataset, roboreel.Loader
    start = time.perf_counter()
    dataset = make_dataset(open_source(root, options={"fps": 5}), windows={"action": range(16)})
    rate(loader := make_loader(dataset, 32))
    first = len(dataset) / (time.perf_counter() - start)
    megabytes, later = peak_megabytes(), max(rate(loader) for _ in range(5))
    return {"first": first, "later": later, "megabytes": megabytes, "sample": dataset[31]}


def peer_rates(root):
    script = Path(__file__).with_name("tf_data.py")
    command = [os.environ["ROBOREEL_BENCH_TENSORFLOW"], "-I", script, root]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def shuffled():
    root = once("rlds-256", write)
    rounds = [(isolated(our_rates, root), peer_rates(root)) for _ in range(REPEATS)]
    ours, theirs = (each["sample"] for each in rounds[0])
    np.testing.assert_array_equal(ours["action"], theirs["action"])
    pixels = ours["observation.images.image"].transpose(1, 2, 0)
    np.testing.assert_allclose(pixels, theirs["image"], atol=1)
    plain, resizing = "tf.data, decoding only", "tf.data, with dlimp's resize"
    for work, key, peer, peer_key in [
        ("first epoch", "first", plain, "first"),
        ("first epoch", "first", resizing, "resizing"),
        ("later epochs", "later", plain, "later"),
        ("peak memory", "megabytes", plain, "megabytes"),
    ]:
        unit, best = ("MB", min) if key == "megabytes" else ("samples/s", max)
        mine, other = best(a[key] for a, _ in rounds), best(b[peer_key] for _, b in rounds)
        note = "dlimp's access pattern, with all 12,000 steps in the buffer"
        yield Row(f"RLDS at 256x256, {work}", mine, unit, other, peer, note)


SUITES = [shuffled]
