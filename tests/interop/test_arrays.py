"""ALOHA's JPEGs, against OpenCV as its recorder and its loader call it."""

import cv2
import numpy as np

import roboreel
from tests.fixtures.arrays import padded, write_hdf5
from tests.fixtures.lerobot import FRONT, state


def test_aloha_shows_what_its_own_loader_shows(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (5, 6, 8, 3), np.uint8)
    frames = [cv2.resize(image, (96, 64)) for image in noise]
    rows = padded([cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames])
    arrays = {"action": state(range(5)), "observations/qpos": state(range(5))}
    write_hdf5(tmp_path / "episode_0.hdf5", arrays | {"observations/images/front": rows})
    ours = roboreel.open(tmp_path, options={"fps": 50}).episodes[0][FRONT]
    np.testing.assert_array_equal(ours.transpose(0, 2, 3, 1), [cv2.imdecode(r, 1) for r in rows])
