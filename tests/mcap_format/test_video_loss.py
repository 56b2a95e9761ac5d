"""Video messages that are lost or out of order never give a frame that was not recorded."""

import warnings

import numpy as np
import pytest

import roboreel
from roboreel import RoboreelWarning
from roboreel.compat.mcap_data_loader import (
    McapFlatBuffersEpisodeDataset,
    McapFlatBuffersEpisodeDatasetConfig,
)
from tests.fixtures.mcap import MS, START, compressed, write_mcap
from tests.fixtures.reading import command, everything
from tests.fixtures.video import encode, shown

KEY = "observation.images.cam"
CODECS = ["av1", "h264", "hevc", "vp9"]


def record(tmp_path, codec, messages):
    """`messages` are (step, packet), in the file's order."""
    entries = [compressed("/cam", START + 100 * MS * step, data, codec) for step, data in messages]
    return write_mcap(tmp_path / "a.mcap", entries, in_time_order=False)


def read(path):
    """The images, which must not depend on the order of reading, and all that was warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RoboreelWarning)
        source = roboreel.open(path, mcap={"images": ["/cam"], "fps": 10})
        images = everything(source)[KEY]
    for cache in (False, True):
        dataset = roboreel.Dataset(source, cache=cache)
        for row in reversed(range(len(dataset))):
            np.testing.assert_array_equal(dataset[row][KEY], images[row])
    return images, " ".join(str(each.message) for each in caught)


def held(count, gop, lost):
    """The frame that each step should show."""
    frames = []
    for step in range(count):
        is_true = not any(step // gop * gop <= each <= step for each in lost)
        frames.append(step if is_true else frames[-1])
    return frames


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("lost", [[1], [4], [8], [3, 4, 18], [7, 8, 9], [8, 16], [27]], ids=str)
def test_the_last_true_frame_is_held_until_the_next_keyframe(tmp_path, codec, lost):
    packets = encode(codec, 30, gop=8)
    whole, said = read(record(tmp_path / "whole", codec, packets))
    assert (shown(whole), said) == (list(range(30)), "")
    images, said = read(record(tmp_path, codec, [p for p in packets if p[0] not in lost]))
    np.testing.assert_array_equal(images, whole[held(30, 8, lost)])
    assert "held until the next keyframe" in said


@pytest.mark.parametrize("codec", ["av1", "h264", "hevc"])
@pytest.mark.parametrize(("gop", "lost"), [(8, 3), (8, 8), (2, 4)])
def test_a_loss_is_found_without_a_gap_in_time(tmp_path, codec, gop, lost):
    kept = [data for number, data in encode(codec, 20, gop=gop) if number != lost]
    expected = held(20, gop, [lost])
    del expected[lost]
    assert shown(read(record(tmp_path, codec, enumerate(kept)))[0]) == expected


@pytest.mark.parametrize(("gop", "lost"), [(17, [34]), (25, range(28, 44))])
def test_a_loss_that_the_frame_counter_wraps_over(tmp_path, gop, lost):
    packets = [each for each in encode("h264", 60, gop=gop) if each[0] not in lost]
    assert shown(read(record(tmp_path, "h264", packets))[0]) == held(60, gop, lost)


@pytest.mark.parametrize("codec", CODECS)
def test_frames_that_the_camera_skipped_are_no_loss(tmp_path, codec):
    packets = [(number + (number > 10), data) for number, data in encode(codec, 24, gop=8)]
    images, said = read(record(tmp_path, codec, packets))
    assert shown(images) == [*range(11), *range(10, 24)]
    assert "held" not in said


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("open_gop", [False, True])
@pytest.mark.parametrize("by_display", [False, True])
def test_any_loss_among_b_frames_leaves_only_recorded_frames(tmp_path, codec, open_gop, by_display):
    packets = encode(codec, 25, gop=8, b_frames=3, open_gop=open_gop)
    packets = packets if by_display else list(enumerate(data for _, data in packets))
    whole, _ = read(record(tmp_path, codec, packets))
    for lost in range(1, 13):
        path = record(tmp_path / str(lost), codec, packets[:lost] + packets[lost + 1 :])
        images, _ = read(path)
        np.testing.assert_array_equal(images, whole[shown(images)])
        assert shown(images)[16:] == list(range(16, 25))
        assert (np.array(shown(images)) - np.arange(25)).max() == 0


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize(("start", "count"), [(3, 14), (5, 10), (7, 14), (4, 13)])
def test_a_burst_of_losses_over_a_keyframe_among_b_frames(tmp_path, codec, start, count):
    packets = list(enumerate(data for _, data in encode(codec, 50, gop=12, b_frames=3)))
    whole, _ = read(record(tmp_path / "whole", codec, packets))
    images, said = read(record(tmp_path, codec, packets[:start] + packets[start + count :]))
    np.testing.assert_array_equal(images, whole[shown(images)])
    assert all(frame <= step for step, frame in enumerate(shown(images)))
    assert "held until the next keyframe" in said


@pytest.mark.parametrize("codec", ["av1", "h264", "hevc"])
def test_the_halves_of_two_groups_are_not_taken_for_one(tmp_path, codec):
    lost = range(5, 17)
    packets = [each for each in encode(codec, 30, gop=12) if each[0] not in lost]
    assert shown(read(record(tmp_path, codec, packets))[0]) == held(30, 12, lost)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(
    "order",
    [
        [*range(4), *range(12, 24), *range(4, 12)],
        [0, 2, 1, *range(3, 24)],
        range(24)[::-1],
        [*range(9), *range(8, 24)],
    ],
)
def test_messages_are_decoded_in_time_order(tmp_path, codec, order):
    packets = encode(codec, 24)
    whole, _ = read(record(tmp_path / "whole", codec, packets))
    images, said = read(record(tmp_path, codec, [packets[number] for number in order]))
    np.testing.assert_array_equal(images, whole)
    assert not said


@pytest.mark.parametrize("lost", [[], [8]])
def test_vp9_messages_convert(tmp_path, lost):
    path = record(tmp_path, "vp9", [each for each in encode("vp9", 18) if each[0] not in lost])
    (tmp_path / "map.yaml").write_text("mcap: {images: [/cam], fps: 10}")
    done = command("convert", path, tmp_path / "out", "-c", tmp_path / "map.yaml")
    assert done.returncode == 0, done.stderr
    assert shown(everything(tmp_path / "out")[KEY]) == held(18, 6, lost)


def test_check_and_the_drop_in_tell_of_a_loss(tmp_path):
    path = record(tmp_path, "h264", [each for each in encode("h264", 8) if each[0] != 2])
    (tmp_path / "map.yaml").write_text("mcap: {images: [/cam], fps: 10}")
    assert "lost-frames" in command("check", path, "-c", tmp_path / "map.yaml", "--json").stdout
    config = McapFlatBuffersEpisodeDatasetConfig(data_root=str(tmp_path), keys=["/cam"])
    with pytest.warns(RoboreelWarning, match="last true frame is held"):
        samples = list(McapFlatBuffersEpisodeDataset(config)[0])
    images = np.array([sample["/cam"]["data"] for sample in samples])
    assert shown(images.transpose(0, 3, 1, 2)) == [0, 1, 1, 1, 1, 6, 7]
