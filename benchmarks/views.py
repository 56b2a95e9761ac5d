"""What views cost: beside the plain source, one column's read, and LeRobot's dataset tools."""

import numpy as np

import roboreel
from benchmarks import data
from benchmarks.harness import Row, empty_cache, in_turns, isolated, once, rate, seconds
from benchmarks.writing import scratch

FRONT, TOP = data.CAMERAS[0], "observation.images.top"
STATE = "observation.state"


def one_camera():
    return once("one-camera-6x100", lambda folder: data.record(folder, 6, 100, [FRONT]))


def five_views(source):
    return (
        source.filter(lambda episode: episode["action"][-1, 0] < 100)
        .trim(lambda episode: slice(2, None))
        .resample(source.fps)
        .rename({FRONT: TOP})
        .relabel({"pick": "pick up the cube"})
    )


def loading_rate(root, is_view):
    """From the cache, where a view's own work would show most."""
    source = roboreel.open(root)
    dataset = roboreel.Dataset(
        five_views(source) if is_view else source, windows={"action": range(16)}, image_size=224
    )
    sample = dataset[0 if is_view else 2]
    loader = roboreel.Loader(dataset, 32)
    rate(loader)
    return rate(loader.steps(2000)), sample[TOP if is_view else FRONT]


def loading():
    empty_cache()
    ours, plain = in_turns(*((loading_rate, one_camera(), is_view) for is_view in (True, False)))
    np.testing.assert_array_equal(ours[0][1], plain[0][1])
    ours, plain = (max(speed for speed, _ in runs) for runs in (ours, plain))
    yield Row("loading through five views", ours, "samples/s", plain, "the plain source")


def curating_seconds(root):
    source, views = roboreel.open(root), []

    def curate():
        kept = source.filter(lambda episode: episode["action"][-1, 0] > 0)
        views.append(kept.trim(lambda episode: slice(episode["action"][:, 0].argmax(), None)))

    return seconds(curate), views[0].num_frames


def reading_seconds(root):
    source, columns = roboreel.open(root), []
    positions = range(len(source.episodes))
    took = seconds(lambda: columns.append(source.read(positions, ["action"])["action"]))
    firsts = columns[0][:, 0].reshape(len(positions), -1)
    return took, (firsts.shape[1] - firsts[firsts[:, -1] > 0].argmax(axis=1)).sum()


def curating():
    for episodes in 10_000, 40_000:
        root = data.numbers_only(episodes, 100)
        (ours, kept), (read, expected) = map(
            min, in_turns((curating_seconds, root), (reading_seconds, root))
        )
        assert kept == expected
        work = f"filter and trim {episodes:,} episodes by a column"
        yield Row(work, ours, "s", read, "reading that column")


def our_conversion(root):
    folder, write = scratch(), roboreel.convert  # Imported before the clock starts, like the peer.

    def convert():
        view = roboreel.open(root).filter(lambda episode: episode.index != 1)
        write(view.trim(lambda episode: slice(2, None)).rename({FRONT: TOP}), folder)

    return seconds(convert), roboreel.open(folder).episodes[1][STATE]


def their_conversion(root):
    """LeRobot has no tool that trims or renames, so this only leaves the episode out."""
    from lerobot.datasets.dataset_tools import delete_episodes
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    folder = scratch()
    took = seconds(lambda: delete_episodes(LeRobotDataset("local/bench", root), [1], folder))
    return took, roboreel.open(folder).episodes[1][STATE][2:]


def conversion():
    (ours, our_rows), (peer, their_rows) = (
        isolated(each, data.three_cameras()) for each in (our_conversion, their_conversion)
    )
    np.testing.assert_array_equal(our_rows, their_rows)
    work = "convert a filtered, trimmed and renamed view"
    yield Row(work, ours, "s", peer, "LeRobot's delete_episodes", "the peer only filters")


SUITES = [loading, curating, conversion]
