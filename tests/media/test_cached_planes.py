"""Unresized video is cached as its own planes: half the room, and the same RGB."""

import av
import numpy as np
import pytest

import roboreel
from roboreel._media import yuv
from tests.fixtures.lerobot import FRONT, build
from tests.fixtures.reading import everything
from tests.media.test_cache import disk_use

CAMERA = "observation.images.top"


def record(folder, codec, height, width):
    features = {CAMERA: {"dtype": "video", "shape": [height, width, 3]}}
    rng = np.random.default_rng(0)
    with roboreel.Writer(folder, 10, features, codec=codec) as writer:
        for _ in range(20):
            image = rng.integers(0, 256, (height, width, 3), np.uint8)
            writer.add_frame({CAMERA: image, "task": "look"})
        writer.save_episode()


@pytest.mark.parametrize(
    ("codec", "size"),
    [("h264", (64, 96)), ("h264", (68, 106)), ("hevc", (76, 110)), ("av1", (72, 90))],
)
def test_half_the_room_and_the_same_bytes(tmp_path, cache_dir, decoded, codec, size):
    record(tmp_path, codec, *size)
    expected = everything(tmp_path)[CAMERA]
    for _ in range(2):
        decoded()
        np.testing.assert_array_equal(everything(tmp_path, cache=True)[CAMERA], expected)
    assert decoded() == []
    assert disk_use(cache_dir) < 0.6 * expected.nbytes


def test_frames_that_would_come_back_changed_are_kept_as_rgb(tmp_path, decoded, monkeypatch):
    expected = everything(build(tmp_path))[FRONT]
    black = av.VideoFrame.from_ndarray(np.zeros((96, 96), np.uint8), "yuv420p")
    monkeypatch.setattr(yuv, "unpack", lambda *_: black)
    dataset = roboreel.Dataset(roboreel.open(tmp_path))
    for _ in range(2):
        decoded()
        np.testing.assert_array_equal(dataset.batch(range(12))[FRONT], expected)
    assert decoded() == []
