import base64
import json
import struct
from importlib.resources import files

import flatbuffers
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from rosbags.typesys import Stores, get_typestore

import roboreel
from roboreel import DataError
from tests.fixtures.mcap import (
    JSON,
    START,
    STORE,
    Entry,
    Kind,
    as_json,
    bfbs,
    joints,
    ros,
    write_mcap,
)

CDR = b"\0\1\0\0"


@pytest.fixture
def record(tmp_path):
    def record(kind, *payloads, others=()):
        entries = [Entry("t", kind, START + n, data) for n, data in enumerate(payloads)]
        return roboreel.mcap.episodes(write_mcap(tmp_path / "a.mcap", [*entries, *others]))[0]

    return record


def values(episode):
    return [message.value for message in episode.messages("t")]


def msg(text, name="custom/msg/Thing"):
    return Kind(name, "ros2msg", text.encode(), "cdr")


def test_an_empty_message_type(record):
    assert values(record(msg(""), CDR + b"\0")) == [{}]
    nested = f"Nothing nothing\nuint8 after\n{'=' * 80}\nMSG: custom/Nothing\n# no fields\n"
    assert values(record(msg(nested), CDR + b"\0\7")) == [{"nothing": {}, "after": 7}]


def test_an_empty_array_takes_no_padding(record):
    (value,) = values(
        record(msg("float64[] a\nstring b"), CDR + struct.pack("<II", 0, 3) + b"hi\0")
    )
    assert (value["a"].tolist(), value["b"]) == ([], "hi")


def test_big_endian_cdr_and_a_name_without_msg(record):
    data = b"\0\0\0\0" + struct.pack(">hxxxxxxdI2f", -2, 1.5, 2, 3, 4)
    episode = record(msg("int16 a\nfloat64 from\nfloat32[] c", "custom/Thing"), *[data] * 5)
    assert episode.column("t").values.tolist() == [[-2, 1.5, 3, 4]] * 5
    assert episode.column("/t.from").names == ["from"]


def test_idl(record):
    line = "=" * 80
    idl = f"""{line}\nIDL: custom/msg/Thing\n#include "custom/msg/Part.idl"
module custom {{ module msg {{ typedef double double__2[2];
  struct Thing {{ @verbatim (language="comment", text="x") custom::msg::Part part;
  double__2 pair; sequence<float> rest; }}; }}; }};
{line}\nIDL: custom/msg/Part\nmodule custom {{ module msg {{ struct Part {{ octet id; }}; }}; }};"""
    data = CDR + struct.pack("<B7x2dIf", 9, 1, 2, 1, 3)
    episode = record(Kind("custom/msg/Thing", "ros2idl", idl.encode(), "cdr"), data)
    assert episode.column("t").values.tolist() == [[9, 1, 2, 3]]


def test_a_message_that_does_not_fit_its_schema(record):
    with pytest.raises(
        DataError, match=r"message 1 of t in .*8 bytes at byte 4, but it has only 8"
    ):
        record(msg("float64 x"), CDR + bytes(8), CDR + bytes(4)).column("t")
    with pytest.raises(DataError, match="16 bytes more than its schema"):
        record(msg("float64 x"), *[CDR + b"\1" * 24] * 5).column("t")


def test_ros1(record):
    store, name = get_typestore(Stores.ROS1_NOETIC), "sensor_msgs/msg/JointState"
    header = store.types["std_msgs/msg/Header"](
        1, store.types["builtin_interfaces/msg/Time"](5, 6), "odd"
    )
    messages = [
        store.types[name](header, ["a", "b"], np.array([n, 2.0]), np.empty(0), np.empty(0))
        for n in range(5)
    ]
    kind = Kind(
        "sensor_msgs/JointState", "ros1msg", store.generate_msgdef(name)[0].encode(), "ros1"
    )
    column = record(kind, *(bytes(store.serialize_ros1(m, name)) for m in messages)).column(
        "t.position", clock="header"
    )
    assert (column.values.tolist(), column.names) == ([[n, 2] for n in range(5)], ["a", "b"])
    assert column.stamps.tolist() == [5_000_000_006] * 5


def test_protobuf_reversed_descriptors_nested_root_and_defaults(record):
    stamp = descriptor_pb2.FileDescriptorProto.FromString(timestamp_pb2.DESCRIPTOR.serialized_pb)
    point = descriptor_pb2.FileDescriptorProto(name="point.proto", package="p", syntax="proto3")
    fields = [{"name": name, "number": number, "type": 1} for name, number in (("x", 2), ("y", 1))]
    point.message_type.add(name="Point", field=fields)
    arm = descriptor_pb2.FileDescriptorProto(
        name="arm.proto", package="p", syntax="proto3", dependency=["point.proto", stamp.name]
    )
    arm.message_type.add(name="Robot").nested_type.add(
        name="Arm",
        field=[
            {
                "name": "timestamp",
                "number": 1,
                "type": 11,
                "type_name": ".google.protobuf.Timestamp",
            },
            {"name": "tip", "number": 2, "type": 11, "type_name": ".p.Point"},
            {"name": "angles", "number": 3, "type": 2, "label": 3},
        ],
    )
    pool = descriptor_pool.DescriptorPool()
    for file in (stamp, point, arm):
        pool.Add(file)
    make = message_factory.GetMessageClass(pool.FindMessageTypeByName("p.Robot.Arm"))
    schema = descriptor_pb2.FileDescriptorSet(file=[arm, point, stamp]).SerializeToString()
    messages = (
        make(timestamp={"seconds": 1}, angles=[0, 1]),
        make(timestamp={"seconds": 2, "nanos": 5}, tip={"y": 3}, angles=[4, 5]),
    )
    episode = record(
        Kind("p.Robot.Arm", "protobuf", schema, "protobuf"),
        *(m.SerializeToString() for m in messages),
    )
    column = episode.column("t", clock="header")
    assert column.values.tolist() == [[0, 0, 0, 1], [0, 3, 4, 5]]
    assert column.stamps.tolist() == [10**9, 2 * 10**9 + 5]


def test_flatbuffers_by_foxgloves_own_schema(record):
    def pose(x):
        builder = flatbuffers.Builder()
        builder.StartObject(3)
        builder.PrependFloat64Slot(0, x, 0.0)
        builder.PrependFloat64Slot(2, 0.5, 0.0)
        position = builder.EndObject()
        builder.StartObject(4)
        unturned = builder.EndObject()
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(0, position, 0)
        builder.PrependUOffsetTRelativeSlot(1, unturned if x < 9 else 0, 0)
        builder.Finish(builder.EndObject())
        return bytes(builder.Output())

    schema = (files("foxglove_schemas_flatbuffer") / "Pose.bfbs").read_bytes()
    episode = record(
        Kind("foxglove.Pose", "flatbuffer", schema, "flatbuffer"), *map(pose, [0, 1, 2, 3] * 5)
    )
    assert episode.column("t").values.tolist() == [
        [x, 0, 0.5, 0, 0, 0, 1] for x in [0, 1, 2, 3] * 5
    ]
    with pytest.raises(DataError, match="orientation should be a number, but is absent"):
        record(Kind("foxglove.Pose", "flatbuffer", schema, "flatbuffer"), pose(9)).column("t")


def test_flatbuffers_structs_strings_and_vectors_of_tables(record):
    kind = bfbs(
        [
            ("Pair", [("a", 4, 0, -1, 0), ("b", 11, 0, -1, 4)], 8),
            ("Joint", [("name", 13), ("position", 12)], 0),
            ("Root", [("pair", 15, 0, 0), ("joints", 14, 15, 1)], 0),
        ],
        2,
    )

    def message(named):
        builder, tables = flatbuffers.Builder(), []
        for name, position in named.items():
            text = builder.CreateString(name)
            builder.StartObject(2)
            builder.PrependUOffsetTRelativeSlot(0, text, 0)
            builder.PrependFloat64Slot(1, position, 0)
            tables.append(builder.EndObject())
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        vector = builder.EndVector()
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(1, vector, 0)
        builder.Prep(4, 8), builder.PrependFloat32(2.5), builder.Pad(3), builder.PrependUint8(7)
        builder.PrependStructSlot(0, builder.Offset(), 0)
        builder.Finish(builder.EndObject())
        return bytes(builder.Output())

    episode = record(kind, *[message({"a": 1, "b": 2}), message({"b": 2, "a": 1})] * 4)
    assert episode.column("t.pair").values.tolist() == [[7, 2.5]] * 8
    assert episode.column("t.joints.position").values.tolist() == [[1, 2]] * 8


def test_json_is_believed_over_its_schema(record):
    properties = {
        "x": {"type": "string"},
        "y": {"type": "integer"},
        "raw": {"contentEncoding": "base64"},
    }
    kind = JSON._replace(schema=json.dumps({"properties": properties}).encode())
    payloads = [
        {"y": 1.5, "x": 2, "raw": base64.b64encode(b"\7").decode()},
        {"raw": "CA==", "x": 3, "y": 4},
    ]
    episode = record(kind, *(json.dumps(payload).encode() for payload in payloads))
    assert episode.column("t").values.tolist() == [[2, 1.5, 7], [3, 4, 8]]


def test_json_keys_are_matched_by_name(record):
    assert (
        record(JSON, b'{"a": 1, "b": 2}', b'{"b": 2, "a": 1}').column("t").values.tolist()
        == [[1, 2]] * 2
    )


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        (Kind("", "", b"", "cdr"), CDR, "needs a schema"),
        (Kind("x", "tamer", b"", "tamer"), b"", "its encoding is 'tamer'"),
        (msg("float64 x"), None, "no messages"),
        (msg("Missing x"), CDR, "does not define it"),
        (msg("?!"), CDR, "cannot be parsed"),
    ],
)
def test_a_bad_topic_is_named_only_if_asked_for(record, kind, data, message):
    episode = record(kind, data, others=[as_json("good", START, [1, 2])])
    assert episode.column("good").values.tolist() == [[1, 2]]
    with pytest.raises(DataError, match=f"t .*{message}"):
        episode.column("t")


def test_selectors(record):
    others = [
        joints("/arm", START, [1, 2, 3]),
        as_json("/arm.position", START, [9]),
        as_json("/arm/x", START, {"v": [4, 5]}),
    ]
    episode = record(JSON, others=others)
    expected = {
        "/arm.position": [9],
        "/arm/x.v[-1]": [5],
        "arm/x[0:1]": [4],
        "/arm.position[0]": [9],
    }
    assert {
        selector: episode.column(selector).values[0].tolist() for selector in expected
    } == expected
    for selector, message in {
        "/arn": "Did you mean '/arm'",
        "/arm.positoin": "Did you mean 'position'",
        "/arm": "Add a field: position, velocity, effort",
        "/arm.velocity": "holds no numbers",
        "/arm/x.v[0:3]": "has 2 values, but 3 are needed",
        "/arm/x.v[": "is not a field",
    }.items():
        with pytest.raises(roboreel.RoboreelError, match=message):
            episode.column(selector)


def test_point_clouds(record):
    cloud = np.array([(1, 2, 7), (3, 4, 8)], [("x", "<f4"), ("y", "<f4"), ("ring", "<u2")])
    fields = [
        STORE.types["sensor_msgs/msg/PointField"](*each, 1)
        for each in (("x", 0, 7), ("y", 4, 7), ("ring", 8, 4))
    ]
    entry = ros(
        "t",
        START,
        "sensor_msgs/msg/PointCloud2",
        1,
        2,
        fields,
        False,
        10,
        20,
        cloud.view(np.uint8),
        True,
    )
    (value,) = values(record(entry.kind, entry.data))
    np.testing.assert_array_equal(roboreel.mcap.points(value), cloud)
