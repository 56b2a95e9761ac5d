"""RLDS through tf.data, as Octo and OpenVLA read it: `python tf_data.py FOLDER`.

It runs in an environment of its own, and prints its rates, peak memory and a sample as JSON.
Their dlimp is not on PyPI, so this is its access pattern in plain tf.data: parse episodes, cut
action windows, flatten, shuffle the encoded steps through a buffer, decode, and batch.
"""

import json
import sys
import time
from pathlib import Path

import tensorflow as tf

BUFFER, WINDOW, BATCH = 250_000, 16, 32
AUTO = tf.data.AUTOTUNE
FEATURES = {
    "steps/action": tf.io.FixedLenSequenceFeature([7], tf.float32, True),
    "steps/observation/state": tf.io.FixedLenSequenceFeature([7], tf.float32, True),
    "steps/observation/image": tf.io.FixedLenSequenceFeature([], tf.string, True),
    "steps/language_instruction": tf.io.FixedLenSequenceFeature([], tf.string, True),
}


def episode(record):
    parsed = tf.io.parse_single_example(record, FEATURES)
    steps = {key.rpartition("/")[2]: values for key, values in parsed.items()}
    count = tf.shape(steps["action"])[0]
    rows = tf.minimum(tf.range(count)[:, None] + tf.range(WINDOW), count - 1)
    return steps | {"action": tf.gather(steps["action"], rows)}


def decoded(step):
    return step | {"image": tf.io.decode_jpeg(step["image"], 3, dct_method="INTEGER_ACCURATE")}


def decoded_and_resized(step):
    """dlimp resizes every image like this, also one that has the size already."""
    image = tf.image.resize(decoded(step)["image"], (256, 256), "lanczos3", antialias=True)
    return step | {"image": tf.cast(tf.clip_by_value(tf.round(image), 0, 255), tf.uint8)}


def batches(folder, shuffle, finish=decoded):
    files = sorted(map(str, Path(folder).glob("*.tfrecord-*")))
    records = tf.data.TFRecordDataset(files, num_parallel_reads=AUTO if shuffle else None)
    steps = records.map(episode, AUTO).unbatch()
    steps = steps.shuffle(BUFFER) if shuffle else steps
    return steps.map(finish, AUTO, deterministic=not shuffle).batch(BATCH).prefetch(2)


def epoch_rate(dataset):
    start = time.perf_counter()
    count = sum(len(batch["action"]) for batch in dataset.as_numpy_iterator())
    return count / (time.perf_counter() - start)


def main(folder):
    dataset = batches(folder, shuffle=True)
    first = epoch_rate(dataset)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
    later = epoch_rate(dataset)
    resizing = epoch_rate(batches(folder, True, decoded_and_resized))
    batch = next(batches(folder, shuffle=False).as_numpy_iterator())
    sample = {key: batch[key][-1].tolist() for key in ("action", "image")}
    rates = {"first": first, "later": later, "resizing": resizing}
    print(json.dumps(rates | {"megabytes": peak, "sample": sample}))


if __name__ == "__main__":
    main(sys.argv[1])
