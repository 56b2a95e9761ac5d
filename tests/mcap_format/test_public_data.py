"""Other people's recordings, against the `mcap` package and its decoders, and rosbags."""

import io
import json

import numpy as np
import pytest
import zstandard
from mcap import records
from mcap.reader import make_reader
from mcap.stream_reader import StreamReader
from mcap_protobuf.decoder import DecoderFactory as Protobuf
from mcap_ros2.decoder import DecoderFactory as Ros2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import roboreel
from roboreel._formats.messages.columns import read_runs
from roboreel._formats.messages.overview import describe_recordings
from tests.fixtures.mcap import AIRBOT, ENV_CAMERA, TELEOP, TOP
from tests.fixtures.reading import everything
from tests.fixtures.video import shown


def test_conformance_layouts(shared):
    paths = sorted(shared.glob("mcap/conformance-2022/*/*.mcap"))
    assert len(paths) == 502
    for path in paths:
        with path.open("rb") as file:
            theirs = list(StreamReader(file).records)
        (episode,) = roboreel.mcap.episodes(path)
        ours = [
            (
                int(channel.log_times[n]),
                int(channel.publish_times[n]),
                channel.payload(n),
            )
            for topic in episode.topics.values()
            for channel in topic.channels
            for n in range(len(channel.sizes))
        ]
        assert ours == [
            (m.log_time, m.publish_time, m.data) for m in theirs if isinstance(m, records.Message)
        ], path
        attachments = {name: attachment.read() for name, attachment in episode.attachments.items()}
        assert attachments == {a.name: a.data for a in theirs if isinstance(a, records.Attachment)}
        assert episode.metadata == {
            m.name: m.metadata for m in theirs if isinstance(m, records.Metadata)
        }


def their_decoder(schema, encoding):
    if encoding == "json":
        return json.loads
    if encoding == "ros1":
        store, name = get_typestore(Stores.ROS1_NOETIC), schema.name.replace("/", "/msg/")
        store.register(get_types_from_msg(schema.data.decode(), name))
        return lambda data: store.deserialize_ros1(data, name)
    return (Ros2() if encoding == "cdr" else Protobuf()).decoder_for(encoding, schema)


def assert_same(ours, theirs):
    if isinstance(ours, dict):
        fields = theirs if isinstance(theirs, dict) else getattr(theirs, "__slots__", None) or ours
        assert set(fields) == set(ours)
        for name, value in ours.items():
            assert_same(value, theirs[name] if isinstance(theirs, dict) else getattr(theirs, name))
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, np.ndarray):
        np.testing.assert_array_equal(
            ours, np.frombuffer(theirs, ours.dtype) if isinstance(theirs, bytes) else theirs
        )
    else:
        assert ours == theirs or (ours != ours and theirs != theirs)


def recordings(shared):
    return [
        path for path in sorted(shared.glob("mcap/**/*.mcap*")) if "conformance" not in str(path)
    ]


def test_messages_and_columns(shared):
    compared = 0
    for path in recordings(shared):
        data = path.read_bytes()
        data = (
            zstandard.ZstdDecompressor().stream_reader(data).read()
            if path.suffix == ".zstd"
            else data
        )
        (episode,) = roboreel.mcap.episodes(path)
        for name, topic in episode.topics.items():
            if (
                topic.encoding == "data_tamer"
                or name.endswith(("_event", "/stamped/value"))
                or not topic.count
            ):
                continue  # The peers cannot decode these either.
            theirs = list(make_reader(io.BytesIO(data)).iter_messages([name]))
            decode = (
                their_decoder(theirs[0][0], topic.encoding) if theirs[0][0].data else lambda _: {}
            )
            for ours, (_, _, message) in zip(episode.messages(name), theirs, strict=True):
                assert (ours.log_time, ours.publish_time) == (
                    message.log_time,
                    message.publish_time,
                )
                assert_same(ours.value, decode(message.data))
                compared += 1
            if "joint_state" not in name:
                for fast, slow in zip(
                    *(
                        sorted(read_runs(topic, (), trace=t), key=lambda r: r.messages.min())
                        for t in (True, False)
                    ),
                    strict=True,
                ):
                    np.testing.assert_array_equal(
                        fast.values[np.argsort(fast.messages)], slow.values
                    )
    assert compared > 13_000


def test_service_events(shared):
    (episode,) = roboreel.mcap.episodes(
        shared / "mcap/ros2-rosbag2-tests/bag_with_topics_and_service_events"
    )
    events = [message.value for message in episode.messages("/test_service1/_service_event")]
    assert [(len(event["request"]), len(event["response"])) for event in events] == [
        (1, 0),
        (0, 1),
    ] * 2


@pytest.mark.filterwarnings("ignore::roboreel.RoboreelWarning")
def test_every_suggested_mapping_works(shared):
    for path in [*recordings(shared), shared / "made/airbot/example", shared / "made/ros2-teleop"]:
        if mapping := describe_recordings(roboreel.mcap.episodes(path), lambda *_: None)["mcap"]:
            assert len(everything(roboreel.open(path, mcap=mapping))["index"]) > 0, path


def test_airbot(shared):
    batch = everything(roboreel.open(shared / "made/airbot/example", mcap=AIRBOT))
    episode, step = np.divmod(np.arange(120), 40)
    assert shown(batch[ENV_CAMERA]) == (100 * episode + step).tolist()
    np.testing.assert_array_equal(
        batch["observation.state"],
        np.c_[(100 * episode + step)[:, None] + np.arange(6) / 8, step % 2],
    )
    np.testing.assert_array_equal(batch["action"][:, 0], 1 + (step + 1) / 4)
    assert batch["task"][::40] == [f"stack block {e}" for e in range(3)]


def test_ros2_teleop(shared):
    with pytest.warns(roboreel.RoboreelWarning, match="gap"):
        batch = everything(roboreel.open(shared / "made/ros2-teleop", mcap=TELEOP))
    assert shown(batch[TOP]) == [*range(50), *range(5), 4, *range(6, 50)]
    np.testing.assert_array_equal(
        -batch["action"], np.tile(4 * np.arange(50)[:, None] + np.arange(6) / 16, (2, 1))
    )
