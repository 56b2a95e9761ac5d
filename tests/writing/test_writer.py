import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel import UsageError, WriteError
from tests.fixtures.lerobot import FRONT, build, set_info, state
from tests.fixtures.reading import assert_rows, everything, snapshot
from tests.fixtures.recording import FEATURES, frame, record, writer_for
from tests.fixtures.video import decode_all, numbered, shown

VERSIONS = ["v3.0", "v2.1"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("codec", ["av1", "h264", "hevc"])
def test_what_is_written_reads_back_without_us(tmp_path, version, codec):
    with writer_for(tmp_path, version, codec=codec, keyframe_interval=8) as writer:
        assert [record(writer, rows) for rows in (range(11), [11], range(12, 30))] == [0, 1, 2]
    assert [n for path in sorted(tmp_path.rglob("*.mp4")) for n in shown(decode_all(path))] == list(
        range(30)
    )
    rows = pa.concat_tables(map(pq.read_table, sorted(tmp_path.glob("data/*/*"))))
    assert (rows["action"].to_pylist(), rows["index"].to_pylist()) == (
        (-state(range(30))).tolist(),
        list(range(30)),
    )
    assert_rows(everything(tmp_path), range(30))
    stats = json.loads((tmp_path / "meta/stats.json").read_text())
    assert stats["index"]["q99"] == [np.quantile(range(30), 0.99)]
    assert np.shape(stats[FRONT]["q01"]) == (3, 1, 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "meta", "videos"]


@pytest.mark.parametrize("version", VERSIONS)
def test_every_type_of_feature(tmp_path, version):
    depth = np.tile(np.array([20, 500, 4000, 9000], np.uint16), (64, 16))
    event = {
        "role": "user",
        "content": "hi",
        "style": None,
        "camera": None,
        "tool_calls": [{"name": "say"}],
    }
    cases = {
        "flag": ("bool", [1], True),
        "matrix": ("int16", [2, 1, 3], np.arange(6, dtype=np.int16).reshape(2, 1, 3)),
        "half": ("float16", [2], np.array([0.5, 2], np.float16)),
        "nothing": ("float32", [0], np.empty(0, np.float32)),
        "note": ("string", [1], "ü"),
        "language_events": ("language", [1], [event]),
        "still": ("image", [64, 96, 3], numbered(5).transpose(2, 0, 1)),
        "depth_still": ("image", [64, 64, 1], depth[None]),
        "depth_video": ("video", [64, 64, 1], depth[None]),
    }
    features = {
        key: {"dtype": d, "shape": s, "info": {"is_depth_map": "depth" in key}}
        for key, (d, s, _) in cases.items()
    }
    with roboreel.Writer(tmp_path, 10, features, version) as writer:
        for _ in range(2):
            writer.add_frame({key: value for key, (*_, value) in cases.items()} | {"task": "t"})
            writer.save_episode()
    sample = roboreel.Dataset(roboreel.open(tmp_path))[1]
    np.testing.assert_allclose(sample.pop("depth_video"), cases.pop("depth_video")[2], atol=3)
    np.testing.assert_equal(
        {key: sample[key] for key in cases}, {key: case[2] for key, case in cases.items()}
    )
    assert pa.types.is_list(pq.read_schema(next(tmp_path.glob("data/*/*"))).field("nothing").type)
    assert not json.loads((tmp_path / "meta/stats.json").read_text()).keys() & {
        "nothing",
        "note",
        "language_events",
    }


@pytest.mark.parametrize("shape", [(0, 2), (2, 0), (1, 0, 2)])
def test_other_empty_shapes_are_refused_at_once(tmp_path, shape):
    with pytest.raises(UsageError, match="odd has shape"):
        roboreel.Writer(tmp_path / "out", 10, {"odd": {"dtype": "float32", "shape": shape}})
    assert not (tmp_path / "out").exists()


def test_discarding(tmp_path):
    with writer_for(tmp_path) as writer:
        for row in range(10):
            writer.add_frame(frame(100 + row, "discarded"))
        writer.discard_episode()
        record(writer, range(5))
    assert_rows(everything(tmp_path), range(5))
    assert len(decode_all(next(tmp_path.rglob("*.mp4")))) == 5
    assert roboreel.open(tmp_path).tasks == {0: "stack"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actoin": [0, 0, 0]}, "Did you mean 'action'"),
        ({"action": None}, "lacks 'action'"),
        ({"task": None}, "lacks 'task'"),
        ({"index": 3}, "numbers itself"),
        ({"action": np.zeros(4)}, r"action: expected shape \(3,\), found \(4,\)"),
        ({"action": ["a", "b", "c"]}, "action: expected float32"),
        ({FRONT: numbered(0) / 255}, "expected uint8"),
        ({FRONT: numbered(0, 32)}, "expected shape"),
    ],
)
def test_a_bad_frame_is_refused_and_the_episode_goes_on(tmp_path, change, message):
    with writer_for(tmp_path) as writer:
        writer.add_frame(frame(0))
        with pytest.raises(UsageError, match=message):
            writer.add_frame(
                {key: value for key, value in (frame(77) | change).items() if value is not None}
            )
        record(writer, [1])
    assert_rows(everything(tmp_path), [0, 1])


def test_the_caller_may_reuse_its_buffers(tmp_path):
    reused = frame(0)
    with writer_for(tmp_path) as writer:
        for row in range(20):
            reused[FRONT][:], reused["observation.state"][:] = numbered(row), state(row)
            writer.add_frame(reused)
        writer.save_episode()
    assert_rows(everything(tmp_path), range(20))


def test_files_roll_over_by_size(tmp_path):
    with writer_for(tmp_path, data_files_size_in_mb=0.007, video_files_size_in_mb=0.009) as writer:
        for episode in range(8):
            record(writer, range(10 * episode, 10 * episode + 10))
    assert 1 < len(list(tmp_path.glob("data/*/*"))) < 8
    assert 1 < len(list(tmp_path.rglob("*.mp4"))) < 8
    assert_rows(everything(tmp_path), range(80))


@pytest.mark.parametrize("version", VERSIONS)
def test_resuming_someone_elses_dataset(tmp_path, version):
    set_info(build(tmp_path, version=version), own_key="kept")
    with roboreel.Writer(tmp_path) as writer:
        assert record(writer, range(12, 15), "new") == 3
    batch = everything(tmp_path)
    assert_rows(batch, range(15))
    assert (batch["task"][-1], batch["task_index"][-1]) == ("new", 2)
    assert json.loads((tmp_path / "meta/info.json").read_text())["own_key"] == "kept"
    assert json.loads((tmp_path / "meta/stats.json").read_text())["index"]["count"] == [15]


def test_what_cannot_be_resumed_is_left_alone(tmp_path):
    before = snapshot(build(tmp_path / "data"))
    for options, message in [
        ({"fps": 30}, "fps is 10, not 30"),
        ({"version": "v2.1"}, "version"),
        ({"features": {}}, "absent"),
    ]:
        with pytest.raises(UsageError, match=message):
            roboreel.Writer(tmp_path / "data", **options)
    with pytest.raises(UsageError, match="no LeRobot dataset"):
        roboreel.Writer(tmp_path, 10, FEATURES)
    assert snapshot(tmp_path) == before


def test_a_second_writer_is_refused(tmp_path):
    with writer_for(tmp_path) as writer:
        writer.add_frame(frame(0))
        with pytest.raises(WriteError, match="another writer"):
            writer_for(tmp_path)
        writer.save_episode()
    assert_rows(everything(tmp_path), [0])


def test_unsaved_frames_are_not_dropped_in_silence(tmp_path):
    writer = writer_for(tmp_path)
    writer.add_frame(frame(0))
    with pytest.warns(roboreel.RoboreelWarning, match="1 frames were added but not saved"):
        writer.close()
    assert len(roboreel.open(tmp_path).episodes) == 0


def test_statistics_are_true_before_closing(tmp_path):
    with writer_for(tmp_path) as writer:
        record(writer, range(3)), record(writer, range(3, 10))
        stats = json.loads((tmp_path / "meta/stats.json").read_text())["index"]
    assert stats == {
        "count": [10],
        "min": [0],
        "max": [9],
        "mean": [4.5],
        "std": pytest.approx([np.std(range(10))]),
    }


def test_saving_touches_no_earlier_episodes_file(tmp_path):
    def files():
        return {path: path.stat().st_ctime_ns for path in tmp_path.rglob("file-*")}

    with writer_for(tmp_path) as writer:
        record(writer, [0]), record(writer, [1])
        before = files()
        record(writer, [2])
        assert files().items() > before.items()


def test_depth_without_a_unit_joins_a_dataset_in_metres(tmp_path):
    def add(depth, **info):
        camera = {"dtype": "image", "shape": (4, 6, 1), "info": {"is_depth_map": True, **info}}
        with roboreel.Writer(tmp_path, 10, {"range": camera}) as writer:
            writer.add_frame({"range": np.full((4, 6, 1), depth), "task": "look"})
            writer.save_episode()

    add(np.float32(0.5), depth_unit="m"), add(np.float32(1.5)), add(np.uint16(2500))
    assert everything(tmp_path)["range"][:, 0, 0, 0].tolist() == [500, 1500, 2500]
    with pytest.raises(roboreel.UsageError, match=r"in m, not .* in mm"):
        add(np.uint16(1), depth_unit="mm")
