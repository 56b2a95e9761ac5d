"""Metadata as it is found in the wild."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning, UsageError
from tests.fixtures import lerobot
from tests.fixtures.lerobot import DATA, EPISODES, FRONT, TASKS, WRIST, build, set_columns, set_info
from tests.fixtures.reading import assert_rows, everything, snapshot

ROW_TASKS = [TASKS[0]] * 4 + [TASKS[1]] * 3 + [TASKS[0]] * 5


@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_each_version_reads_in_place(tmp_path, version):
    before = snapshot(build(tmp_path, version=version, per_file=2))
    batch = everything(tmp_path, cache=True)
    assert_rows(batch, range(12))
    assert batch["task"] == ROW_TASKS
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("version", "templates"),
    [
        ("v3.0", {"data_path": "data/chunk-{episode_index:03d}/file-{episode_index:03d}.parquet"}),
        ("v3.0", {"data_path": "data/chunk-000/file-{episode_index:03d}.parquet"}),
        (
            "v3.0",
            {"video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{chunk_index:03d}.mp4"},
        ),
        ("v3.0", {"video_path": "videos/chunk-{chunk_index:03d}/{video_key}/{unknown}.mp4"}),
        (
            "v2.1",
            {"data_path": "data/chunk-{episode_index:03d}/episode_{episode_index:06d}.parquet"},
        ),
        ("v2.1", {"video_path": "videos/{video_key}/episode_{episode_index}.mp4"}),
    ],
)
def test_files_are_found_where_the_template_fails(tmp_path, version, templates):
    set_info(build(tmp_path, version=version, per_file=2), **templates)
    with pytest.warns(RoboreelWarning, match="_path in meta/info.json"):
        assert_rows(everything(tmp_path), range(12))


def test_chunk_index_in_a_v2_template(tmp_path):
    template = "data/chunk-{chunk_index:03d}/episode_{episode_index:06d}.parquet"
    set_info(build(tmp_path, version="v2.1"), data_path=template)
    assert_rows(everything(tmp_path), range(12))


def test_an_ambiguous_match_is_not_guessed(tmp_path):
    set_info(build(tmp_path, version="v2.1"), video_path="videos/{video_key}/{episode_index}.mp4")
    shutil.copytree(tmp_path / "videos/chunk-000", tmp_path / "videos/chunk-001")
    with pytest.raises(DataError, match="missing"):
        everything(tmp_path)


@pytest.mark.parametrize("file_numbers", [[0, 1, 2], [0, 0, 0]])
def test_a_chunk_for_each_episode(tmp_path, file_numbers):
    """`{episode_index}` in the data path, the chunk as file number, `video_info`, `next.done`."""
    build(tmp_path, per_file=1)
    for episode in range(3):
        rows = tmp_path / f"data/chunk-000/file-{episode:03d}.parquet"
        length = pq.read_metadata(rows).num_rows
        set_columns(
            rows,
            {"timestamp": np.arange(length) / 10, "next.done": np.arange(length) == length - 1},
        )
        for path in (rows, lerobot.video_file(tmp_path, file=episode)):
            folder = path.parent.with_name(f"chunk-{episode:03d}")
            folder.mkdir(exist_ok=True)
            path.rename(folder / path.name)
    for prefix in ("data", f"videos/{FRONT}"):
        pointers = {f"{prefix}/chunk_index": [0, 1, 2], f"{prefix}/file_index": file_numbers}
        set_columns(tmp_path / EPISODES, pointers)
    details = {"video.fps": 10, "video.codec": "av1", "video.is_depth_map": False}
    set_info(
        tmp_path,
        {
            "timestamp": {"dtype": "float64", "shape": [1]},
            "next.done": {"dtype": "bool", "shape": [1]},
            FRONT: {"dtype": "video", "shape": [64, 96, 3], "video_info": details},
        },
        data_path="data/chunk-{episode_index:03d}/file-{episode_index:03d}.parquet",
        video_path="videos/{video_key}/chunk-{chunk_index:03d}/file-{chunk_index:03d}.mp4",
    )
    batch = everything(tmp_path)
    assert_rows(batch, range(12))
    assert (batch["timestamp"].dtype, batch["timestamp"][1]) == (np.float64, 0.1)
    assert np.flatnonzero(batch["next.done"]).tolist() == [3, 6, 11]


@pytest.mark.parametrize(
    "declared",
    [
        {
            "shape": [3, 64, 96],
            "names": ["channel", "height", "width"],
            "info": {"video.codec": "av1"},
        },
        {"shape": [3, 64, 96], "names": None},
        {"shape": [64, 96, 3], "names": [["height", "width", "rgb"]], "info": None},
        {"shape": [64.0, 96.0, 3.0], "names": {"axes": ["h", "w", "c"]}},
    ],
)
def test_camera_spellings(tmp_path, declared):
    set_info(build(tmp_path), {FRONT: {"dtype": "video", **declared}}, fps=10.0)
    source = roboreel.open(tmp_path)
    assert (source.fps, source.features[FRONT].shape) == (10, (64, 96, 3))
    assert_rows(everything(source), range(12))


def test_the_files_own_size_wins(tmp_path):
    set_info(build(tmp_path), {FRONT: {"dtype": "video", "shape": [480, 640, 3]}})
    with pytest.warns(RoboreelWarning, match="declared as 480x640"):
        assert everything(tmp_path)[FRONT].shape == (12, 3, 64, 96)


def test_doubles_become_the_declared_dtype(tmp_path):
    table = pq.read_table(build(tmp_path) / DATA)
    doubles = {name: table[name].cast(pa.float64()) for name in table.column_names[2:]}
    doubles["observation.state"] = table["observation.state"].cast(pa.list_(pa.float64()))
    set_columns(tmp_path / DATA, doubles | {"undeclared": ["x"] * 12})
    batch = everything(tmp_path)
    assert_rows(batch, range(12))
    assert (batch["observation.state"].dtype, batch["index"].dtype) == (np.float32, np.int64)
    assert "undeclared" not in batch


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_standard_columns_are_derived(tmp_path, version):
    expected = everything(build(tmp_path, version=version))
    standard = dict.fromkeys(["timestamp", "frame_index", "episode_index", "index", "task_index"])
    for path in tmp_path.glob("data/*/*"):
        set_columns(path, standard)
    set_info(tmp_path, standard)
    np.testing.assert_equal(everything(tmp_path), expected)
    assert everything(roboreel.open(tmp_path, episodes=[1]))["index"].tolist() == [4, 5, 6]


@pytest.mark.parametrize("name", ["task", "__index_level_0__"])
def test_task_rows_out_of_order(tmp_path, name):
    table = pa.table({"task_index": [1, 0], name: TASKS[::-1]})
    pq.write_table(table, build(tmp_path) / "meta/tasks.parquet")
    assert everything(tmp_path)["task"] == ROW_TASKS


def test_without_a_task_table_the_episodes_tell(tmp_path):
    (build(tmp_path) / "meta/tasks.parquet").unlink()
    with pytest.warns(RoboreelWarning, match="not in the task table"):
        assert everything(tmp_path)["task"] == ROW_TASKS
    set_columns(tmp_path / DATA, {"task_index": [0] * 12})
    with (
        pytest.warns(RoboreelWarning),
        pytest.raises(DataError, match="episode 1 has task_index 0"),
    ):
        everything(tmp_path)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"dataset_from_index": [0, 4, 0], "dataset_to_index": [4, 7, 5]}, "dataset_from_index"),
        ({"data/file_index": [0, 0, 0]}, "episode 2 is said to be in"),
        ({"data/file_index": [1, 7, 1]}, "episode 0 is said to be in"),
    ],
)
def test_rows_are_found_by_their_own_episode_index(tmp_path, columns, message):
    set_columns(build(tmp_path, per_file=2) / EPISODES, columns)
    with pytest.warns(RoboreelWarning, match=message) as caught:
        assert_rows(everything(tmp_path), range(12))
    assert len(caught) == 1


def test_stale_totals_and_unlisted_rows(tmp_path):
    pq.write_table(pq.read_table(build(tmp_path) / EPISODES).take([0, 2]), tmp_path / EPISODES)
    with pytest.warns(RoboreelWarning) as caught:
        assert_rows(everything(tmp_path), [0, 1, 2, 3, 7, 8, 9, 10, 11])
    assert any("total_episodes" in str(warning.message) for warning in caught)
    assert any("3 rows of episode 1" in str(warning.message) for warning in caught)


def test_a_stale_length_gives_way_to_the_rows(tmp_path):
    build(tmp_path, version="v2.1")
    lerobot.write_lines(
        tmp_path / "meta/episodes.jsonl", [{"episode_index": e, "length": 4} for e in range(3)]
    )
    with pytest.warns(RoboreelWarning, match="listed with 4 rows, but has 3"):
        assert_rows(everything(tmp_path), range(12))


def test_rows_in_any_order_and_across_files(tmp_path):
    table = pq.read_table(build(tmp_path) / DATA)
    pq.write_table(table.take([8, 3, 2, 4, 7, 1, 0, 6, 5]), tmp_path / DATA, row_group_size=2)
    pq.write_table(table.slice(9), tmp_path / "data/chunk-000/file-001.parquet")
    with pytest.warns(RoboreelWarning, match="episode 2"):
        assert_rows(everything(tmp_path), range(12))


def test_renamed_files_keep_rows_and_frames_together(tmp_path):
    for number, path in enumerate(sorted(build(tmp_path, version="v2.1").glob("data/*/*"))):
        set_columns(path, {"episode_index": [number + 1] * pq.read_metadata(path).num_rows})
    with pytest.warns(RoboreelWarning):
        batch = everything(tmp_path)
    assert_rows(batch, range(12))
    assert batch["episode_index"].tolist() == [0] * 4 + [1] * 3 + [2] * 5


@pytest.mark.parametrize("ends", [[0.4, 0.7, 1.2], [0.3, 0.6, 1.1], None])
def test_to_timestamp_exclusive_inclusive_or_absent(tmp_path, ends):
    set_columns(build(tmp_path) / EPISODES, {f"videos/{FRONT}/to_timestamp": ends})
    assert_rows(everything(tmp_path), range(12))


def test_several_episode_tables_and_a_stray_copy(tmp_path):
    table = pq.read_table(build(tmp_path) / EPISODES)
    pq.write_table(table.slice(1), tmp_path / EPISODES)
    lerobot.write_table(tmp_path / "meta/episodes/chunk-001/file-000.parquet", table.slice(0, 1))
    assert_rows(everything(tmp_path), range(12))
    pq.write_table(table, tmp_path / "meta/episodes/chunk-000/file-000 copy.parquet")
    with pytest.warns(RoboreelWarning, match="again in"):
        assert_rows(everything(tmp_path), range(12))


def test_a_camera_without_files(tmp_path):
    set_info(build(tmp_path), {WRIST: {"dtype": "video", "shape": [64, 96, 3]}})
    with pytest.warns(RoboreelWarning, match=f"{WRIST} is declared"):
        source = roboreel.open(tmp_path)
    assert WRIST not in everything(source)
    with pytest.raises(DataError, match=f"{WRIST} is declared, but has no video files"):
        roboreel.Dataset(source, keys=[WRIST])


def test_a_declared_column_that_no_file_has(tmp_path):
    set_info(build(tmp_path), {"next.reward": {"dtype": "float32", "shape": [1]}})
    with pytest.warns(RoboreelWarning, match="next.reward is declared"):
        assert "next.reward" not in everything(tmp_path)


def test_one_frame_and_no_episodes(tmp_path):
    assert_rows(everything(build(tmp_path, [1])), [0])
    shutil.rmtree(tmp_path / "meta/episodes")
    with pytest.raises(DataError, match="meta/episodes is missing"):
        roboreel.open(tmp_path)
    set_info(tmp_path, total_episodes=0, total_frames=0)
    dataset = roboreel.Dataset(roboreel.open(tmp_path))
    with pytest.warns(roboreel.RoboreelWarning, match="no batches"):
        assert (len(dataset), list(roboreel.Loader(dataset))) == (0, [])


@pytest.mark.parametrize("path", ["meta/info.json", "meta/tasks.parquet", EPISODES, DATA])
@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"version https://git-lfs.github.com/spec/v1\n", "LFS"), (b"{}", "")],
)
def test_an_unreadable_file_is_named(tmp_path, path, content, message):
    (build(tmp_path) / path).write_bytes(content)
    with pytest.raises(DataError, match=f"{path}.*{message}"):
        everything(tmp_path)


def test_metadata_as_people_save_it(tmp_path):
    root = build(tmp_path / "données de test", version="v2.1")
    set_info(root, fps="10", chunks_size=1000.0)
    for path in root.glob("meta/*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    for stray in ("data/chunk-000/._episode_000000.parquet", "meta/.DS_Store"):
        (root / stray).write_bytes(b"\0\5\x16\7")
    assert_rows(everything(root), range(12))


@pytest.mark.parametrize(
    "template", ["../outside/{episode_index}.parquet", "/etc/{episode_index}", "data/../../x"]
)
def test_a_template_cannot_leave_the_folder(tmp_path, template):
    set_info(build(tmp_path), data_path=template)
    with pytest.raises(DataError, match="outside the dataset's folder"):
        roboreel.open(tmp_path)


def test_symlinked_files_as_in_the_hub_cache(tmp_path):
    root = build(tmp_path / "snapshot")
    for number, path in enumerate(snapshot(root)):
        path.symlink_to(path.rename(tmp_path / f"blob-{number}"))
    assert_rows(everything(root), range(12))


def test_a_list_concatenates(tmp_path):
    first, second = build(tmp_path / "a", [2, 3]), build(tmp_path / "b", [4], "v2.1")
    lerobot.write_lines(second / "meta/tasks.jsonl", [{"task_index": 0, "task": "other"}])
    batch = everything(roboreel.open([first, second], episodes=[1, 2]), cache=True)
    assert_rows(batch, [2, 3, 4, 0, 1, 2, 3])
    assert batch["index"].tolist() == list(range(2, 9))
    assert batch["episode_index"].tolist() == [1] * 3 + [2] * 4
    assert batch["task"] == [TASKS[1]] * 3 + ["other"] * 4
    with pytest.raises(DataError, match=r"fps is 10 .* but 20"):
        roboreel.open([first, build(tmp_path / "c", fps=20)])


def test_wrong_calls(tmp_path):
    source = roboreel.open(build(tmp_path))
    with pytest.raises(UsageError, match="Did you mean 'action'"):
        source.episodes[0]["actoin"]
    with pytest.raises(IndexError, match="no episode 3"):
        roboreel.open(tmp_path, episodes=[3])
    with pytest.raises(UsageError, match="does not exist"):
        roboreel.open(tmp_path / "nowhere")
