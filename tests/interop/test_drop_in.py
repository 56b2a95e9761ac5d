"""The drop-in beside LeRobot's own classes."""

import inspect
import pickle
import re

import numpy as np
import pytest
import torch
from lerobot.datasets import lerobot_dataset, multi_dataset

import roboreel
from roboreel.compat import lerobot as compat
from tests.fixtures import servers
from tests.fixtures.lerobot import FRONT
from tests.interop.test_reading import FEATURES, assert_same_samples, fill

RECORDING = re.compile(
    r"_|create$|resume$|add_frame|save_episode|clear_episode_buffer|push_to_hub|update_|latest_ep"
)
KINDS = (compat.LeRobotDataset, lerobot_dataset.LeRobotDataset)


def write(root):
    with roboreel.Writer(root, 10, FEATURES) as writer:
        fill(writer)
    return root


def assert_has_members_of(ours, theirs, unequal=()):
    for name in dir(theirs):
        if RECORDING.match(name):
            continue
        mine, other = getattr(ours, name), getattr(theirs, name)
        if inspect.ismethod(other):
            assert list(arguments(mine)) == list(arguments(other)), name
        elif name not in unequal:
            assert mine == other, name
    assert set(arguments(type(ours))) >= set(arguments(type(theirs)))


def arguments(function):
    return inspect.signature(function).parameters


def test_every_reading_member_is_there_and_agrees(tmp_path):
    root = write(tmp_path / "data")
    ours, theirs = (kind("a/b", root, episodes=[2, 0]) for kind in KINDS)
    assert_has_members_of(ours, theirs, ["meta", "reader", "hf_dataset", "features"])
    meta, other = ours.meta, theirs.meta
    assert_has_members_of(meta, other, ["info", "tasks", "episodes", "stats", "features"])
    assert meta.features.keys() == other.features.keys()
    for name in vars(other.info).keys() - {"features"}:
        assert getattr(meta.info, name) == getattr(other.info, name), name
    assert meta.tasks.to_dict() == other.tasks.to_dict()
    for name, column in other.episodes[0:2].items():
        assert name.startswith("meta/") or meta.episodes[0:2][name] == column, name
    for name, given in {
        "get_data_file_path": [2],
        "get_video_file_path": [2, FRONT],
        "get_task_index": ["a  5"],
        "get_chunk_settings": [],
        "filter_episodes": [lambda row: row["length"] == 4, [2, 0]],
    }.items():
        assert getattr(meta, name)(*given) == getattr(other, name)(*given), name
    assert ours.hf_features["action"] == theirs.hf_dataset.features["action"]
    for row in (ours.hf_dataset[6], ours.get_raw_item(6)):
        assert row.keys() == theirs.get_raw_item(6).keys()
        for key in ("action", "matrix", "index", "next.done", "observation.images.still"):
            torch.testing.assert_close(row[key], theirs.get_raw_item(6)[key])
    assert ours.select_columns("index")[5] == theirs.select_columns("index")[5] == {"index": 9}
    assert {k: v.tolist() for k, v in ours.episode_data_index.items()} == {
        "from": [0, 5],
        "to": [5, 9],
    }
    depth = meta.stats["observation.images.depth"]["max"]
    meta.rescale_depth_stats("m")
    np.testing.assert_allclose(meta.stats["observation.images.depth"]["max"], depth / 1000, 1e-6)
    meta.tasks.index = other.tasks.index = ["x", "y", "z"]
    assert pickle.loads(pickle.dumps(ours))[6]["task"] == theirs[6]["task"] == "z"


def test_several_datasets_as_one(tmp_path):
    names = [write(tmp_path / name).name for name in ("a", "b")]
    ours, theirs = (
        module.MultiLeRobotDataset(names, tmp_path, {"a": [1], "b": [0, 2]})
        for module in (compat, multi_dataset)
    )
    assert_has_members_of(ours, theirs, ["features", "stats", "camera_keys", "video_frame_keys"])
    for index in (0, 3, 4, 12):
        assert ours[index].keys() == theirs[index].keys()
        for key in ("index", "dataset_index", "task"):
            assert ours[index][key] == theirs[index][key]
    np.testing.assert_allclose(ours.stats["action"]["std"], theirs.stats["action"]["std"], 1e-5)


@pytest.mark.filterwarnings("ignore:.*has no video files")
@pytest.mark.parametrize(
    "options",
    [{}, {"download_videos": False}, {"episode_filter": lambda row: row["episode_index"] == 3}],
)
def test_the_same_files_are_downloaded(tmp_path, monkeypatch, options):
    write(tmp_path / "hub")
    write(tmp_path / "hub")
    (tmp_path / "hub/scores").mkdir()
    for path in ("README.md", "scores/progress.parquet"):
        (tmp_path / "hub" / path).write_text(path)
    with servers.serving(servers.hub_of(tmp_path / "hub")) as hub:
        servers.use_hub(monkeypatch, hub, tmp_path / "home")
        (ours, files), (theirs, expected) = (
            (
                kind("team/robot", tmp_path / str(n), revision="main", **options),
                servers.fetched(hub),
            )
            for n, kind in enumerate(KINDS)
        )
    assert files == expected
    assert ours.meta.camera_keys == theirs.meta.camera_keys
    assert ours.meta.stats.keys() >= {"action", FRONT}
    if "download_videos" not in options:
        assert_same_samples(ours, theirs, [0, 4])
