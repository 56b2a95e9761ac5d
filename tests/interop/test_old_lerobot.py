"""What LeRobot 0.3 asks of a v2.1 dataset. It cannot be installed beside 0.7."""

import json

import datasets
import numpy as np

import roboreel


def test_images_are_images_without_info_json(tmp_path):
    colour, depth, stamp = (f"observation.images.{name}" for name in ("top", "depth", "stamp"))
    features = {
        colour: {"dtype": "image", "shape": [4, 6, 3]},
        depth: {"dtype": "image", "shape": [4, 6, 1], "info": {"is_depth_map": True}},
        stamp: {"dtype": "float32", "shape": [1]},
    }
    frame = {colour: np.full((4, 6, 3), 9, np.uint8), depth: np.full((4, 6, 1), 700, np.uint16)}
    with roboreel.Writer(tmp_path / "set", 10, features, "v2.1") as writer:
        writer.add_frame(frame | {stamp: 1.5, "task": "look"})
        writer.save_episode()
    (path,) = tmp_path.glob("set/data/*/*")
    (row,) = datasets.Dataset.from_parquet(str(path), cache_dir=str(tmp_path / "cache"))
    np.testing.assert_array_equal(row[colour], frame[colour])
    np.testing.assert_array_equal(row[depth], frame[depth][..., 0])
    stats = json.loads((tmp_path / "set/meta/episodes_stats.jsonl").read_text())["stats"]
    assert {np.shape(named["mean"]) for key, named in stats.items() if "image" in key} == {
        (3, 1, 1)
    }
