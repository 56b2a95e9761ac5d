"""Shuffles of data that is larger than the cache: speed, memory, mixing and what is learnt."""

import os

import numpy as np

import roboreel
from benchmarks import data
from benchmarks.harness import (
    Row,
    empty_cache,
    in_turns,
    isolated,
    once,
    peak_megabytes,
    rate,
)
from benchmarks.loading import SIZE, WORKERS, decoder_rate, lance_copy, lerobot_rate
from roboreel._sampling.blocks import BlockOrder
from roboreel._sampling.order import shuffled
from roboreel._sampling.rolling import RollingOrder
from roboreel._sampling.window import ROLLING_WINDOW

SAMPLE_BYTES = 3 * 3 * SIZE[0] * SIZE[1]
GOP = 250


def long_gop():
    return once(
        "long-gop",
        lambda folder: data.record(folder, 12, 500, codec="h264", crf=23, keyframe_interval=GOP),
    )


def epoch(root, shuffle, window, echo=1, cached=0.25):
    """A first epoch's rate and peak memory. Its last batch must be what decoding alone gives."""
    empty_cache()
    source = roboreel.open(root)
    os.environ["ROBOREEL_CACHE_SIZE"] = str(int(source.num_frames * SAMPLE_BYTES * cached))
    dataset, last = roboreel.Dataset(source, None, {"action": range(16)}, SIZE), {}
    loader = roboreel.Loader(dataset, 32, shuffle, shuffle_window=window, echo=echo)
    found = rate(last.update(batch) or batch for batch in loader), peak_megabytes()
    plain = roboreel.Dataset(source, None, {"action": range(16)}, SIZE, cache=False)
    np.testing.assert_equal(
        plain.batch(last["index"][:2]), {key: values[:2] for key, values in last.items()}
    )
    return found


def rolling():
    root = long_gop()
    once_each, echoed, scaled = in_turns(
        (epoch, root, "rolling", 768), (epoch, root, "rolling", 768, 4), (decoder_rate, root, SIZE)
    )
    ours, work = max(once_each)[0], f'H.264, GOP {GOP}, four times the cache, "rolling"'
    yield Row(work, ours, "samples/s", max(scaled) / 3, "PyAV in order, to RGB at 224x224")
    yield Row(f"{work}, echo=4", max(echoed)[0], "samples/s", ours, "echo=1")
    yield Row(f"{work}, peak memory at a window of 768", max(once_each)[1], "MB")
    _, memory = isolated(epoch, root, "rolling", 4096, 1, 0.9)
    yield Row("the same at a window of 4,096, in a cache that holds it", memory, "MB")


def rolling_av1():
    root = data.three_cameras()
    window = roboreel.open(root).num_frames // 8
    theirs = [(lerobot_rate, path, count) for path in (root, lance_copy(root)) for count in WORKERS]
    ours, *peers = in_turns((epoch, root, "rolling", window), *theirs)
    work = 'AV1, GOP 2, four times the cache, "rolling"'
    yield Row(work, max(ours)[0], "samples/s", max(map(max, peers)), "LeRobot's best exact shuffle")


def blocks():
    root = long_gop()
    ours, scaled = in_turns((epoch, root, "blocks", 2048), (decoder_rate, root, SIZE))
    work = f'H.264, GOP {GOP}, four times the cache, "blocks"'
    yield Row(work, max(ours)[0], "samples/s", max(scaled) / 3, "PyAV in order, to RGB at 224x224")


def order_of(shuffle, count, seed=0, epoch=0):
    """An epoch's order at the default window, over video with a keyframe every `GOP`."""
    turns, starts = np.arange(count), np.arange(0, count, GOP)
    if shuffle == "blocks":
        return BlockOrder(starts, count, 2048, seed, epoch).samples((), 1, 0, turns)
    if shuffle == "rolling":
        order = RollingOrder((starts, starts // GOP), count, ROLLING_WINDOW, 1, seed, epoch)
        return order.samples((), 1, 0, turns)[0]
    return shuffled(turns, count, seed, epoch)


def streaming_order(root):
    from lerobot.datasets.streaming_dataset import StreamingLeRobotDataset

    return np.array(
        [int(sample["index"]) for sample in StreamingLeRobotDataset("local/bench", root)]
    )


def mixing_of(name, order, length=500):
    """Distinct episodes in a batch of 32, and the median batches between a step and the next."""
    batches = order[: len(order) // 32 * 32].reshape(-1, 32) // length
    episodes = [len(set(batch)) for batch in batches]
    distance = np.median(np.abs(np.diff(np.argsort(order)))) / 32
    note = (
        f"first ten batches {np.mean(episodes[:10]):.1f}, last ten {np.mean(episodes[-10:]):.1f};"
        f" neighbours {distance:,.0f} batches apart"
    )
    return Row(f"mixing, {name}", np.mean(episodes), "episodes in 32", note=note)


def mixing():
    for shuffle in ("exact", "rolling", "blocks"):
        yield mixing_of(shuffle, order_of(shuffle, 100 * 500))
    yield mixing_of("LeRobot's streaming", isolated(streaming_order, data.numbers_only(100, 500)))


def task(episodes, seed, length=500):
    """Each episode has its own scene, a slow path through it, and its operator's own bias."""
    rng = np.random.default_rng(seed)
    scene = rng.normal(size=(episodes, 1, 8)).repeat(length, axis=1)
    speeds, phases = rng.uniform(2, 12, (episodes, 1, 8)), rng.uniform(0, 7, (episodes, 1, 8))
    path = np.sin(np.linspace(0, 1, length)[:, None] * speeds + phases)
    inputs = np.concatenate([scene, path], axis=2)
    rule = np.random.default_rng(0)
    actions = np.tanh(inputs @ rule.normal(0, 0.4, (16, 24))) @ rule.normal(0, 0.3, (24, 4))
    actions += rng.normal(0, 0.1, (episodes, 1, 4))
    return inputs.reshape(-1, 16).astype("f4"), actions.reshape(-1, 4).astype("f4")


def validation_losses(shuffle, seed, epochs=2):
    """A two-layer network under Adam with a cosine schedule: its loss halfway, and at the end."""
    (inputs, actions), (held_inputs, held_actions) = task(400, 1), task(200, 2, length=50)
    rng, count = np.random.default_rng(seed), len(inputs)
    weights = rng.normal(0, 0.15, 16 * 64 + 64 + 64 * 4).astype("f4")
    first, bias, second = np.split(weights, [16 * 64, 17 * 64])
    first, second = first.reshape(16, 64), second.reshape(64, 4)
    mean, square, losses = np.zeros_like(weights), np.zeros_like(weights), []
    batches = np.concatenate([order_of(shuffle, count, seed, each) for each in range(epochs)])
    batches = batches.reshape(-1, 32)
    for step, rows in enumerate(batches, 1):
        hidden = np.tanh(inputs[rows] @ first + bias)
        error = (hidden @ second - actions[rows]) / len(rows)
        back = error @ second.T * (1 - hidden**2)
        slope = np.concatenate([inputs[rows].T @ back, back.sum(0), hidden.T @ error], axis=None)
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        pace = 0.003 * min(step / 200, (1 + np.cos(np.pi * step / len(batches))) / 2)
        weights -= pace * mean / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        if step % (len(batches) // 2) == 0:
            predicted = np.tanh(held_inputs @ first + bias) @ second
            losses.append(np.mean((predicted - held_actions) ** 2))
    return losses


def learning():
    for shuffle in ("exact", "rolling", "blocks"):
        halfway, final = 1000 * np.array([validation_losses(shuffle, seed) for seed in range(5)]).T
        note = (
            f"{final.mean():.1f} ± {final.std(ddof=1):.1f} over 5 seeds;"
            f" halfway {halfway.mean():.1f} ± {halfway.std(ddof=1):.1f}"
        )
        yield Row(f"validation loss, {shuffle}", final.mean(), "thousandths", note=note)


SUITES = [rolling, rolling_av1, blocks, mixing, learning]
