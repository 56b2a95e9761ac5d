"""Tables that are damaged, or change under an open dataset."""

import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel import DataError
from roboreel._formats.lerobot import scan
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from tests.fixtures.lerobot import (
    DATA,
    EPISODES,
    add_column,
    build,
    set_columns,
    state,
    vectors,
    write_lines,
    write_table,
)
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.recording import record, writer_for
from tests.fixtures.video import still


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_permissions_and_new_links_are_no_change(tmp_path, version):
    root = build(tmp_path / "data", version=version)
    source = roboreel.open(root)
    dataset = roboreel.Dataset(source, cache=False)
    dataset[0]
    for path in root.rglob("*"):
        path.chmod(path.stat().st_mode | 0o020)
    shutil.copytree(root, tmp_path / "backup", copy_function=os.link)
    assert_rows(dataset.batch(range(12)), range(12))
    np.testing.assert_array_equal(source.episodes[1]["action"], -state(range(4, 7)))


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_video_that_is_a_link_to_another_episodes(tmp_path, link):
    root = build(tmp_path, [4] * 3, "v2.1")
    first, _, last = sorted(root.rglob("*.mp4"))
    last.unlink()
    link(first, last)
    with pytest.warns(roboreel.RoboreelWarning, match="000000.mp4 and .*000002.mp4 are links"):
        roboreel.Dataset(roboreel.open(root), cache=False)[8]
    assert "linked-file" in {finding.code for finding in roboreel.check(root).findings}


def test_a_table_that_was_not_read_yet_is_replaced(tmp_path):
    source = roboreel.open(build(tmp_path, version="v2.1", cameras=()))
    source.episodes[0]["action"]
    path = sorted(tmp_path.glob("data/*/*"))[1]
    set_columns(path, {"action": vectors(state(range(50, 53)))})
    with pytest.raises(DataError, match=f"{path.name} changed"):
        source.episodes[1]["action"]


def test_another_file_of_the_same_size_and_time_is_a_change(tmp_path):
    source = roboreel.open(build(tmp_path, cameras=()))
    source.episodes[0]["action"]
    shutil.copy2(tmp_path / DATA, tmp_path / "twin").replace(tmp_path / DATA)
    with pytest.raises(DataError, match="changed"):
        source.episodes[1]["action"]


def test_old_tasks_never_come_beside_new_rows(tmp_path):
    source = roboreel.open(build(tmp_path, version="v2.1", cameras=()))
    write_lines(tmp_path / "meta/tasks.jsonl", [{"task_index": n, "task": "x" * n} for n in (0, 1)])
    with pytest.raises(DataError, match="changed"):
        source.episodes[0]["task"]


def test_old_rows_never_come_beside_new_images(tmp_path):
    def set_images(level):
        cells = [still(np.full((4, 4, 3), level, np.uint8))] * 12
        add_column(tmp_path, "top", "image", [4, 4, 3], cells)

    build(tmp_path, cameras=())
    set_images(10)
    dataset = roboreel.Dataset(roboreel.open(tmp_path), cache=False)
    set_images(200)
    with pytest.raises(DataError, match="changed"):
        dataset[5]


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_recording_further_episodes_is_no_change(tmp_path, version):
    with writer_for(tmp_path, version) as writer:
        record(writer, range(3))
        record(writer, range(3, 5))
    unread, begun = roboreel.open(tmp_path), roboreel.open(tmp_path)
    begun.episodes[0]["action"]
    with writer_for(tmp_path, version) as writer:
        record(writer, range(5, 7), "another")
    for source in (unread, begun):
        assert_rows(everything(source), range(5))


@pytest.mark.parametrize("writer", ["pyarrow", "v3.0", "v2.1"])
def test_a_flipped_bit_fails_its_pages_checksum(tmp_path, writer):
    root, values = (
        build(tmp_path / "in", [200], cameras=()),
        np.random.default_rng(0).random((200, 3), np.float32),
    )
    options = {"write_page_checksum": writer == "pyarrow", "use_dictionary": False}
    set_columns(root / DATA, {"action": vectors(values)}, **options)
    if writer != "pyarrow":
        convert(Conversion(root, writer), root := tmp_path / "out")
    (path,) = root.glob("data/*/*")
    content = bytearray(path.read_bytes())
    content[content.index(values[100].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(DataError, match=f"{path.name} is damaged") as caught:
        roboreel.open(root).episodes[0]["action"]
    assert caught.value.code == "checksum"


@pytest.mark.parametrize(("path", "name"), [(DATA, "action"), (EPISODES, "length")])
def test_a_column_name_that_is_there_twice(tmp_path, path, name):
    table = pq.read_table(build(tmp_path) / path)
    write_table(tmp_path / path, table.append_column(name, table[name]))
    assert_rows(everything(tmp_path), range(12))
    write_table(tmp_path / path, table.append_column(name, table[name][::-1]))
    with pytest.raises(DataError, match=f"two columns named {name}"):
        everything(tmp_path)


def test_a_large_table_is_scanned_once_until_it_changes(tmp_path, monkeypatch):
    def opened():
        source = roboreel.open(root)
        source.scan_all()
        return source.reader.rows.pieces, source.read([0, 1, 2], ["action", "frame_index"])

    monkeypatch.setattr(scan, "_WORTH_REMEMBERING", 0)
    root = build(tmp_path / "data", cameras=())
    set_columns(root / DATA, {}, row_group_size=3)
    first = opened()
    with monkeypatch.context() as patch:
        patch.delattr(scan, "_scan_rows")
        np.testing.assert_equal(opened(), first)
    write_table(root / DATA, pq.read_table(root / DATA).take(np.arange(12)[::-1].copy()))
    for _ in range(2):
        np.testing.assert_equal(opened()[1], first[1])
