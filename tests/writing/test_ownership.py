"""We destroy nothing that we did not make."""

import errno
import fcntl
import json
import os
import shutil

import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel import RoboreelWarning, UsageError
from roboreel._storage.records import Record, load_record, save_record
from roboreel._tools.caching import clear_cache, describe_cache
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from roboreel._tools.poses import TARGETS, derive_poses
from tests.fixtures.lerobot import FRONT, build, set_columns, state, video_file, write_lines
from tests.fixtures.mcap import airbot_folder
from tests.fixtures.reading import assert_rows, everything, snapshot
from tests.fixtures.recording import FEATURES, record, writer_for

versions = pytest.mark.parametrize("version", ["v3.0", "v2.1"])


def add(path, version, rows, task="stack"):
    with writer_for(path, version) as writer:
        record(writer, rows, task)
    return path


def plant(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return paths


@versions
@pytest.mark.parametrize("was_killed", [False, True])
def test_episodes_whose_listing_is_lost_are_left_alone(tmp_path, version, was_killed):
    for rows in (range(3), range(3, 5)):
        add(tmp_path, version, rows)
    if version == "v3.0":
        (tmp_path / "meta/episodes/chunk-000/file-001.parquet").unlink()
    else:
        listing = tmp_path / "meta/episodes.jsonl"
        listing.write_text(listing.read_text().splitlines()[0])
    if was_killed:
        (tmp_path / ".roboreel").mkdir()
    before = snapshot(tmp_path)
    with pytest.raises(UsageError, match=r"1\.parquet is in the way"):
        add(tmp_path, version, range(5, 7))
    assert snapshot(tmp_path) == before


def test_packing_passes_files_that_are_not_its_own(tmp_path):
    add(tmp_path, "v3.0", range(3))
    notes = (tmp_path / top / "chunk-900/notes.txt" for top in ("data", "meta/episodes"))
    foreign = plant(video_file(tmp_path, file=1), *notes)
    add(tmp_path, "v3.0", range(3, 5))
    assert [path.read_text() for path in foreign] == ["mine"] * 3
    assert_rows(everything(tmp_path), range(5))


@versions
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_recording_into_a_copy_made_of_links(tmp_path, version, link):
    before = snapshot(add(tmp_path / "original", version, range(3)))
    shutil.copytree(tmp_path / "original", tmp_path / "copy", copy_function=link)
    add(tmp_path / "copy", version, range(3, 5), "another")
    assert snapshot(tmp_path / "original") == before
    assert_rows(everything(tmp_path / "copy"), range(5))


@versions
@pytest.mark.parametrize("folder", ["meta", "videos", "data/chunk-000"])
def test_a_linked_folder_is_not_written_through(tmp_path, version, folder):
    before = snapshot(add(tmp_path / "original", version, range(3)))
    copy = shutil.copytree(tmp_path / "original", tmp_path / "copy")
    shutil.rmtree(copy / folder)
    (copy / folder).symlink_to(tmp_path / "original" / folder)
    with pytest.raises(UsageError, match=f"{folder} is a link"):
        add(copy, version, range(3, 5))
    assert snapshot(tmp_path / "original") == before


def test_a_new_task_keeps_what_else_the_table_says(tmp_path):
    new, old = add(tmp_path / "new", "v3.0", range(2)), add(tmp_path / "old", "v2.1", range(2))
    set_columns(new / "meta/tasks.parquet", {"level": [3]})
    write_lines(old / "meta/tasks.jsonl", [{"task_index": 0, "task": "stack", "level": 3}])
    add(new, "v3.0", range(2, 4), "pour")
    add(old, "v2.1", range(2, 4), "pour")
    assert pq.read_table(new / "meta/tasks.parquet")["level"].to_pylist() == [3, None]
    rows = map(json.loads, (old / "meta/tasks.jsonl").read_text().splitlines())
    assert [(row["task"], row.get("level")) for row in rows] == [("stack", 3), ("pour", None)]


def test_a_writer_stays_out_of_an_unfinished_conversion(tmp_path):
    def interrupt(done, _):
        if done:
            raise KeyboardInterrupt

    conversion = Conversion(build(tmp_path / "in"))
    with pytest.raises(KeyboardInterrupt):
        convert(conversion, tmp_path / "out", interrupt)
    with pytest.raises(UsageError, match="unfinished conversion"):
        roboreel.Writer(tmp_path / "out")
    convert(conversion, tmp_path / "out")
    assert_rows(everything(tmp_path / "out"), range(12))


def test_other_joint_names_than_the_stored_ones_warn(tmp_path):
    add(tmp_path, "v3.0", range(2))
    renamed = {"observation.state": FEATURES["observation.state"] | {"names": list("xyz")}}
    with pytest.warns(RoboreelWarning, match="by position"):
        roboreel.Writer(tmp_path, features=FEATURES | renamed).close()


def test_what_a_file_manager_leaves_does_not_fill_a_folder(tmp_path):
    foreign = plant(tmp_path / "out/.DS_Store", tmp_path / "out/Thumbs.db")
    convert(Conversion(build(tmp_path / "in")), tmp_path / "out")
    assert_rows(everything(tmp_path / "out"), range(12))
    assert [path.read_text() for path in foreign] == ["mine"] * 2


def test_a_file_system_without_locks(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.warns(RoboreelWarning, match="has no locks"):
        add(tmp_path, "v3.0", range(3))
    assert_rows(everything(tmp_path, cache=True), range(3))
    assert clear_cache().freed


def test_poses_replaces_derived_files_only(tmp_path):
    def derive(out, targets):
        source = str(tmp_path / "monday")
        derive_poses(source, [], targets, str(tmp_path / out), lambda *_: None, overwrite=True)

    for day in ("monday", "tuesday"):
        airbot_folder(tmp_path / day, 5)
    derive("derived", TARGETS)
    derive("derived", ["rotation_6d"])
    assert len(roboreel.mcap.episodes(tmp_path / "derived")[0].topics) == 2
    plant(max((tmp_path / "derived").iterdir()))
    before = snapshot(tmp_path)
    for out in ("tuesday", "derived"):
        with pytest.raises(UsageError, match="never replaced"):
            derive(out, TARGETS)
    assert snapshot(tmp_path) == before


def test_the_cache_clears_only_its_own(tmp_path, cache_dir):
    assert FRONT in everything(build(tmp_path), cache=True)
    save_record("subject", "1", Record(None, {}))
    home, name = cache_dir / "v1", "0123456789abcdef" * 2
    (entry,) = (home / "frames").iterdir()
    foreign = plant(
        entry / "notes.txt",
        home / "frames/episode_0/0.png",
        home / "frames" / name / name,
        home / "records/episode_0.mcap",
        home / "records" / name,
    )
    assert len(describe_cache()["datasets"]) == 1
    assert clear_cache().freed
    left = {*snapshot(home / "frames"), *snapshot(home / "records")}
    assert (left, load_record("subject", "1")) == (set(foreign), None)


def test_relative_statistics_are_not_replaced_in_silence(tmp_path):
    add(tmp_path, "v3.0", range(20))
    relative = -2 * state(range(20))
    entry = {"mean": relative.mean(axis=0).tolist(), "std": relative.std(axis=0).tolist()}
    (tmp_path / "meta/stats.json").write_text(json.dumps({"action": entry | {"count": [20]}}))
    with pytest.warns(RoboreelWarning, match="describes relative actions"):
        add(tmp_path, "v3.0", range(20, 22))
