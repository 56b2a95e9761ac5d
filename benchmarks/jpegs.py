"""JPEG cameras, scaled in their decoder or after it."""

import numpy as np
import simplejpeg

import roboreel
from benchmarks import data
from benchmarks.harness import CORES, Row, best_seconds, in_turns, on_all_cores, rate
from benchmarks.loading import SIZE
from benchmarks.recordings import CAMERAS, ROS_MAPPING, ros_file


def dataset(path, interpolation):
    source = roboreel.open(path, mcap=ROS_MAPPING | {"images": CAMERAS})
    return roboreel.Dataset(source, image_size=SIZE, interpolation=interpolation, cache=False)


def loading_rate(path, interpolation):
    return rate(roboreel.Loader(dataset(path, interpolation), 32).steps(10**9), 4, skip=8)


def decoder_rate():
    """Every core decodes to half the size, and does nothing else."""
    footage = data.footage(0, 480, 640)
    jpegs = [simplejpeg.encode_jpeg(next(footage), 80, colorsubsampling="420") for _ in range(90)]

    def work(_):
        for jpeg in 5 * jpegs:
            simplejpeg.decode_jpeg(jpeg, min_height=240, min_width=320)

    return CORES * 5 * len(jpegs) / len(CAMERAS) / best_seconds(on_all_cores, work, range(CORES))


def draft():
    path = ros_file("joints-jpeg-20", 20, CAMERAS)
    one, other = (dataset(path, each)[7] for each in ("draft", "bilinear"))
    key = "observation.images.front"
    assert np.abs(one[key].astype(int) - other[key]).mean() < 3
    ours, usual, bare = map(
        max,
        in_turns((loading_rate, path, "draft"), (loading_rate, path, "bilinear"), (decoder_rate,)),
    )
    work = 'three 640x480 JPEG cameras to 224x224, cache off, interpolation="draft"'
    yield Row(work, ours, "samples/s", usual, '"bilinear"', f"the decoder alone: {bare:,.0f}")


SUITES = [draft]
