"""MCAP recordings and ROS bags, beside rosbags and mcap-data-loader."""

import io
import itertools
import json
import shutil
import time

import numpy as np
import simplejpeg
import zstandard
from mcap.reader import make_reader
from mcap.records import Chunk
from mcap.stream_reader import StreamReader
from mcap_protobuf.decoder import DecoderFactory
from rosbags.highlevel import AnyReader
from zlib_ng import zlib_ng

import roboreel
import roboreel.mcap
from benchmarks import data
from benchmarks.harness import (
    Row,
    best_seconds,
    empty_cache,
    in_turns,
    isolated,
    on_all_cores,
    once,
    peak_megabytes,
    rate,
    seconds,
)
from benchmarks.loading import decode_all
from tests.fixtures import bags, mcap
from tests.fixtures.protobufs import protobuf_type

TOPICS = ["/joint_states", "/commands"]
CAMERAS = ["/front/image", "/side/image", "/wrist/image"]
NAMES = [f"{side}_arm_joint_{number}" for side in ("left", "right") for number in range(7)]
ROS_MAPPING = {"states": ["/joint_states.position"], "actions": ["/commands.position"]}


def ros_messages(duration, cameras):
    values = data.motion(500 * duration, 3 * 14).astype(float).reshape(-1, 3, 14)
    for tick, topic in itertools.product(range(len(values)), TOPICS):
        yield mcap.ros(
            topic,
            mcap.START + 2 * tick * mcap.MS,
            "sensor_msgs/msg/JointState",
            NAMES,
            *(values[tick] * len(topic)),
        )
    for number, topic in enumerate(cameras):
        images = [
            simplejpeg.encode_jpeg(p, 80, colorsubsampling="420")
            for p in itertools.islice(data.footage(number, 480, 640), 90)
        ]
        for step in range(30 * duration):
            time = mcap.START + step * 10**9 // 30
            jpeg = np.frombuffer(images[step % 90], np.uint8)
            yield mcap.compressed(topic, time, jpeg)


def ros_file(name, duration, cameras=()):
    return (
        once(
            name, lambda folder: mcap.write_mcap(folder / "0.mcap", ros_messages(duration, cameras))
        )
        / "0.mcap"
    )


def with_rosbags(path):
    columns = {topic: [] for topic in TOPICS}
    with AnyReader([path]) as reader:
        for connection, _, raw in reader.messages(
            [c for c in reader.connections if c.topic in TOPICS]
        ):
            columns[connection.topic].append(reader.deserialize(raw, connection.msgtype).position)
    return [np.array(column) for column in columns.values()]


def with_roboreel(path):
    (episode,) = roboreel.mcap.episodes(path)
    return [episode.column(f"{topic}.position").values for topic in TOPICS]


def as_source(path):
    (episode,) = roboreel.open(path, mcap=ROS_MAPPING).episodes
    return [episode["observation.state"], episode["action"]]


def unpacking_seconds(path):
    """Every core decompresses and checksums chunks, and does nothing else."""
    with path.open("rb") as file:
        chunks = [
            each for each in StreamReader(file, emit_chunks=True).records if isinstance(each, Chunk)
        ]

    def work(chunk):
        zlib_ng.crc32(zstandard.decompress(chunk.data, chunk.uncompressed_size))

    return best_seconds(on_all_cores, work, chunks)


def cold_seconds(read, path, small=None):
    """After a small file has brought in the imports, and with nothing cached."""
    read(small or ros_file("joints-1s", 1))
    empty_cache()
    return seconds(read, path)


def joints():
    ros_file("joints-1s", 1)
    for work, path in {
        "two 500 Hz JointState topics, 2 minutes": ros_file("joints", 120),
        "the same with three JPEG cameras": ros_file("joints-jpeg", 120, CAMERAS),
    }.items():
        np.testing.assert_array_equal(with_roboreel(path), with_rosbags(path))
        np.testing.assert_array_equal(as_source(path), np.float32(with_roboreel(path)))
        readers = (with_roboreel, as_source, with_rosbags)
        raw, aligned, peer = map(min, in_turns(*((cold_seconds, read, path) for read in readers)))
        bare = isolated(unpacking_seconds, path)
        note = f"unpacking alone: {bare:.3f} s; aligned, as a source: {aligned:.2f} s"
        yield Row(work, raw, "s", peer, "rosbags", note)


def bag_file(name, write, duration):
    def make(folder):
        write(folder / name, ros_messages(duration, ()))

    return once(f"joints-{duration}s-{name}", make) / name


def joints_from_bags():
    for work, (name, write) in {
        "two 500 Hz JointState topics, 2 minutes, from a ROS 1 .bag": ("0.bag", bags.write_bag),
        "the same from a .db3": ("sqlite", bags.write_db3),
    }.items():
        small, path = (bag_file(name, write, duration) for duration in (1, 120))
        np.testing.assert_array_equal(with_roboreel(path), with_rosbags(path))
        turns = ((cold_seconds, read, path, small) for read in (with_roboreel, with_rosbags))
        ours, peer = map(min, in_turns(*turns))
        yield Row(work, ours, "s", peer, "rosbags")


def encoded_messages(encoding, duration):
    """The fields of a JointState."""
    arrays = ("position", "velocity", "effort")
    make, kind = protobuf_type(
        {
            "Joints": [
                "Time stamp",
                "repeated string name",
                *(f"repeated double {a}" for a in arrays),
            ],
            "Time": ["int64 seconds", "int32 nanos"],
        }
    )
    values = data.motion(500 * duration, 3 * 14).astype(float).reshape(-1, 3, 14)
    for tick, topic in itertools.product(range(len(values)), TOPICS):
        time = mcap.START + 2 * tick * mcap.MS
        fields = {"stamp": {"seconds": time // 10**9, "nanos": time % 10**9}, "name": NAMES}
        fields |= zip(arrays, (values[tick] * len(topic)).tolist(), strict=True)
        if encoding == "JSON":
            yield mcap.as_json(topic, time, fields)
        else:
            yield mcap.Entry(topic, kind, time, make(**fields).SerializeToString())


def encoded_file(encoding, duration):
    def make(folder):
        mcap.write_mcap(folder / "0.mcap", encoded_messages(encoding, duration))

    return once(f"joints-{duration}s-{encoding}", make) / "0.mcap"


def with_protobuf_support(path):
    columns = {topic: [] for topic in TOPICS}
    with path.open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        for _, channel, _, decoded in reader.iter_decoded_messages(TOPICS):
            columns[channel.topic].append(decoded.position[:])
    return [np.array(column) for column in columns.values()]


def with_json_loads(path):
    columns = {topic: [] for topic in TOPICS}
    with path.open("rb") as file:
        for _, channel, message in make_reader(file).iter_messages(TOPICS):
            columns[channel.topic].append(json.loads(message.data)["position"])
    return [np.array(column) for column in columns.values()]


def other_encodings():
    for encoding, (name, official) in {
        "protobuf": ("mcap-protobuf-support", with_protobuf_support),
        "JSON": ("mcap and json.loads", with_json_loads),
    }.items():
        small, path = (encoded_file(encoding, duration) for duration in (1, 120))
        np.testing.assert_array_equal(with_roboreel(path), official(path))
        turns = ((cold_seconds, read, path, small) for read in (with_roboreel, official))
        ours, peer = map(min, in_turns(*turns))
        note = f"unpacking alone: {isolated(unpacking_seconds, path):.3f} s"
        yield Row(
            f"two 500 Hz topics of 14 joints, 2 minutes, in {encoding}", ours, "s", peer, name, note
        )


def write_attachments(folder, episodes=4, steps=500):
    camera_streams = [data.footage(number, 480, 640) for number in range(3)]
    stamps = [mcap.START + step * 33_333_333 for step in range(steps)]
    for episode in range(episodes):
        entries = [
            mcap.float_array("/arm", *pair)
            for pair in zip(stamps, data.motion(steps, 7), strict=True)
        ]
        videos = [
            (name, "video/mp4", mcap.stamped_video(itertools.islice(feed, steps), stamps))
            for name, feed in zip(CAMERAS, camera_streams, strict=True)
        ]
        mcap.write_mcap(folder / f"{episode}.mcap", entries, videos)


def their_episodes(root):
    from mcap_data_loader.datasets import mcap_dataset as peer

    config = peer.McapFlatBuffersEpisodeDatasetConfig(data_root=root, keys=["/arm", *CAMERAS])
    return peer.McapFlatBuffersEpisodeDataset(config)


def their_rate(root):
    episodes, start = their_episodes(root), time.perf_counter()
    return sum(1 for episode in episodes for _ in episode) / (time.perf_counter() - start)


def decoder_rate(root):
    videos = [
        attachment.read()
        for episode in roboreel.mcap.episodes(root)
        for attachment in episode.attachments.values()
    ]
    start = time.perf_counter()
    frames = sum(on_all_cores(decode_all, map(io.BytesIO, videos)))
    return frames / len(CAMERAS) / (time.perf_counter() - start)


def our_rates(root):
    mapping = {"actions": ["/arm"], "images": CAMERAS}
    theirs = next(iter(their := next(iter(their_episodes(root)))))
    ours = roboreel.Dataset(roboreel.open(their.config.data_root, mcap=mapping), cache=False)[0]
    np.testing.assert_array_equal(ours["action"], theirs["/arm"]["data"])
    difference = (
        ours["observation.images.side"].transpose(1, 2, 0).astype(int)
        - theirs["/side/image"]["data"][..., ::-1]
    )
    assert np.abs(difference).max() <= 3
    empty_cache()
    start = time.perf_counter()
    loader = roboreel.Loader(
        roboreel.Dataset(roboreel.open(root, mcap=mapping), image_size=(224, 224))
    )
    rate(loader)
    first = len(loader.dataset) / (time.perf_counter() - start)
    return first, max(rate(loader) for _ in range(5))


def attachments():
    root = once("attachments", write_attachments)
    theirs, ours, bare = in_turns((their_rate, root), (our_rates, root), (decoder_rate, root))
    peer, name = max(theirs), "mcap-data-loader, in order, unresized"
    first, later = np.max(ours, axis=0)
    limit = f"bare decoder, in order: {max(bare):,.0f}"
    yield Row("three H.264 attachments, first epoch", first, "samples/s", peer, name, limit)
    yield Row(
        "three H.264 attachments, later epochs", later, "samples/s", peer, name, "cache in RAM"
    )


def reading_megabytes(path):
    empty_cache()
    dataset = roboreel.Dataset(
        roboreel.open(path, mcap=ROS_MAPPING | {"images": CAMERAS}),
        image_size=(224, 224),
        cache=False,
    )
    rate(roboreel.Loader(dataset), 4)
    return peak_megabytes()


def memory():
    for duration in (450, 900):
        path = ros_file(f"joints-jpeg-{duration}", duration, CAMERAS)
        yield Row(
            f"peak memory, a {path.stat().st_size / 1e9:.1f} GB recording",
            isolated(reading_megabytes, path),
            "MB",
        )


def opening_seconds(root):
    roboreel.open(root / "0.mcap", mcap=ROS_MAPPING)
    return seconds(lambda: roboreel.open(root, mcap=ROS_MAPPING))


def opening():
    def make(folder):
        folder.mkdir()
        for episode in range(1000):
            shutil.copy(ros_file("joints-1s", 1), folder / f"{episode}.mcap")

    root = once("thousand", make)
    empty_cache()
    yield Row("opening 1,000 episodes, first time", isolated(opening_seconds, root), "s")
    yield Row("opening 1,000 episodes, second time", isolated(opening_seconds, root), "s")


SUITES = [joints, joints_from_bags, other_encodings, attachments, memory, opening]
