"""Images that change under an open dataset are never served beside its old rows."""

import os
import time

import pytest

import roboreel
from roboreel import DataError
from tests.fixtures.lerobot import FRONT, add_column, build, video_file
from tests.fixtures.mcap import TELEOP, teleop, write_mcap
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.video import numbered, shown, still, write_video


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_replaced_video_is_an_error(tmp_path, version, cache):
    dataset = roboreel.Dataset(roboreel.open(build(tmp_path, [6, 6], version)), cache=cache)
    dataset[0]
    last = max(tmp_path.rglob("*.mp4"))  # In v2.1 it has not been opened yet.
    write_video(last, range(50, 56 if version == "v2.1" else 62), 10)
    for _ in range(2):
        with pytest.raises(DataError, match=f"{last.name} changed"):
            dataset[9]


def test_frames_that_another_reader_caches_from_a_new_video_are_not_taken(tmp_path):
    dataset = roboreel.Dataset(roboreel.open(build(tmp_path, [6])))
    assert_rows(dataset.batch(range(6)), range(6))
    write_video(video_file(tmp_path), range(50, 56), 10)
    assert shown(everything(tmp_path, cache=True)[FRONT]) == list(range(50, 56))
    with pytest.raises(DataError, match="changed"):
        dataset[3]


def test_a_replaced_recording_is_an_error(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", teleop(20), chunk_size=2000)
    dataset = roboreel.Dataset(roboreel.open(path, mcap=TELEOP), cache=False)
    dataset[0]
    write_mcap(path, teleop(20, first=100), chunk_size=2000)
    with pytest.raises(DataError, match="changed"):
        dataset[15]


def with_image_files(root):
    build(root, [2, 2], cameras=[])
    for number in range(4):
        (root / f"{number}.png").write_bytes(still(numbered(number)))
    (root / "other.png").write_bytes(still(numbered(9)))
    add_column(root, FRONT, "image", [64, 96, 3], [{"path": f"{n}.png"} for n in range(4)])
    dataset = roboreel.Dataset(roboreel.open(root), cache=False)
    dataset[0]
    return dataset


@pytest.mark.parametrize("row", [1, 3])
@pytest.mark.parametrize("by_renaming", [False, True])
def test_a_replaced_image_file_is_an_error(tmp_path, row, by_renaming):
    dataset, path = with_image_files(tmp_path), tmp_path / f"{row}.png"
    time.sleep(0.02)  # File times are coarser than the clock.
    if by_renaming:
        os.replace(tmp_path / "other.png", path)
    else:
        path.write_bytes(still(numbered(9)))
    with pytest.raises(DataError, match=f"{row}.png changed"):
        dataset[row]


def test_a_chmod_is_no_change(tmp_path):
    videos = roboreel.Dataset(roboreel.open(build(tmp_path / "videos", [2, 2], "v2.1")))
    images = with_image_files(tmp_path / "images")
    for path in (*tmp_path.rglob("*.mp4"), *tmp_path.rglob("*.png")):
        path.chmod(0o444)
    for dataset in (videos, images):
        assert_rows(dataset.batch(range(4)), range(4))
