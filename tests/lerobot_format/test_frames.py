"""Every row gets its own frame."""

import os
import re

import av
import numpy as np
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning
from tests.fixtures import lerobot
from tests.fixtures.lerobot import DATA, EPISODES, FRONT, WRIST, build, set_columns, video_file
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.video import decode_all, largest_difference, numbered, shown, write_video


@pytest.mark.parametrize("codec", ["av1", "h264"])
def test_fifty_episodes_in_one_file(tmp_path, codec):
    lengths = [7 + i % 11 for i in range(50)]
    assert_rows(everything(build(tmp_path, lengths, fps=30, codec=codec)), range(sum(lengths)))


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize(
    ("codec", "gop", "structure"),
    [
        *((codec, gop, {}) for codec in ("av1", "h264", "hevc", "mpeg4") for gop in (2, 12, 250)),
        *((codec, 12, {"b_frames": 3}) for codec in ("h264", "hevc", "mpeg4")),
        *((codec, 12, {"b_frames": 3, "open_gop": True}) for codec in ("h264", "hevc")),
        ("h264", 250, {"b_frames": 3}),
    ],
)
def test_frame_n_is_frame_n_in_any_order(tmp_path, codec, gop, structure, cache):
    lengths = (130, 140) if gop == 250 else (31, 30)
    build(tmp_path, lengths, codec=codec, gop=gop, **structure)
    expected = decode_all(video_file(tmp_path))
    dataset = roboreel.Dataset(roboreel.open(tmp_path), cache=cache)
    count = len(dataset)
    order = [*np.random.default_rng(0).permutation(count)[:60], *range(count), count - 1, 0, 0]
    for row in order:
        image = dataset[row][FRONT]
        assert shown(image) == row
        assert largest_difference(image, expected[row]) <= 3
    assert shown(dataset.batch(order)[FRONT]) == order


@pytest.mark.parametrize("b_frames", [0, 2])
def test_hidden_lead_in_is_not_counted(tmp_path, b_frames):
    root = build(tmp_path / "data", [15], cameras=[FRONT])
    whole = write_video(tmp_path / "whole.mp4", range(20), 10, gop=12, b_frames=b_frames)
    with av.open(whole) as source, av.open(video_file(root), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        shift = int(5 / 10 / source.streams.video[0].time_base)
        for packet in source.demux(video=0):
            if packet.size:
                packet.pts = packet.pts - shift
                packet.dts = packet.dts - shift
                packet.stream = stream
                cut.mux(packet)
    assert shown(decode_all(video_file(root))) == list(range(5, 20))
    assert shown(everything(root)[FRONT]) == list(range(5, 20))
    assert shown(everything(root, cache=True)[FRONT]) == list(range(5, 20))


@pytest.mark.parametrize("suffix", [".mkv", ".avi", ".mp4"])
def test_other_containers(tmp_path, suffix):
    build(tmp_path, [20], cameras=[FRONT])
    video_file(tmp_path).unlink()
    fragments = {"movflags": "frag_keyframe+empty_moov"} if suffix == ".mp4" else None
    path = video_file(tmp_path).with_suffix(suffix)
    write_video(
        path, range(20), 10, "mpeg4" if suffix == ".avi" else "h264", 6, fragments, b_frames=2
    )
    lerobot.set_info(tmp_path, video_path=lerobot.TEMPLATES["v3"][1].replace(".mp4", suffix))
    dataset = roboreel.Dataset(roboreel.open(tmp_path), cache=False)
    assert [shown(dataset[row][FRONT]) for row in reversed(range(20))] == list(reversed(range(20)))


def test_packets_falsely_marked_as_keyframes(tmp_path):
    build(tmp_path, [20], gop=10)
    path = video_file(tmp_path)
    data = bytearray(path.read_bytes())
    at = data.rindex(b"stss")
    data[at + 16 : at + 20] = (6).to_bytes(4, "big")
    path.write_bytes(data)
    dataset = roboreel.Dataset(roboreel.open(tmp_path), cache=False)
    assert [shown(dataset[row][FRONT]) for row in (7, 19, 5, 2)] == [7, 19, 5, 2]


def test_wall_clock_timestamps_do_not_move_frames(tmp_path):
    build(tmp_path, [40])
    times = (np.arange(40) / 10 + np.linspace(0, 2.7, 40)).astype(np.float32)
    set_columns(tmp_path / DATA, {"timestamp": times})
    batch = everything(tmp_path)
    assert_rows(batch, range(40))
    np.testing.assert_array_equal(batch["timestamp"], times)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize(
    ("fps", "frames"),
    [(25, [0, 2, 5, 7, 10, 12, 15, 17, 20, 22]), (5, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4])],
)
def test_video_at_another_rate_gives_the_nearest_frame(tmp_path, version, fps, frames):
    build(tmp_path, [10], version)
    write_video(next(tmp_path.rglob("*.mp4")), range(fps), fps)
    with pytest.warns(RoboreelWarning, match="nearest frame"):
        assert shown(everything(tmp_path)[FRONT]) == frames


@pytest.mark.parametrize(("frames", "fps"), [(9, 10), (11, 10)])
def test_other_counts_are_an_error_unless_trimmed(tmp_path, frames, fps):
    build(tmp_path, [3, 10], "v2.1")
    write_video(next(tmp_path.rglob("episode_000001.mp4")), range(3, 3 + frames), fps)
    with pytest.raises(
        DataError, match=rf"episode 1.*10 rows but {frames} frames.*episode_000001.mp4"
    ):
        everything(tmp_path)
    assert_rows(everything(roboreel.open(tmp_path, episodes=[0])), range(3))
    with pytest.warns(RoboreelWarning, match=f"episode 1 has 10 rows but {frames} frames"):
        source = roboreel.open(tmp_path, on_mismatch="trim")
    assert source.num_frames == 3 + min(10, frames)
    assert_rows(everything(source), range(source.num_frames))


def test_a_short_stretch_does_not_borrow_from_the_next_episode(tmp_path):
    build(tmp_path, [10, 10])
    write_video(video_file(tmp_path), [*range(9), *range(10, 20)], 10)
    times = {"from_timestamp": [0.0, 0.9], "to_timestamp": [1.0, 1.9]}
    set_columns(tmp_path / EPISODES, {f"videos/{FRONT}/{name}": v for name, v in times.items()})
    with pytest.raises(DataError, match=r"episode 0.*10 rows but 9 frames"):
        everything(tmp_path)
    assert_rows(everything(roboreel.open(tmp_path, episodes=[1])), range(10, 20))


@pytest.mark.parametrize(
    "content", [b"", b"not a video" * 200, b"version https://git-lfs.github.com/spec/v1"]
)
def test_unreadable_video_names_episode_and_file(tmp_path, content):
    build(tmp_path, version="v2.1")
    next(tmp_path.rglob("episode_000001.mp4")).write_bytes(content)
    with pytest.raises(DataError, match=r"episode 1, .*episode_000001.mp4"):
        everything(tmp_path)


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("codec", ["av1", "h264"])
def test_damaged_packet_is_an_error_for_its_frames_only(tmp_path, codec, cache):
    build(tmp_path, [12], codec=codec)
    with av.open(video_file(tmp_path)) as container:
        packet = list(container.demux(video=0))[6]
    with video_file(tmp_path).open("r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * packet.size, packet.pos)
    dataset = roboreel.Dataset(roboreel.open(tmp_path), cache=cache)
    with pytest.raises(DataError, match=r"episode 0, .*frame 6 of .*file-000.mp4"):
        dataset[6]
    assert shown(dataset.batch([9, 2, 5])[FRONT]) == [9, 2, 5]


def test_cameras_not_asked_for_are_never_opened(tmp_path):
    build(tmp_path, cameras=[FRONT, WRIST])
    video_file(tmp_path, WRIST).unlink()
    os.mkfifo(video_file(tmp_path, WRIST))
    batch = everything(tmp_path, keys=[FRONT, "observation.state"], cache=True)
    assert_rows(batch, range(12))
    assert WRIST not in batch


def test_opening_reads_only_metadata(tmp_path):
    build(tmp_path)
    for path in (tmp_path / DATA, video_file(tmp_path)):
        path.write_bytes(b"damaged")
    source = roboreel.open(tmp_path)
    assert (source.num_frames, len(source.episodes), source.fps) == (12, 3, 10)


def test_another_image_size_names_the_episode(tmp_path):
    build(tmp_path, version="v2.1")
    write_video(
        next(tmp_path.rglob("episode_000002.mp4")), [numbered(n, 96, 192) for n in range(7, 12)], 10
    )
    with pytest.raises(DataError, match=r"episode 2.*96x192.*image_size"):
        everything(tmp_path)
    assert_rows(everything(tmp_path, image_size=(48, 72)), range(12))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts open files through /proc")
def test_many_videos_leave_no_files_open(tmp_path):
    build(tmp_path, [2] * 300, "v2.1")
    dataset = roboreel.Dataset(roboreel.open(tmp_path))

    def read(rows):
        assert [shown(dataset[row][FRONT]) for row in rows] == list(rows)
        with open("/proc/self/statm") as status:
            return len(os.listdir("/proc/self/fd")), int(status.read().split()[1]) * 4096

    files, memory = read(range(100))
    later_files, later_memory = read(range(100, 600))
    assert later_files <= files
    assert later_memory - memory < 20e6


def without_reorder_depth(sps):
    """An H.264 parameter set without bitstream restrictions, as some cameras write it."""
    bits = "".join(f"{byte:08b}" for byte in sps)
    golomb = "(?:" + "|".join(f"0{{{n}}}1[01]{{{n}}}" for n in range(6)) + ")"
    start = max(
        m.start() for m in re.finditer(f"(?=11110001[01]{{3}}0001[01]{{3}}{golomb}{{2}}10*$)", bits)
    )
    return int((bits[:start] + "01").ljust(len(bits), "0"), 2).to_bytes(len(sps), "big")


@pytest.mark.parametrize("cache", [False, True])
def test_b_frames_that_the_stream_does_not_announce(tmp_path, cache):
    build(tmp_path, [24], gop=12, b_frames=3)
    data = bytearray(video_file(tmp_path).read_bytes())
    start = data.rindex(b"avcC") + 12
    stop = start + int.from_bytes(data[start - 2 : start], "big")
    data[start:stop] = without_reorder_depth(data[start:stop])
    video_file(tmp_path).write_bytes(data)
    for row in range(24):
        assert shown(roboreel.Dataset(roboreel.open(tmp_path), cache=cache)[row][FRONT]) == row


@pytest.mark.parametrize(("frames", "kept"), [(15, [0, 2, 5, 7, 10, 12]), (5, [0, 2])])
def test_a_short_video_at_another_rate_is_trimmed_by_time(tmp_path, frames, kept):
    write_video(video_file(build(tmp_path, [10])), range(frames), 25)
    with pytest.raises(DataError, match=f"10 rows but {frames} frames"):
        everything(tmp_path)
    with pytest.warns(RoboreelWarning, match="nearest frame|steps are kept"):
        source = roboreel.open(tmp_path, on_mismatch="trim")
    assert shown(everything(source)[FRONT]) == kept


def test_another_rate_needs_timestamps_that_advance(tmp_path):
    write_video(video_file(build(tmp_path, [10])), range(30), 30)
    set_columns(tmp_path / DATA, {"timestamp": 1.75e9 + np.arange(10) / 10})  # One float32.
    with pytest.raises(DataError, match=r"episode 0.*timestamps mostly do not advance"):
        everything(tmp_path)


def test_spare_frames_without_from_timestamp_are_not_guessed_at(tmp_path):
    write_video(video_file(build(tmp_path, [4, 3])), range(9), 10)
    set_columns(tmp_path / EPISODES, {f"videos/{FRONT}/from_timestamp": None})
    with pytest.raises(DataError, match="9 frames for the 7 rows"):
        everything(roboreel.open(tmp_path, episodes=[0]))


def test_h264_in_avi_is_refused_only_with_b_frames(tmp_path):
    avi = write_video(tmp_path / "video.avi", range(12), 10, gop=2, b_frames=2)  # No room for any.
    avi.replace(video_file(build(tmp_path, [12])))
    assert_rows(everything(tmp_path), range(12))
    avi = write_video(tmp_path / "video.avi", range(12), 10, gop=12, b_frames=2)
    avi.replace(video_file(build(tmp_path, [12])))
    with pytest.raises(DataError, match="AVI file with B-frames"):
        everything(tmp_path)
