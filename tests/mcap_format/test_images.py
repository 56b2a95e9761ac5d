import base64
import struct

import flatbuffers
import numpy as np
import pytest

import roboreel
from roboreel import DataError
from roboreel._formats.messages.containers import blocks
from roboreel._storage.lru import LRUCache
from tests.fixtures.mcap import MS, START, Entry, as_json, bfbs, compressed, raw_image, write_mcap
from tests.fixtures.reading import everything
from tests.fixtures.video import encode, largest_difference, numbered, shown, still

KEY = "observation.images.cam"


def opened(tmp_path, entries, **options):
    path = write_mcap(tmp_path / "a.mcap", entries, in_time_order=False, chunk_size=5000)
    return roboreel.open(path, mcap={"images": ["/cam"], "fps": 10}, **options)


def filled(*pixel, dtype=np.uint8):
    return np.tile(np.array(pixel, dtype), (8, 8, 1))


def bayer(pattern):
    return np.tile(np.array([255 * (c == "r") for c in pattern], np.uint8).reshape(2, 2), (4, 4))


RED = filled(255, 0, 0)
RED_MESSAGES = {
    "rgb8": raw_image("/cam", START, RED, "rgb8"),
    "padded": raw_image("/cam", START, RED, "rgb8", padding=5),
    "bgr8": raw_image("/cam", START, filled(0, 0, 255), "bgr8", padding=1),
    "8UC3": raw_image("/cam", START, filled(0, 0, 255), "8UC3"),
    "rgba8": raw_image("/cam", START, filled(255, 0, 0, 9), "rgba8"),
    "bgra8": raw_image("/cam", START, filled(0, 0, 255, 9), "bgra8"),
    "rgb16": raw_image("/cam", START, filled(65535, 0, 0, dtype=np.uint16), "rgb16"),
    "yuv422": raw_image(
        "/cam", START, np.tile(np.array([[90, 81], [240, 81]], np.uint8), (8, 4, 1)), "yuv422"
    ),
    "yuyv": raw_image(
        "/cam", START, np.tile(np.array([[81, 90], [81, 240]], np.uint8), (8, 4, 1)), "yuv422_yuy2"
    ),
    **{
        p: raw_image("/cam", START, bayer(p), f"bayer_{p}8")
        for p in ("rggb", "bggr", "gbrg", "grbg")
    },
    "jpeg": compressed("/cam", START, still(RED, "JPEG"), "bgr8; jpeg compressed bgr8"),
    "png": compressed("/cam", START, still(RED), "png"),
    "base64": as_json(
        "/cam", START, {"format": "png", "data": base64.b64encode(still(RED)).decode()}
    ),
}


@pytest.mark.parametrize("name", RED_MESSAGES)
def test_red_is_red(tmp_path, name):
    image = everything(opened(tmp_path, [RED_MESSAGES[name]]))[KEY][0]
    assert largest_difference(image.transpose(1, 2, 0), RED) <= (
        3 if name in ("jpeg", "yuv422", "yuyv") else 0
    )


def test_mono_becomes_rgb(tmp_path):
    source = opened(tmp_path, [raw_image("/cam", START, filled(77), "mono8")])
    np.testing.assert_array_equal(
        everything(source, image_size=(4, 4))[KEY], np.full((1, 3, 4, 4), 77)
    )


MILLIMETRES = np.array([[0, 1, 65535, 1500]], np.uint16)
METRES = np.array([[0, 0.25, 2, 10]], np.float32)
INVERSE = still(np.array([[0, 401, 51, 11]], np.uint16))


@pytest.mark.parametrize(
    ("entry", "expected", "unit"),
    [
        (raw_image("/cam", START, MILLIMETRES, "16UC1"), MILLIMETRES, "mm"),
        (raw_image("/cam", START, MILLIMETRES, "mono16", 2, big_endian=True), MILLIMETRES, "mm"),
        (raw_image("/cam", START, METRES, "32FC1"), METRES, "m"),
        (
            compressed("/cam", START, bytes(12) + still(MILLIMETRES), "16UC1; compressedDepth png"),
            MILLIMETRES,
            "mm",
        ),
        (
            compressed(
                "/cam", START, struct.pack("<iff", 0, 100, 1) + INVERSE, "32FC1; compressedDepth"
            ),
            METRES,
            "m",
        ),
    ],
    ids=range(5),
)
def test_depth_is_exact(tmp_path, entry, expected, unit):
    source = opened(tmp_path, [entry])
    assert source.features[KEY].unit == unit
    np.testing.assert_array_equal(
        everything(source, cache=True)[KEY][0, 0], expected.astype("f"), strict=True
    )
    in_mm = everything(opened(tmp_path, [entry], depth_unit="mm"), cache=True)[KEY][0, 0]
    np.testing.assert_array_equal(in_mm, expected * (1000 if unit == "m" else 1))


def test_multi_channel_images(tmp_path):
    shape = ("Shape", [(name, 8, 0, -1, 4 * n) for n, name in enumerate("hwc")], 12)
    kind = bfbs([shape, ("Image", [("shape", 15, 0, 0), ("dtype", 3), ("data", 14, 4)], 0)], 1)
    heat, builder = np.arange(30, dtype="f").reshape(2, 3, 5), flatbuffers.Builder()
    data = builder.CreateByteVector(heat.tobytes())
    builder.StartObject(3)
    builder.PrependUOffsetTRelativeSlot(2, data, 0)
    builder.PrependInt8Slot(1, 5, 0)
    builder.Prep(4, 12)
    for side in heat.shape[::-1]:
        builder.PrependUint32(side)
    builder.PrependStructSlot(0, builder.Offset(), 0)
    builder.Finish(builder.EndObject())
    source = opened(tmp_path, [Entry("/cam", kind, START, bytes(builder.Output()))])
    np.testing.assert_array_equal(
        everything(source, cache=True)[KEY][0], heat.transpose(2, 0, 1), strict=True
    )


def split_parameters(data):
    units = [b"\0\0\1" + unit for unit in data.split(b"\0\0\1")[1:]]
    return [u for u in units if u[3] & 31 in (7, 8)], b"".join(
        u for u in units if u[3] & 31 not in (7, 8)
    )


def assert_frames(source, expected):
    for cache in (False, True):
        dataset = roboreel.Dataset(source, cache=cache)
        assert [shown(dataset[row][KEY]) for row in reversed(range(len(dataset)))] == list(
            reversed(expected)
        )


@pytest.mark.parametrize("stamped_by", ["arrival", "display"])
@pytest.mark.parametrize(
    ("codec", "structure"),
    [
        ("av1", {}),
        *(
            (c, s)
            for c in ("h264", "hevc")
            for s in ({}, {"b_frames": 2}, {"b_frames": 2, "open_gop": True})
        ),
    ],
)
def test_video_messages_in_display_order(tmp_path, codec, structure, stamped_by):
    entries = [
        compressed(
            "/cam",
            START + 100 * MS * (pts if stamped_by == "display" else n),
            data,
            codec.replace("hevc", "h265"),
        )
        for n, (pts, data) in enumerate(encode(codec, 20, **structure))
    ]
    assert_frames(opened(tmp_path, entries), range(20))


@pytest.mark.parametrize("codec", ["av1", "h264", "hevc"])
def test_the_episode_starts_at_the_first_keyframe(tmp_path, codec):
    entries = [
        compressed("/cam", START + 100 * MS * pts, data, codec)
        for pts, data in encode(codec, 20)[3:]
    ]
    assert_frames(opened(tmp_path, entries), range(6, 20))


@pytest.mark.parametrize("alone", [False, True])
def test_parameter_sets_sent_once(tmp_path, alone):
    packets = [split_parameters(data) for _, data in encode("h264", 20, b_frames=2)]
    payloads = [data for _, data in packets]
    payloads = (
        packets[0][0] + payloads
        if alone
        else [b"".join(packets[0][0]) + payloads[0], *payloads[1:]]
    )
    entries = [
        compressed("/cam", START + 100 * MS * n, data, "h264") for n, data in enumerate(payloads)
    ]
    assert_frames(opened(tmp_path, entries), range(20))


def test_a_bad_image_names_episode_and_message(tmp_path):
    entries = [
        compressed("/cam", START + 100 * MS * n, b"junk" if n == 2 else still(numbered(n)))
        for n in range(4)
    ]
    dataset = roboreel.Dataset(opened(tmp_path, entries))
    assert shown(dataset.batch([3, 1])[KEY]) == [3, 1]
    with pytest.raises(DataError, match=r"episode 0 .*message 2 of /cam"):
        dataset[2]


def test_a_chunk_is_unpacked_once_for_all_its_images(tmp_path, monkeypatch):
    entries = [
        compressed(f"/{name}", START + 100 * MS * n, still(numbered(n), "JPEG"))
        for n in range(60)
        for name in "abc"
    ]
    path = write_mcap(tmp_path / "a.mcap", entries, chunk_size=10_000)
    dataset = roboreel.Dataset(roboreel.open(path, mcap={"images": ["/a", "/b", "/c"]}))
    unpacked, unpack = [], blocks.unpack
    monkeypatch.setattr(blocks, "_recent", LRUCache(1))
    monkeypatch.setattr(
        blocks,
        "unpack",
        lambda file, block, **k: unpacked.append(block) or unpack(file, block, **k),
    )
    dataset[0]
    unpacked.clear()
    for batch in roboreel.Loader(dataset, 4, threads=0):
        assert shown(batch["observation.images.c"]) == batch["index"].tolist()
    assert len(set(unpacked)) == len(unpacked) > 10
