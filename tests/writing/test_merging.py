"""A merged row means what it meant in its own dataset, in `open([a, b])` and in a copy alike."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from tests.fixtures.lerobot import (
    DATA,
    FRONT,
    TASKS,
    add_column,
    build,
    set_columns,
    set_info,
    state,
    write_table,
)
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.video import still

VALIDITY = "annotation.human.validity"


@pytest.fixture
def pair(tmp_path):
    return [build(tmp_path / name, [3], cameras=()) for name in "ab"]


@pytest.fixture(params=["open", "v3.0", "v2.1"])
def merge(request, tmp_path):
    def merged(roots):
        if request.param == "open":
            return roboreel.open(roots)
        convert(Conversion(roots, request.param), tmp_path / "out")
        return roboreel.open(tmp_path / "out")

    return merged


def name_actions(roots, *names):
    for root, own in zip(roots, names, strict=True):
        set_info(root, {"action": {"dtype": "float32", "shape": [len(own)], "names": list(own)}})


def set_texts(root, kind, texts):
    table = pa.table({f"{kind}_index": list(texts), kind: list(texts.values())})
    write_table(root / f"meta/{kind}s.parquet", table)


def test_joints_are_matched_by_name(pair, merge):
    name_actions(pair, "xyz", "yzx")
    with pytest.warns(RoboreelWarning, match="matched by name"):
        source = merge(pair)
    own = -state(range(3))
    assert source.features["action"].names == list("xyz")
    np.testing.assert_array_equal(everything(source)["action"], [*own, *own[:, [2, 0, 1]]])


def test_other_joint_names_warn(pair, merge):
    name_actions(pair, "xyz", "uvw")
    with pytest.warns(RoboreelWarning, match="'x', 'y', 'z'.*'u', 'v', 'w'.*by position"):
        source = merge(pair)
    np.testing.assert_array_equal(source.episodes[1]["action"], -state(range(3)))


def test_repeated_names_in_another_order_cannot_be_matched(pair):
    name_actions(pair, "xxy", "xyx")
    with pytest.raises(DataError, match="the order of action"):
        roboreel.open(pair)


def test_two_arms_with_the_same_joint_names(tmp_path):
    roots = [build(tmp_path / name, [2], cameras=(), width=4) for name in "ab"]
    for root, arms in zip(roots, (["left", "right"], ["right", "left"]), strict=True):
        names = {arm: ["elbow", "wrist"] for arm in arms}
        set_info(root, {"action": {"dtype": "float32", "shape": [4], "names": names}})
    with pytest.warns(RoboreelWarning, match="matched by name"):
        second = roboreel.open(roots).episodes[1]["action"]
    np.testing.assert_array_equal(second, -state(range(2), 4)[:, [2, 3, 0, 1]])


def test_subtasks_keep_their_texts(pair, merge):
    for root, texts in zip(pair, (["reach", "grasp"], ["pour", "reach"]), strict=True):
        add_column(root, "subtask_index", "int64", [1], [0, 1, -1])
        set_texts(root, "subtask", dict(enumerate(texts)))
    source = merge(pair)
    assert source.subtasks == {0: "reach", 1: "grasp", 2: "pour"}
    assert everything(source)["subtask_index"].tolist() == [0, 1, -1, 2, 0, -1]


def test_the_subtask_table_follows_when_one_source_is_left(pair, tmp_path):
    for root, text in zip(pair, ("reach", "pour"), strict=True):
        add_column(root, "subtask_index", "int64", [1], [0, 0, 0])
        set_texts(root, "subtask", {0: text})
    convert(Conversion(pair, drop=[0]), tmp_path / "out")
    table = pq.read_table(tmp_path / "out/meta/subtasks.parquet").to_pydict()
    number = pq.read_table(tmp_path / "out" / DATA)["subtask_index"][0].as_py()
    assert table["subtask"][table["subtask_index"].index(number)] == "pour"


@pytest.mark.parametrize("key", [VALIDITY, "coarse_task_index"])
def test_further_task_columns_keep_their_texts(pair, merge, key):
    for root in pair:
        add_column(root, key, "int8", [1], np.array([1, 1, 0], np.int8))
    set_texts(pair[0], "task", {0: TASKS[0], 1: "valid"} | {n: f"task {n}" for n in range(2, 200)})
    set_texts(pair[1], "task", {0: TASKS[0], 1: "invalid"})
    source = merge(pair)
    texts = [source.tasks[number] for number in everything(source)[key].tolist()]
    assert texts == ["valid", "valid", TASKS[0], "invalid", "invalid", TASKS[0]]


def test_a_number_without_a_text_warns(pair):
    for root in pair:
        add_column(root, VALIDITY, "int64", [1], [7, 7, 7])
    with pytest.warns(RoboreelWarning, match="no text for 7"):
        assert roboreel.open(pair).episodes[1][VALIDITY].tolist() == [7, 7, 7]


def test_a_copy_closes_gaps_in_the_task_numbers(pair, tmp_path):
    add_column(pair[0], VALIDITY, "int64", [1], [9, 9, 9])
    set_texts(pair[0], "task", {0: TASKS[0], 9: "valid"})
    convert(Conversion(pair[0]), tmp_path / "out")
    source = roboreel.open(tmp_path / "out")
    assert source.tasks[source.episodes[0][VALIDITY][0]] == "valid"


def test_a_copy_does_not_hide_that_rows_name_another_task(pair, tmp_path):
    set_columns(pair[0] / DATA, {"task_index": [1, 1, 1]})
    with pytest.warns(RoboreelWarning, match="is listed with"):
        convert(Conversion(pair[0]), tmp_path / "out")


@pytest.mark.parametrize(
    ("units", "stored", "values"),
    [(["m", "m"], "m", [2, 2]), (["mm", "mm"], "mm", [2, 2]), (["m", "mm"], "mm", [2000, 2])],
)
def test_depth_keeps_its_unit(pair, tmp_path, units, stored, values):
    cells = [still(np.full((4, 4), 2, np.uint16))] * 3
    for root, unit in zip(pair, units, strict=True):
        info = {"is_depth_map": True, "depth_unit": unit}
        add_column(root, "z", "image", [4, 4, 1], cells, info=info)
    convert(Conversion(pair), tmp_path / "out")
    declared = json.loads((tmp_path / "out/meta/info.json").read_text())["features"]["z"]
    assert declared["info"]["depth_unit"] == stored
    source = roboreel.open(tmp_path / "out", depth_unit=stored)
    assert [episode["z"].mean() for episode in source.episodes] == values


def test_a_camera_without_files_can_be_dropped(tmp_path):
    shutil.rmtree(build(tmp_path / "in") / "videos")
    with pytest.warns(RoboreelWarning, match="no video files"):
        convert(Conversion(tmp_path / "in", drop_keys=[FRONT]), tmp_path / "out")
    assert_rows(everything(tmp_path / "out"), range(12))


def test_a_table_of_unknown_meaning_that_differs_warns(pair, tmp_path):
    for root, text in zip(pair, ("kitchen", "garage"), strict=True):
        add_column(root, "scene_index", "int64", [1], [0, 0, 0])
        set_texts(root, "scene", {0: text})
    with pytest.warns(RoboreelWarning, match="scene_index is kept as it is"):
        convert(Conversion(pair), tmp_path / "out")
    second = pq.read_table(tmp_path / "out/meta/merged/1/meta/scenes.parquet")
    assert second["scene"].to_pylist() == ["garage"]


def test_depth_video_in_metres_with_two_ranges(tmp_path):
    for name, far in (("a", 10), ("b", 20)):
        info = {"is_depth_map": True, "depth_unit": "m", "video.depth_max": far}
        features = {"z": {"dtype": "video", "shape": [64, 64, 1], "info": info}}
        with roboreel.Writer(tmp_path / name, 10, features) as writer:
            writer.add_frame({"z": np.full((64, 64, 1), far - 1, np.float32), "task": "look"})
            writer.save_episode()
    with pytest.warns(RoboreelWarning, match="10 m and for 0.01 to 20 m"):
        convert(Conversion([tmp_path / "a", tmp_path / "b"]), tmp_path / "out")
    stats = json.loads((tmp_path / "out/meta/stats.json").read_text())
    np.testing.assert_allclose(stats["z"]["mean"], 14, atol=0.01)
    np.testing.assert_allclose(
        everything(tmp_path / "out")["z"].mean((1, 2, 3)), [9000, 19000], atol=10
    )
