"""We read what LeRobot writes as LeRobot does, and LeRobot reads what we write."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

import roboreel
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from roboreel.compat import lerobot as compat
from tests.fixtures.killing import EPISODES, strike_everywhere
from tests.fixtures.lerobot import FRONT, build, state
from tests.fixtures.reading import assert_rows
from tests.fixtures.video import largest_difference, numbered, shown

AXES = ["height", "width", "channels"]
FEATURES = {
    "observation.state": {"dtype": "float32", "shape": (3,), "names": None},
    "action": {"dtype": "float64", "shape": (3,), "names": None},
    "matrix": {"dtype": "int32", "shape": (2, 2), "names": None},
    "next.done": {"dtype": "bool", "shape": (1,), "names": None},
    "note": {"dtype": "string", "shape": (1,), "names": None},
    FRONT: {"dtype": "video", "shape": (64, 96, 3), "names": AXES},
    "observation.images.still": {"dtype": "image", "shape": (64, 96, 3), "names": AXES},
    "observation.images.depth": {
        "dtype": "video",
        "shape": (64, 96, 1),
        "names": AXES,
        "info": {"is_depth_map": True},
    },
    "observation.images.range": {
        "dtype": "image",
        "shape": (64, 96, 1),
        "names": AXES,
        "info": {"is_depth_map": True},
    },
}
DELTAS = {"action": [0, 0.1, 0.2], FRONT: [0], "observation.images.still": [-0.1, 0]}


def fill(writer):
    depth = np.arange(64 * 96, dtype=np.uint16).reshape(64, 96, 1)
    for rows in (range(5), range(5, 9), range(9, 13)):
        for row in rows:
            numbers = [
                state(row),
                np.full(3, row / 7),
                np.full((2, 2), row, np.int32),
                np.array([row == 4]),
            ]
            images = [numbered(row), numbered(row + 9), depth + row, np.float32(depth / 999)]
            writer.add_frame(
                dict(zip(FEATURES, [*numbers, f"n{row}", *images], strict=True))
                | {"task": f"a  {rows[0]}"}
            )
        writer.save_episode()


@pytest.fixture(params=["theirs", "ours"])
def written(request, tmp_path):
    if request.param == "ours":
        with roboreel.Writer(tmp_path / "data", 10, FEATURES) as writer:
            fill(writer)
    else:
        fill(dataset := LeRobotDataset.create("local/test", 10, FEATURES, tmp_path / "data"))
        dataset.finalize()
    return tmp_path / "data"


def assert_same_samples(ours, theirs, indices=None):
    assert len(ours) == len(theirs)
    for index in indices or range(len(ours)):
        mine, other = ours[index], theirs[index]
        assert mine.keys() == other.keys()
        for key, value in other.items():
            if (
                isinstance(value, torch.Tensor)
                and key in theirs.meta.camera_keys
                and key not in theirs.meta.depth_keys
            ):
                assert mine[key].dtype == value.dtype
                assert largest_difference(mine[key], value) <= (
                    3 if value.dtype == torch.uint8 else 3 / 255
                )
            elif isinstance(value, torch.Tensor):
                torch.testing.assert_close(
                    mine[key], value, rtol=0, atol=0, msg=lambda text, key=key: f"{key}: {text}"
                )
            else:
                assert mine[key] == value


def test_samples_and_meta_equal_lerobots(written):
    for options in ({}, {"delta_timestamps": DELTAS, "episodes": [2, 0], "return_uint8": True}):
        ours, theirs = (
            kind("local/test", written, **options)
            for kind in (compat.LeRobotDataset, LeRobotDataset)
        )
        assert_same_samples(ours, theirs)
    for name in (
        "fps",
        "camera_keys",
        "video_keys",
        "depth_keys",
        "shapes",
        "total_frames",
        "total_episodes",
        "total_tasks",
    ):
        assert getattr(ours.meta, name) == getattr(theirs.meta, name), name
    assert list(ours.meta.tasks.index) == list(theirs.meta.tasks.index)
    assert ours.meta.episodes["dataset_to_index"] == list(theirs.meta.episodes["dataset_to_index"])
    np.testing.assert_allclose(
        ours.meta.stats["action"]["std"], theirs.meta.stats["action"]["std"], 1e-5
    )
    with pytest.raises(ValueError, match="tolerance_s"):
        compat.LeRobotDataset("local/test", written, delta_timestamps={"action": [0.05]})


def test_lerobot_reads_its_own_dataset_after_we_add_to_it(written):
    with roboreel.Writer(written, 10, FEATURES) as writer:
        fill(writer)
    theirs = LeRobotDataset("local/test", written)
    assert shown(theirs[25][FRONT]) == 12
    assert_same_samples(compat.LeRobotDataset("local/test", written), theirs, [0, 13, 25])


@pytest.mark.filterwarnings("ignore::roboreel.RoboreelWarning")
def test_lerobot_reads_the_public_datasets_once_converted(shared, tmp_path):
    for source in [*(shared / "lerobot").iterdir(), shared / "made/lerobot-v3"]:
        convert(Conversion(source), out := tmp_path / source.name)
        theirs = LeRobotDataset("local/test", out)
        original = roboreel.Dataset(roboreel.open(source), cache=False)
        indices = [*range(0, len(theirs), 37), len(theirs) - 1]
        assert_same_samples(compat.LeRobotDataset("local/test", out, cache=False), theirs, indices)
        for index in indices:
            assert theirs[index]["task"] == original[index]["task"]
            for key in original.cameras:
                assert largest_difference(theirs[index][key] * 255, original[index][key]) <= 3


def test_lerobot_opens_whatever_a_killed_writer_leaves(tmp_path):
    for path, saved in strike_everywhere(tmp_path, "v3.0", "kill", visible_only=True):
        dataset = LeRobotDataset("local/test", path)
        assert saved <= dataset.num_episodes <= saved + 1
        rows = EPISODES[dataset.num_episodes - 1].stop
        assert_rows(torch.utils.data.default_collate(dataset[:]), range(rows))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_torchs_data_loader(tmp_path, method):
    dataset = roboreel.Dataset(
        roboreel.open(build(tmp_path, codec="av1")), windows={"action": [0, 1]}
    )
    dataset[0]
    loader = torch.utils.data.DataLoader(
        dataset, 5, True, num_workers=2, multiprocessing_context=method
    )
    batches = list(loader)
    for batch in batches:
        assert_rows(batch, batch["index"].tolist())
    assert sorted(torch.cat([batch["index"] for batch in batches]).tolist()) == list(range(12))


def test_tensors_share_the_arrays_memory(tmp_path, monkeypatch):
    dataset = roboreel.Dataset(roboreel.open(build(tmp_path)), output="torch")
    arrays = roboreel.Dataset(dataset.source, windows=dataset.windows).batch(range(3))
    monkeypatch.setattr(dataset, "serve", lambda *_: arrays)
    assert dataset.batch([0, 1, 2])[FRONT].data_ptr() == arrays[FRONT].ctypes.data
    assert dataset[0]["index"].shape == torch.Size([])


PRESSED_WHILE_PANDAS_LOADS = """
import sys, roboreel

class Hook:
    def find_spec(self, name, *_):
        if name == "pandas":
            sys.meta_path.remove(self)
            raise KeyboardInterrupt

sys.meta_path.insert(0, hook := Hook())
try:
    roboreel.Dataset(roboreel.open(sys.argv[1]))[0]
except KeyboardInterrupt:
    sys.exit(0)
sys.exit(hook not in sys.meta_path)
"""


def test_ctrl_c_is_not_lost_while_pyarrow_imports_pandas(tmp_path):
    subprocess.run([sys.executable, "-c", PRESSED_WHILE_PANDAS_LOADS, build(tmp_path)], check=True)
