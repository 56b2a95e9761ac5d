"""Adding to, measuring and converting datasets that other tools wrote in their own way."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel import RoboreelWarning, UsageError
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from tests.fixtures.lerobot import (
    EPISODES,
    FRONT,
    add_column,
    build,
    set_columns,
    set_info,
    video_file,
    write_lines,
)
from tests.fixtures.reading import assert_rows, command, everything, snapshot
from tests.fixtures.recording import FEATURES, frame, record, writer_for
from tests.fixtures.video import write_video


def stored(root, name):
    return json.loads((root / f"meta/{name}.json").read_text())


@pytest.mark.parametrize("column", [f"videos/{FRONT}/file_index", "data/chunk_index", "length"])
def test_a_listing_of_doubles_is_converted_before_it_is_added_to(tmp_path, column):
    root = build(tmp_path / "in")
    set_columns(root / EPISODES, {column: pq.read_table(root / EPISODES)[column].cast("double")})
    before = snapshot(root)
    with pytest.raises(UsageError, match=f"{column} that is stored as an integer"):
        roboreel.Writer(root)
    assert snapshot(root) == before
    convert(Conversion(root), tmp_path / "out")
    with roboreel.Writer(tmp_path / "out") as writer:
        record(writer, range(12, 15))
    assert_rows(everything(tmp_path / "out"), range(15))


def test_recording_does_not_go_on_with_joints_in_another_order(tmp_path):
    with writer_for(tmp_path) as writer:
        record(writer, range(2))
    swapped = {"observation.state": FEATURES["observation.state"] | {"names": ["c", "b", "a"]}}
    with pytest.raises(UsageError, match=r"observation.state is \['a', 'b', 'c'\], not"):
        roboreel.Writer(tmp_path, 10, FEATURES | swapped)


@pytest.mark.parametrize(
    ("time", "message"), [(0.003, "LeRobot finds"), (1.75e9 + 7, "is stored as")]
)
def test_timestamps_that_will_not_serve_warn(tmp_path, time, message):
    with writer_for(tmp_path) as writer:
        with pytest.warns(RoboreelWarning) as caught:
            writer.add_frame(frame(0) | {"timestamp": time})
        writer.save_episode()
    assert message in str(caught[0].message)


def test_depth_in_metres_stays_so(tmp_path):
    depth = {
        "dtype": "image",
        "shape": [4, 4, 1],
        "info": {"is_depth_map": True, "depth_unit": "m"},
    }
    image = np.random.default_rng(0).uniform(1, 2, (4, 4, 1)).astype(np.float32)
    with roboreel.Writer(tmp_path / "in", 10, {"z": depth}) as writer:
        writer.add_frame({"z": image, "task": "look"})
        writer.save_episode()
    assert command("stats", tmp_path / "in", "--cameras", "--write").returncode == 0
    np.testing.assert_allclose(stored(tmp_path / "in", "stats")["z"]["max"], image[0, 0, 0], 1e-6)
    convert(Conversion(tmp_path / "in"), tmp_path / "out")
    copied = everything(roboreel.open(tmp_path / "out", depth_unit="m"))["z"]
    np.testing.assert_array_equal(copied.ravel(), image.ravel())


def test_integer_timestamps_become_seconds(tmp_path):
    add_column(build(tmp_path / "in", [3]), "timestamp", "int64", [1], [0, 10**8, 2 * 10**8])
    convert(Conversion(tmp_path / "in"), tmp_path / "out")
    batch = everything(tmp_path / "out")
    np.testing.assert_allclose(batch["timestamp"], [0, 0.1, 0.2], 1e-6)
    assert batch["recorded_timestamp"].tolist() == [0, 10**8, 2 * 10**8]


def test_an_empty_episode_is_left_out(tmp_path):
    with pytest.warns(RoboreelWarning, match=r"episodes \[1\] have no frames"):
        convert(Conversion(build(tmp_path / "in", [4, 0, 4])), tmp_path / "out")
    assert_rows(everything(tmp_path / "out"), range(8))


def test_splits_and_side_files_do_not_go_stale_in_silence(tmp_path):
    root, splits = build(tmp_path / "in", [4, 4, 4]), {"train": "0:2", "val": "2:3"}
    set_info(root, splits=splits)
    write_lines(root / "meta/scores.jsonl", [{"episode_index": 2, "score": 1}])
    convert(Conversion(root), tmp_path / "whole")
    with roboreel.Writer(tmp_path / "whole") as writer:
        record(writer, range(2))
    assert stored(tmp_path / "whole", "info")["splits"] == splits
    with pytest.warns(RoboreelWarning) as caught:
        convert(Conversion([root, root], drop=[0, 1, 5]), tmp_path / "moved")
    assert "are dropped" in str(caught[0].message)
    assert "scores.jsonl is copied as it is" in str(caught[1].message)
    assert stored(tmp_path / "moved", "info")["splits"] == {"train": "0:3"}


def test_camera_statistics_follow_a_corrected_stretch(tmp_path):
    levels = [np.full((64, 96, 3), level, np.uint8) for level in (0, 0, 255, 255)]
    write_video(video_file(build(tmp_path, [2])), levels, 10)
    means = []
    for start in (0.0, 0.2):
        ends = {"from": [start], "to": [start + 0.2]}
        set_columns(
            tmp_path / EPISODES, {f"videos/{FRONT}/{k}_timestamp": v for k, v in ends.items()}
        )
        means.append(
            roboreel.statistics(roboreel.open(tmp_path), keys=[FRONT])[FRONT]["mean"].mean()
        )
    np.testing.assert_allclose(means, [0, 1], atol=0.01)
