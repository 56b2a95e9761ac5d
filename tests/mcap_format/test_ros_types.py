"""Types that a bag leaves undefined or only implies, and depth as some recorders store it."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

import roboreel
from roboreel import DataError, UsageError
from tests.fixtures.bags import as_ros1, database_of, execute, write_bag, write_db3
from tests.fixtures.long_recording import plain
from tests.fixtures.mcap import MS, START, Entry, Kind, compressed, raw_image, write_mcap
from tests.fixtures.reading import everything

CDR, XCDR2 = b"\0\1\0\0", b"\0\7\0\0"
RULE = "=" * 80
ACTION = "int32 order\n---\nint32 sum\n---\nfloat32 progress # so far\nStep step\n"


def decoded(folder, kind, data):
    path = write_mcap(folder / "a.mcap", [Entry("/t", kind, START, data)])
    return next(roboreel.mcap.episodes(path)[0].messages()).value


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def humble(tmp_path):
    """A bag that names arm/msg/State: a header, a Joint of the same package, and a Vector3."""
    kind = Kind("arm/msg/State", "ros2msg", b"int32 dropped", "cdr")
    payloads = [CDR + struct.pack("<iII4x4d", 1, 2, 1, n, 4, 5, 6) for n in range(5)]
    entries = [Entry("/s", kind, START + 100 * MS * n, data) for n, data in enumerate(payloads)]
    write_db3(tmp_path / "bags/a", entries, definitions=False)
    return tmp_path / "bags"


def define(folder, field="angle"):
    text = "\ufeffstd_msgs/Header header\r\nJoint joint # Joint[] once\r\ngeometry_msgs/Vector3 at"
    save(folder / "State.msg", text)
    save(folder / "Joint.msg", f"uint8 OPEN=1\nfloat64 {field}\n")


@pytest.mark.parametrize("place", ["src/arm/msg", "arm-main/msg", "."])
def test_the_users_msg_files_define_a_type(humble, tmp_path, place):
    with pytest.raises(DataError, match=r"arm/State.*\.msg files"):
        roboreel.mcap.episodes(humble)[0].column("/s")
    define(tmp_path / "own" / place)
    (episode,) = roboreel.mcap.episodes(humble, definitions=tmp_path / "own")
    _, values, names = episode.column("/s")
    assert (names, values[3].tolist()) == (["joint.angle", "at.x", "at.y", "at.z"], [3, 4, 5, 6])


def test_msg_files_among_the_bags_are_found_and_may_change(humble):
    for field in "angle", "turn":
        define(humble / "arm/msg", field)
        source = roboreel.open(humble, mcap={"actions": ["/s.joint"]})
        assert source.episodes[0]["action"].ravel().tolist() == [0, 1, 2, 3, 4]
        assert source.features["action"].names[0].endswith(field)


def test_a_mapping_names_definitions_beside_its_file(humble, tmp_path):
    define(tmp_path / "conf/own")
    save(path := tmp_path / "conf/m.yaml", "mcap: {actions: [/s.joint], definitions: own}")
    assert roboreel.open(humble, mcap=path).num_frames == 5


def test_definitions_that_are_missing_or_ambiguous(humble, tmp_path):
    with pytest.raises(UsageError, match=r"has no \.msg"):
        roboreel.mcap.episodes(humble, definitions=humble)
    define(tmp_path / "own/old")
    define(tmp_path / "own/new", "turn")
    with pytest.raises(DataError, match="each could define arm/Joint"):
        roboreel.mcap.episodes(humble, definitions=tmp_path / "own")[0].column("/s")


@pytest.mark.parametrize("head", ["", f"{RULE}\nACTION: arm/action/Move\n", None])
def test_action_feedback(tmp_path, head):
    text = f"{head}{ACTION}\n{RULE}\nMSG: arm/Step\nuint8 number"
    kind = Kind("arm/action/Move_FeedbackMessage", "ros2msg", text.encode(), "cdr")
    if head is None:
        kind = kind._replace(schema_encoding="unknown", schema=b"")
        save(tmp_path / "arm/action/Move.action", ACTION)
        save(tmp_path / "arm/msg/Step.msg", "uint8 number")
    write_mcap(
        tmp_path / "a.mcap", [Entry("/t", kind, START, CDR + struct.pack("<16sfB", b"id", 0.5, 7))]
    )
    (message,) = roboreel.mcap.episodes(tmp_path)[0].messages()
    assert message.value["feedback"] == {"progress": 0.5, "step": {"number": 7}}
    assert message.value["goal_id"]["uuid"].tobytes().startswith(b"id")


def test_sqlite_lists_a_services_definition_under_the_services_name(tmp_path):
    text = f"{RULE}\nSRV: arm/srv/Grip\nint32 force\n---\nbool holds\n"
    kind = Kind("arm/srv/Grip_Event", "ros2msg", text.encode(), "cdr")
    data = CDR + struct.pack("<B3xiI16s4xqIiI", 0, 1, 2, b"client", 3, 1, 42, 0)
    bag = write_db3(tmp_path / "a", [Entry("/grip/_service_event", kind, START, data)])
    execute(database_of(bag), "UPDATE message_definitions SET topic_type = 'arm/srv/Grip'")
    (message,) = roboreel.mcap.episodes(bag)[0].messages()
    assert message.value["request"] == [{"force": 42}]


def test_an_event_of_an_actions_service(tmp_path):
    text = f"{ACTION}{RULE}\nMSG: arm/Step\nuint8 number"
    kind = Kind("arm/action/Move_SendGoal_Event", "ros2msg", text.encode(), "cdr")
    data = CDR + struct.pack("<B3xiI16s4xqI16siI", 0, 1, 2, b"client", 3, 1, b"id", 42, 0)
    value = decoded(tmp_path, kind, data)
    assert (value["request"][0]["goal"], value["response"]) == ({"order": 42}, [])


@pytest.mark.parametrize(
    "data",
    [
        CDR + struct.pack("<4I", 3, 0xDF, 0xD83E, 0xDD16),
        CDR + struct.pack("<4I", 3, 0xDF, 0x1F916, 0),
        XCDR2 + struct.pack("<I3H2x", 6, 0xDF, 0xD83E, 0xDD16),
    ],
)
@pytest.mark.parametrize("type_name", ["wstring", "wstring<=8"])
def test_wide_strings(tmp_path, type_name, data):
    kind = Kind("p/msg/T", "ros2msg", f"{type_name} text\nuint8 after".encode(), "cdr")
    data = data[:14] if data.startswith(XCDR2) else data
    assert decoded(tmp_path, kind, data + b"\7") == {"text": "ß🤖", "after": 7}


@pytest.mark.parametrize(("head", "size"), [(CDR, b""), (XCDR2, struct.pack("<I", 12))])
def test_idl_enums_are_their_numbers(tmp_path, head, size):
    idl = b"""module p { enum Mode { IDLE, RUN, @value(9) STOP }; @bit_bound(8) enum Small { A, B };
    module msg { struct T { Mode mode; sequence<p::Mode> past; Small small; }; }; };"""
    data = head + struct.pack("<I", 9) + size + struct.pack("<3IB", 2, 1, 0, 1)
    value = decoded(tmp_path, Kind("p/msg/T", "ros2idl", idl, "cdr"), data)
    assert (value["mode"], value["past"].tolist(), value["small"]) == (9, [1, 0], 1)


def rvl(depth):
    """One pixel at a time, by the paper."""
    numbers, pixels, at, last = [], [*depth.astype(np.int16).ravel().tolist(), None], 0, 0
    while pixels[at] is not None:
        start = next(n for n in range(at, len(pixels)) if pixels[n] != 0)
        stop = next(n for n in range(start, len(pixels)) if not pixels[n])
        numbers += [start - at, stop - start]
        for pixel in pixels[start:stop]:
            numbers.append(2 * (pixel - last) if pixel >= last else 2 * (last - pixel) - 1)
            last = pixel
        at = stop
    digits = "".join(
        f"{int(digit) + 8 * (place < len(f'{number:o}')):x}"
        for number in numbers
        for place, digit in enumerate(f"{number:o}"[::-1], 1)
    )
    words = [int(digits[n : n + 8].ljust(8, "0"), 16) for n in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *depth.shape[::-1], *words)


def depths(path, topic, **options):
    source = roboreel.open(path, mcap={"images": {"d": topic}, "fps": 10}, **options)
    return everything(source)["observation.images.d"][:, 0]


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_rvl_depth(tmp_path, encoding):
    random = np.random.default_rng(0)
    codes = random.integers(1, 2**16, (3, 12, 20)) * (random.random((3, 12, 20)) < 0.7)
    codes[1], codes[2] = 0, 1000 + np.arange(20)
    head, stated = struct.pack("<iff", 0, 100, -2), f"{encoding}; compressedDepth rvl"
    entries = [
        compressed("/d", START + 100 * MS * n, head + rvl(c), stated) for n, c in enumerate(codes)
    ]
    expected = codes if encoding == "16UC1" else np.where(codes, 100 / (codes + 2), 0)
    np.testing.assert_allclose(
        depths(write_mcap(tmp_path / "a.mcap", entries), "/d"), expected, 1e-6
    )
    cut = [
        compressed("/d", START + 100 * MS * n, head + rvl(codes[0])[:-8], stated) for n in (0, 1)
    ]
    with pytest.raises(DataError, match="does not hold its 240 pixels"):
        depths(write_mcap(tmp_path / "b.mcap", cut), "/d")


@pytest.mark.parametrize("unit", [0.001, 0.00025])
@pytest.mark.parametrize("is_in_images", [True, False])
def test_realsense_depth_has_its_cameras_unit(tmp_path, unit, is_in_images):
    topic, stated = "/device_0/sensor_0/Depth_0/image/data", struct.pack("<f", unit)
    codes = np.arange(48, dtype=np.uint16).reshape(2, 4, 6) * 400
    images = [
        as_ros1(raw_image(topic, (1 + 100 * n) * MS, c, "mono16")) for n, c in enumerate(codes)
    ]
    if is_in_images:
        entries = [image._replace(data=image.data + stated) for image in images]
    else:
        kind = Kind("std_msgs/msg/Float32", "ros1msg", b"float32 data", "ros1")
        entries = [Entry("/device_0/sensor_0/option/Depth Units/value", kind, 1, stated), *images]
    path = write_bag(tmp_path / "a.bag", entries, "lz4")
    np.testing.assert_allclose(depths(path, topic, depth_unit="mm"), codes * unit * 1000, 1e-6)


def realsense_db3(folder, codes, unit, is_compressed):
    """As the SDK writes ROS 2 bags: without definitions, and with its options as text."""
    topic = "/device_0/sensor_0/Depth_0/image/data" + "/compressedDepth" * is_compressed
    entries = [plain("/device_0/sensor_0/option/Depth_Units/value", 1, "std_msgs/msg/String", unit)]
    for number, image in enumerate(codes):
        time, png = (1 + 100 * number) * MS, io.BytesIO()
        Image.fromarray(image).save(png, "png")
        entries.append(
            compressed(topic, time, bytes(12) + png.getvalue(), "16UC1; compressedDepth png")
            if is_compressed
            else raw_image(topic, time, image, "mono16")
        )
    return write_db3(folder, entries, definitions=False), topic


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize(("unit", "mm"), [("0.001000", 1), ("0.000100", 0.1), ("0,000250", 0.25)])
def test_realsense_sqlite_bags_state_the_unit_as_text(tmp_path, unit, mm, is_compressed):
    codes = np.arange(48, dtype=np.uint16).reshape(2, 4, 6) * 400
    bag, topic = realsense_db3(tmp_path / "a", codes, unit, is_compressed)
    np.testing.assert_allclose(depths(bag, topic, depth_unit="mm"), codes * mm, 1e-6)


def test_a_depth_unit_that_is_no_number_is_not_taken_for_millimetres(tmp_path):
    bag, topic = realsense_db3(tmp_path / "a", np.ones((2, 4, 6), np.uint16), "fine", False)
    with pytest.raises(DataError, match=r"Depth_Units.*'fine'"):
        depths(bag, topic)
