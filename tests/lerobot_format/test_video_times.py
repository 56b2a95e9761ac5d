"""Videos whose times or rotation tags say more than their frame count."""

from fractions import Fraction

import numpy as np
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning
from tests.fixtures.lerobot import EPISODES, FRONT, build, set_columns, video_file
from tests.fixtures.reading import assert_rows, command, everything
from tests.fixtures.video import numbered, retime, shown, tag_rotation, write_video

TENTH = Fraction(1, 10)


def set_stretches(root, starts, lengths):
    times = {"from": np.array(starts) / 10, "to": np.add(starts, lengths) / 10}
    set_columns(root / EPISODES, {f"videos/{FRONT}/{end}_timestamp": t for end, t in times.items()})


def keep_frames(path, kept, first=0):
    retime(write_video(path, [first + number for number in kept], 10), kept, TENTH)


@pytest.mark.parametrize("on_mismatch", ["error", "trim"])
@pytest.mark.parametrize(
    ("lengths", "starts", "episode"),
    [
        ([5, 5, 5, 5], [0, 5, 0, 5], 2),
        ([5, 7, 7, 5], [0, 5, 0, 7], 3),
        ([10, 10], [0, 8], 1),
        ([4, 6], [0, 0], 1),
    ],
)
def test_episodes_may_not_share_frames(tmp_path, lengths, starts, episode, on_mismatch):
    set_stretches(build(tmp_path, lengths), starts, lengths)
    with pytest.raises(DataError, match=r"file-000.mp4 overlap those of episode \d"):
        everything(roboreel.open(tmp_path, episodes=[episode], on_mismatch=on_mismatch))


@pytest.mark.parametrize("dropped", [0, 4, 9, 10, 15, 19, 20, 28])
def test_a_dropped_frame_shifts_nothing(tmp_path, dropped):
    keep_frames(video_file(build(tmp_path, [10] * 3)), [n for n in range(30) if n != dropped])
    expected = list(range(30))
    expected[dropped] += -1 if dropped % 10 else 1
    for on_mismatch in ("error", "trim"):
        with pytest.warns(RoboreelWarning, match=f"1 of 10 frames in episode {dropped // 10}"):
            batch = everything(roboreel.open(tmp_path, on_mismatch=on_mismatch))
        assert shown(batch[FRONT]) == expected


@pytest.mark.parametrize(
    ("kept", "expected"),
    [([0, 1, 2, 5, 6, 7], [0, 1, 2, 2, 5, 5, 6, 7]), (range(1, 8), [1, *range(1, 8)])],
)
def test_dropped_frames_in_a_file_of_one_episode(tmp_path, kept, expected):
    keep_frames(next(build(tmp_path, [8], "v2.1").rglob("*.mp4")), kept)
    with pytest.warns(RoboreelWarning, match="dropped"):
        assert shown(everything(tmp_path)[FRONT]) == expected


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize(
    ("lost", "expected"), [(2, [0, 1, 1, 1, 4, 5, 6, 7]), (4, [0, 1, 2, 3, 3, 3, 3, 3])]
)
def test_frames_that_refer_to_a_dropped_packet_are_not_served(tmp_path, codec, lost, expected):
    path = video_file(build(tmp_path, [12, 4], codec=codec, gop=4))
    retime(path, [None if n == lost else n for n in range(16)], TENTH)
    with pytest.warns(RoboreelWarning, match="dropped"):
        assert shown(everything(tmp_path, cache=True)[FRONT]) == [*expected, *range(8, 16)]


def test_a_trim_keeps_frames_at_their_times(tmp_path):
    keep_frames(video_file(build(tmp_path, [10])), [0, 1, 2, 4, 5, 6])
    with pytest.raises(DataError, match="10 rows but 6 frames"):
        everything(tmp_path)
    with pytest.warns(RoboreelWarning, match="dropped|steps are kept"):
        source = roboreel.open(tmp_path, on_mismatch="trim")
    assert shown(everything(source)[FRONT]) == [0, 1, 2, 2, 4, 5, 6]


def test_rows_that_were_dropped_too(tmp_path):
    keep_frames(next(build(tmp_path, [7], "v2.1").rglob("*.mp4")), [0, 1, 3, 4, 6, 7])
    times = np.array([0, 1, 3, 4, 5, 6, 7], "f") / 10
    keep = next(tmp_path.rglob("*.parquet"))
    set_columns(keep, {"timestamp": times})
    with pytest.warns(RoboreelWarning, match="dropped"):
        assert shown(everything(tmp_path)[FRONT]) == [0, 1, 3, 4, 4, 6, 7]


@pytest.mark.parametrize(
    "ticks",
    [
        [n * (100 if n < 10 else 586) for n in range(20)],
        [n * 17 if n < 5 else n * 100 for n in range(15)] + [n * 586 for n in range(15, 20)],
        [n * 100 if n < 10 else 1000 + (n - 10) * 17 for n in range(20)],
    ],
)
def test_a_merge_of_time_bases_is_read_by_count(tmp_path, ticks):
    retime(video_file(build(tmp_path, [5] * 4)), ticks, Fraction(1, 1000))
    assert_rows(everything(tmp_path), range(20))
    assert_rows(everything(roboreel.open(tmp_path, episodes=[2])), range(10, 15))


def write_turned(path, numbers, degrees, **options):
    images = [np.rot90(numbered(number), -round(degrees / 90)).copy() for number in numbers]
    write_video(path, images, 10, **options)
    path.write_bytes(tag_rotation(path.read_bytes(), degrees))


@pytest.mark.parametrize("codec", ["h264", "mpeg4"])
@pytest.mark.parametrize("degrees", [90, 180, 270, 100, 10])
def test_rotation_tags_are_applied(tmp_path, codec, degrees):
    write_turned(video_file(build(tmp_path)), range(12), degrees, codec=codec)
    assert everything(tmp_path)[FRONT].shape == (12, 3, 64, 96)
    assert_rows(everything(tmp_path, cache=True), range(12))
    assert_rows(everything(tmp_path, image_size=(48, 72)), range(12))


def test_an_empty_display_matrix_turns_nothing(tmp_path):
    path = video_file(build(tmp_path))
    data = bytearray(path.read_bytes())
    at = data.rindex(b"tkhd") + 44
    data[at : at + 36] = bytes(36)
    path.write_bytes(data)
    assert_rows(everything(tmp_path), range(12))


@pytest.mark.parametrize("options", [[], ["--codec", "h264"]])
def test_each_episode_stays_upright_in_a_merge(tmp_path, options):
    for name, degrees in (("a", 180), ("b", 0), ("c", 90)):
        write_turned(video_file(build(tmp_path / name, [4, 2])), range(6), degrees)
    done = command("convert", *(tmp_path / name for name in "abc"), tmp_path / "out", *options)
    assert done.returncode == 0, done.stderr
    assert shown(everything(tmp_path / "out")[FRONT]) == list(range(6)) * 3
