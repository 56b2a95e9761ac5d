import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel import DataError, UsageError
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from tests.fixtures.lerobot import (
    DATA,
    EPISODES,
    FRONT,
    WRIST,
    build,
    set_columns,
    set_info,
    video_file,
)
from tests.fixtures.mcap import (
    AIRBOT,
    MS,
    START,
    TELEOP,
    airbot_folder,
    compressed,
    raw_image,
    teleop,
    write_mcap,
)
from tests.fixtures.reading import assert_rows, command, everything, snapshot
from tests.fixtures.video import decode_all, encode, packets_of, shown


def converted(sources, out, **options):
    convert(Conversion(sources, **options), out)
    return out


@pytest.mark.parametrize("to", ["v3.0", "v2.1"])
@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_between_versions_nothing_changes(tmp_path, version, to, caplog):
    source = build(tmp_path / "in", [4, 2, 6], version, [FRONT, WRIST], codec="av1")
    before = snapshot(source)
    np.testing.assert_equal(
        everything(converted(source, tmp_path / "out", version=to)), everything(source)
    )
    assert (snapshot(source), caplog.messages) == (before, [])


def test_merging_twice(tmp_path):
    first = build(tmp_path / "a", per_file=2, gop=1)
    second = build(tmp_path / "b", [5], "v2.1", codec="av1")
    table = pq.read_table(path := next(second.glob("data/*/*")))
    pq.write_table(table.select(table.column_names[::-1]), path)
    out = converted([converted([first, second], tmp_path / "once"), first], tmp_path / "twice")
    batch = everything(out)
    assert_rows(batch, [*range(12), *range(5), *range(12)])
    np.testing.assert_array_equal(
        batch[FRONT], np.concatenate([everything(s)[FRONT] for s in (first, second, first)])
    )
    assert batch["index"].tolist() == list(range(29))
    assert json.loads((out / "meta/stats.json").read_text())["episode_index"]["max"] == [6]


def test_the_middle_episode_is_cut_out_not_reencoded(tmp_path):
    source = build(tmp_path / "in", [4, 6, 4])
    out = converted(source, tmp_path / "out", episodes=[1])
    assert packets_of(video_file(out)) == packets_of(video_file(source))[4:10]
    assert shown(decode_all(video_file(out))) == list(range(4, 10))


def test_a_cut_inside_a_gop_is_reencoded_and_says_so(tmp_path, caplog):
    out = converted(
        build(tmp_path / "in", [5, 6, 4], gop=12, b_frames=2), tmp_path / "out", drop=[0]
    )
    assert_rows(everything(out), range(5, 15))
    assert "re-encoded in 2 episodes" in caplog.text


def test_clips_with_b_frames_join(tmp_path):
    out = converted(build(tmp_path / "in", [14, 9], "v2.1", gop=12, b_frames=3), tmp_path / "out")
    with av.open(video_file(out)) as container:
        assert [round(frame.time * 10, 6) for frame in container.decode(video=0)] == list(range(23))
    assert shown(decode_all(video_file(out))) == list(range(23))


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_cut_from_an_open_gop_is_copied_but_follows_no_other(tmp_path, codec, caplog):
    source = build(tmp_path / "in", [12] * 3, codec=codec, gop=4, b_frames=2, open_gop=True)
    with av.open(video_file(source)) as container:
        frames = list(container.decode(video=0))
    last = next(n for n in (3, 2, 1) if frames[n].pict_type == av.video.frame.PictureType.P)
    view = roboreel.open(source).trim(lambda _: slice(4, 5 + last))
    roboreel.convert(view, tmp_path / "out")
    assert "re-encoded" not in caplog.text
    kept = [start + n for start in (4, 16, 28) for n in range(last + 1)]
    found = [decode_all(path) for path in sorted((tmp_path / "out").rglob("*.mp4"))]
    np.testing.assert_array_equal(np.concatenate(found), decode_all(video_file(source))[kept])
    assert shown(everything(tmp_path / "out")[FRONT]) == kept


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_whole_videos_share_a_file(tmp_path, codec):
    source = build(tmp_path / "in", [6, 6], "v2.1", codec=codec, gop=4, open_gop=True)
    assert shown(decode_all(video_file(converted(source, tmp_path / "out")))) == list(range(12))


@pytest.mark.parametrize("to", ["v3.0", "v2.1"])
def test_unknown_metadata_and_side_files_are_kept(tmp_path, to):
    source = build(tmp_path / "in", [2, 2])
    set_info(source, {"action": {"dtype": "float32", "shape": [3], "unit": "rad"}}, own={"a": 1})
    set_columns(source / EPISODES, {"operator": [None, "b"]})
    (source / "meta/modality.json").write_text("{}")
    out = converted(converted(source, tmp_path / "mid", version=to), tmp_path / "out")
    info = json.loads((out / "meta/info.json").read_text())
    assert (info["own"], info["features"]["action"]["unit"]) == ({"a": 1}, "rad")
    assert pq.read_table(out / EPISODES)["operator"].to_pylist() == [None, "b"]
    assert (out / "meta/modality.json").read_text() == "{}"


def test_an_odd_dataset_comes_out_regular(tmp_path):
    source = build(tmp_path / "in", [4, 4])
    times = np.tile(np.float32([0.05, 0.2, 0.21, 0.5]), 2)
    set_columns(source / DATA, {"timestamp": times, "frame_index": None})
    set_info(source, total_frames=99, data_path="data/{episode_index}.parquet")
    with pytest.warns(roboreel.RoboreelWarning):
        batch = everything(converted(source, tmp_path / "out"))
    assert_rows(everything(tmp_path / "out"), range(8))
    np.testing.assert_array_equal(batch["timestamp"], np.float32([0, 0.1, 0.2, 0.3] * 2))
    np.testing.assert_array_equal(batch["recorded_timestamp"], times)


def video_messages(codec, **structure):
    packets = encode(codec, 15, **structure)
    return [
        compressed("/cam", START + 100 * MS * n, data, codec) for n, (_, data) in enumerate(packets)
    ]


@pytest.mark.parametrize("kind", ["attachments", "jpeg", "depth", "h264", "hevc", "av1"])
def test_mcap_converts_without_loss(tmp_path, kind):
    source, mapping = tmp_path / "in", {"images": ["/cam"]}
    if kind == "attachments":
        source, mapping = airbot_folder(source, 10), AIRBOT
    elif kind == "jpeg":
        source, mapping = write_mcap(source / "0.mcap", teleop(70)), TELEOP
    elif kind == "depth":
        write_mcap(
            source / "0.mcap",
            [
                raw_image(
                    "/cam", START + n * 100 * MS, np.full((4, 4), 300 * n, np.uint16), "16UC1"
                )
                for n in range(3)
            ],
        )
    else:
        for name in "01":
            write_mcap(
                source / f"{name}.mcap",
                video_messages(kind, **({} if kind == "av1" else {"b_frames": 2})),
            )
    out = converted(source, tmp_path / "out", mcap=mapping)
    np.testing.assert_equal(everything(out), everything(roboreel.open(source, mcap=mapping)))


def test_options_of_the_command(tmp_path):
    source, out = build(tmp_path / "in", [4] * 5, cameras=[FRONT, WRIST]), tmp_path / "out"
    result = command(
        *(
            "convert",
            source,
            out,
            "--to",
            "v2.1",
            "--drop",
            "1",
            "--split",
            "train=0.75",
            "--split",
            "val=0.25",
        ),
        *(
            "--drop-keys",
            f"{WRIST},action",
            "--codec",
            "hevc",
            "--image-size",
            "96x144",
            "--keyframe-interval",
            "3",
        ),
    )
    assert "re-encoded as hevc" in result.stderr
    train = everything(out / "train")
    assert_rows(train, [0, 1, 2, 3, *range(8, 16)])
    assert_rows(everything(out / "val"), range(16, 20))
    assert (train[FRONT].shape, train.keys() & {WRIST, "action"}) == ((12, 3, 96, 144), set())


def test_it_resumes_but_never_overwrites(tmp_path):
    def interrupt(done, total):
        if done >= 8:
            raise KeyboardInterrupt

    source, out = build(tmp_path / "in", [4] * 4), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        convert(Conversion(source), out, interrupt)
    with pytest.warns(roboreel.RoboreelWarning, match="unfinished conversion"):
        assert len(roboreel.open(out).episodes) == 2
    with pytest.raises(UsageError, match="other options"):
        converted(source, out, drop=[0])
    reports = []
    convert(Conversion(source), out, lambda done, _: reports.append(done))
    assert reports == [8, 12, 16]
    np.testing.assert_equal(everything(out), everything(source))
    for destination, message in ((out, "never overwrites"), (source / "copy", "inside the source")):
        with pytest.raises(UsageError, match=message):
            converted(source, destination)


def test_it_goes_on_without_a_faulty_episode(tmp_path):
    source, out = build(tmp_path / "in", [4] * 4, version="v2.1"), tmp_path / "out"
    next(source.rglob(f"{FRONT}/episode_000002.mp4")).write_bytes(b"no video")
    with pytest.raises(DataError, match="episode 2"):
        converted(source, out)
    reports = []
    convert(Conversion(source, drop=[2]), out, lambda done, _: reports.append(done))
    assert reports == [8, 12]
    np.testing.assert_equal(
        everything(out), everything(converted(source, tmp_path / "anew", drop=[2]))
    )


def test_going_on_keeps_splits_and_notices_a_changed_video(tmp_path):
    source, out = build(tmp_path / "in", [2] * 5, version="v2.1"), tmp_path / "out"
    first, *_, last = sorted(source.rglob("*.mp4"))
    last.write_bytes(b"no video")
    splits = {"train": 0.6, "val": 0.4}
    for folder in (out, tmp_path / "other"):
        with pytest.raises(DataError, match="episode 4"):
            converted(source, folder, splits=splits)
    converted(source, out, splits=splits, drop=[4])
    assert_rows(everything(out / "train"), range(6))
    assert_rows(everything(out / "val"), [6, 7])
    first.write_bytes(first.read_bytes())
    with pytest.raises(UsageError, match="unfinished conversion of other"):
        converted(source, tmp_path / "other", splits=splits, drop=[4])
