"""The drop-in fetches meta/, and then what the chosen episodes lack, from a stand-in Hub."""

import os
import shutil
from types import SimpleNamespace

import pytest

from roboreel import RoboreelWarning, UsageError
from roboreel._core.progress import no_progress
from roboreel._integrations.lerobot.arguments import parse_arguments
from roboreel._integrations.lerobot.hub import find_dataset
from roboreel._integrations.lerobot.members import open_members
from roboreel._integrations.lerobot.metadata import LeRobotDatasetMetadata
from roboreel._integrations.lerobot.sections import make_recipe
from tests.fixtures import servers
from tests.fixtures.arrays import write_aloha
from tests.fixtures.lerobot import FRONT, build, set_info

constants = pytest.importorskip("huggingface_hub.constants")

REPO = "team/robot"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    (tmp_path / "hub").mkdir()
    with servers.serving(servers.hub_of(tmp_path / "hub")) as server:
        servers.use_hub(monkeypatch, server, tmp_path / "home")
        yield server


def test_only_meta_comes_until_episodes_are_asked_for(hub, tmp_path):
    build(tmp_path / "hub", version="v2.1")
    meta = LeRobotDatasetMetadata(REPO)
    assert {path.split("/")[0] for path in servers.fetched(hub)} == {"meta"}
    assert (meta.camera_keys, meta.total_frames, meta.revision) == ([FRONT], 12, "v2.1")
    assert meta.tasks.get(1) == meta.tasks[1] == meta.tasks.index[1]
    assert (meta.tasks.get(2), 1 in meta.tasks, meta.info.fps) == (None, True, 10)
    assert meta.episodes[0:2]["length"] == meta.episodes[[0, 1]]["length"] == [4, 3]
    find_dataset(REPO, episodes=[1])
    files = {str(meta.get_data_file_path(1)), str(meta.get_video_file_path(1, FRONT))}
    assert servers.fetched(hub) == files
    assert all("episode_000001" in path for path in files)


def test_a_partial_copy_is_completed_and_keeps_its_edits(hub, tmp_path):
    build(tmp_path / "hub/left", per_file=2)
    build(tmp_path / "hub/right")
    root = find_dataset(REPO, tmp_path / "copy", videos=False, subfolder="left")
    assert {path.rsplit("/")[1] for path in servers.fetched(hub)} == {"meta", "data"}
    set_info(tmp_path / "copy/left", robot_type="mine")
    os.utime(tmp_path / "copy/left/meta/info.json", (2**32, 2**32))  # Long after its download.
    assert find_dataset(REPO, tmp_path / "copy", subfolder="left") == root
    videos = {f"left/videos/{FRONT}/chunk-000/file-00{number}.mp4" for number in (0, 1)}
    assert servers.fetched(hub) == videos
    assert LeRobotDatasetMetadata(REPO, root).robot_type == "mine"
    assert not hub.sent
    find_dataset(REPO, tmp_path / "copy", subfolder="left", refresh=True)
    assert LeRobotDatasetMetadata(REPO, root).robot_type != "mine"
    with pytest.raises(UsageError, match="subfolder"):
        find_dataset(REPO, subfolder="../left")


def test_a_partial_meta_is_completed_but_not_replaced(hub, tmp_path):
    shutil.copytree(build(tmp_path / "hub"), root := tmp_path / "copy")
    shutil.rmtree(root / "meta/episodes")
    set_info(root, robot_type="mine")
    assert LeRobotDatasetMetadata(REPO, root).robot_type == "mine"
    assert servers.fetched(hub) == {"meta/episodes/chunk-000/file-000.parquet"}


def test_a_partial_copy_still_opens_offline(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    shutil.rmtree((root := build(tmp_path / "copy")) / "videos")
    with pytest.warns(RoboreelWarning, match="lacks videos/.* could not be fetched"):
        assert find_dataset(REPO, root) == str(root)


def test_a_root_in_another_format_is_the_dataset(hub, tmp_path):
    file = write_aloha(tmp_path / "cups/episode_0.hdf5", range(3))
    assert find_dataset("team/cups", file.parent) == str(file.parent)
    assert find_dataset(REPO, file) == str(file)
    with pytest.warns(RoboreelWarning, match="the whole folder is read"):
        assert find_dataset(REPO, file.parent) == str(file.parent)
    with pytest.raises(UsageError, match=r"episode_1\.hdf5 does not exist"):
        find_dataset("episode_1.hdf5", file.parent)
    assert not servers.fetched(hub)


@pytest.mark.parametrize("is_mixture", [False, True])
def test_training_fetches_only_the_chosen_episodes(hub, tmp_path, is_mixture):
    build(tmp_path / "hub", version="v2.1")
    flags = [f"--roboreel.datasets=[{{repo_id: {REPO}, episodes: [1]}}]"] * is_mixture
    dataset = SimpleNamespace(repo_id=REPO, root=None, revision=None, episodes=[1])
    recipe = make_recipe(parse_arguments(flags), dataset)
    files = [path for path in servers.fetched(hub) if not path.startswith("meta")]
    assert ["episode_000001" in path for path in files] == [True, True]
    members = recipe.loading.datasets
    (source,) = open_members(members, None, None, no_progress) if members else [recipe.open([1])]
    assert source.num_frames == 3
