"""ROS 1 and SQLite bags, against rosbags, SQLite, and the same recording as MCAP."""

import contextlib
import os
import pickle
import shutil
import sqlite3
import struct

import numpy as np
import pytest
from rosbags import rosbag1

import roboreel
from roboreel import DataError, RoboreelWarning
from roboreel._formats.messages import indexing
from roboreel._formats.messages.containers import window
from roboreel._storage import spill
from roboreel._storage.lru import LRUCache
from tests.fixtures import servers
from tests.fixtures.bags import database_of, execute, write_bag, write_db3, write_killed_db3
from tests.fixtures.mcap import (
    MS,
    START,
    TELEOP,
    Entry,
    Kind,
    compressed,
    joints,
    teleop,
    write_mcap,
)
from tests.fixtures.reading import command, everything, snapshot

COUNTING = {"actions": ["/n.position"], "fps": 10}


def counting(numbers):
    return [joints("/n", START + 100 * MS * n, [n]) for n in numbers]


def counted(path, **options):
    source = roboreel.open(path, mcap=COUNTING, **options)
    return [episode["action"].ravel().tolist() for episode in source.episodes]


def payloads(episode):
    return sorted(
        (channel.topic, int(time), channel.payload(number))
        for topic in episode.topics.values()
        for channel in topic.channels
        for number, time in enumerate(channel.log_times)
    )


def write_db3_file(path, entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    database_of(folder := write_db3(path.with_name("unfinished"), entries)).rename(path)
    shutil.rmtree(folder)
    return path


def unfinish(path, lose=0):
    """As a killed recorder leaves it: no index, and a last chunk without its sizes."""
    with rosbag1.Reader(path) as reader:
        last = max(reader.chunks.values(), key=lambda chunk: chunk.datapos)
    data = bytearray(path.read_bytes()[: last.datapos + last.datasize - lose])
    struct.pack_into("<Q", data, data.index(b"index_pos=") + 10, 0)
    struct.pack_into("<I", data, data.rindex(b"size=", 0, last.datapos) + 5, 0)
    struct.pack_into("<I", data, last.datapos - 4, 0)
    path.write_bytes(data)
    return path


WRITERS = {
    "bag": lambda folder, entries: write_bag(folder / "a.bag", entries, chunk_size=5000),
    "bag-bz2": lambda folder, entries: write_bag(folder / "a.bag", entries, "bz2", 20_000),
    "bag-lz4": lambda folder, entries: write_bag(folder / "a.BAG", entries, "lz4", 5000),
    "db3": lambda folder, entries: write_db3(folder / "a", entries),
    "db3-humble": lambda folder, entries: write_db3(folder / "a", entries, definitions=False),
    "db3-zstd-file": lambda folder, entries: write_db3(folder / "a", entries, "file"),
    "db3-zstd-message": lambda folder, entries: write_db3(folder / "a", entries, "message"),
    "db3-wal": lambda folder, entries: write_killed_db3(folder / "a", entries, 100),
    "db3-all-in-wal": lambda folder, entries: write_killed_db3(folder / "a", entries),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_container_gives_the_samples_of_mcap_and_is_left_as_it_was(tmp_path, kind):
    entries = teleop(20)
    write_mcap(tmp_path / "mcap/a.mcap", entries)
    WRITERS[kind](root := tmp_path / "bags", entries)
    before = snapshot(root)
    for mapping in TELEOP, TELEOP | {"clock": "header"}:
        expected = everything(roboreel.open(tmp_path / "mcap", mcap=mapping))
        source = pickle.loads(pickle.dumps(roboreel.open(root, mcap=mapping)))
        np.testing.assert_equal(everything(source), expected)
    assert snapshot(root) == before


@pytest.mark.parametrize("kind", ["bag-lz4", "db3-zstd-file", "db3-wal"])
def test_remote_bags_and_files_of_them(tmp_path, kind):
    pytest.importorskip("gcsfs")
    WRITERS[kind](tmp_path / "set", counting(range(150)))
    (file,) = roboreel.mcap.files(tmp_path / "set")
    with servers.serving(servers.google_storage_of(tmp_path)) as server:
        options = {"token": "anon", "endpoint_url": server.url}
        for path in "set", os.path.relpath(file, tmp_path):
            assert counted(f"gs://b/{path}", storage_options=options) == [list(range(150))]


@pytest.mark.parametrize("kind", ["bag", "db3-humble"])
def test_inspect_suggests_a_mapping_that_check_passes(tmp_path, kind):
    WRITERS[kind](root := tmp_path / "bags", teleop(10))
    assert command("inspect", root).stdout.startswith("ROS 1" if kind == "bag" else "ROS 2 SQLite")
    (tmp_path / "m.yaml").write_text(command("inspect", root, "--mapping").stdout)
    assert roboreel.open(root, mcap=tmp_path / "m.yaml").num_frames == 10
    assert command("check", root, "-c", tmp_path / "m.yaml").returncode == 0


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
@pytest.mark.parametrize("vacuum", ["NONE", "FULL"])
def test_rows_of_any_size_in_scattered_pages_are_those_of_sqlite(tmp_path, page_size, vacuum):
    random = np.random.default_rng(0)
    sizes = [*range(page_size - 90, page_size), *random.integers(9, size=300) ** 5, 300_000]
    entries = [
        compressed(f"/{n % 3}", n * 7 ** (n % 19), random.bytes(s)) for n, s in enumerate(sizes)
    ]
    path = write_db3_file(tmp_path / "a.db3", entries)
    execute(
        path,
        f"PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = {vacuum}; VACUUM;"
        " DELETE FROM messages WHERE id % 5 = 0;"
        " INSERT INTO messages SELECT -id, topic_id, -timestamp, data FROM messages WHERE id % 2",
    )
    with contextlib.closing(sqlite3.connect(path)) as connection:
        query = "SELECT name, timestamp, data FROM messages JOIN topics ON topics.id = topic_id"
        assert payloads(roboreel.mcap.episodes(path)[0]) == sorted(connection.execute(query))


@pytest.mark.parametrize("write", [write_bag, write_db3_file])
def test_a_clock_that_steps_back_is_an_error(tmp_path, write):
    path = tmp_path / ("a.bag" if write is write_bag else "a.db3")
    if write is write_bag:
        write(path, counting([*range(30), *range(30)]), in_time_order=False)
    else:
        execute(
            write(path, counting(range(60))),
            "UPDATE messages SET timestamp = timestamp - 3000000000 WHERE id > 30",
        )
    with pytest.raises(DataError, match=r"goes back by 2\.900 s.*message 30"):
        counted(path)


@pytest.mark.parametrize(("compression", "kept"), [(None, 49), ("lz4", 40), ("bz2", 40)])
def test_an_unfinished_ros1_bag_gives_its_whole_messages(tmp_path, compression, kept):
    path = write_bag(tmp_path / "a.bag.active", counting(range(50)), compression, 1000)
    unfinish(path, lose=20)
    with pytest.warns(RoboreelWarning, match="a.bag.active is cut off"):
        (found,) = counted(tmp_path)
    assert found == list(range(len(found)))
    assert kept <= len(found) <= 50 - (compression is None)


@pytest.mark.parametrize("kind", ["bag", "db3"])
def test_a_copy_that_ends_anywhere_gives_the_first_messages_or_an_error(tmp_path, kind):
    entries = [compressed("/c", START + n, bytes([n]) * 90 * n) for n in range(100)]
    WRITERS[kind](tmp_path / "whole", entries)
    (episode,) = roboreel.mcap.episodes(tmp_path / "whole")
    with open(episode.files[0], "rb") as file:
        data, counts = file.read(), []
    for size in range(len(data) - 1, 0, -9973):
        (path := tmp_path / f"{size}.{kind}").write_bytes(data[:size])
        with contextlib.suppress(DataError):
            with pytest.warns(RoboreelWarning, match="cut off"):
                found = payloads(roboreel.mcap.episodes(path)[0])
            assert found == payloads(episode)[: len(found)]
            counts.append(len(found))
    assert len(set(counts)) > 20


def test_a_torn_log_ends_at_its_last_commit_and_a_changed_one_is_noticed(tmp_path):
    folder = write_killed_db3(tmp_path / "a", counting(range(50)), 20)
    source, log = roboreel.open(tmp_path, mcap=COUNTING), folder / "a.db3-wal"
    assert counted(database_of(folder)) == [list(range(50))]
    log.write_bytes(log.read_bytes()[:-50] + b"\xff" * 50)
    with pytest.raises(DataError, match="db3-wal changed"):
        source.episodes[0]["action"]
    with pytest.warns(RoboreelWarning, match="cut off"):
        assert counted(tmp_path) == [list(range(49))]
    log.write_bytes(bytes(5000))
    with pytest.raises(DataError, match="is not the log of this database"):
        counted(tmp_path)


def test_a_ros1_index_that_disagrees_with_a_message_is_an_error(tmp_path):
    data = bytearray((path := write_bag(tmp_path / "a.bag", counting(range(5)))).read_bytes())
    data[data.index(b"time=") + 5] ^= 1
    path.write_bytes(data)
    with pytest.raises(DataError, match=r"chunk at byte .*index disagrees.*rosbag reindex"):
        counted(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bag", b"#ROSRECORD V1.2\n", "format 1"),
        ("a.bag", b"nothing", "not a ROS 1 bag"),
        ("a.db3", b"nothing", "not an SQLite file"),
        ("a.db3", b"", "is empty"),
        ("a.db3", "CREATE TABLE people (name)", "not a ROS 2 bag"),
    ],
)
def test_other_files_of_these_names(tmp_path, name, content, message):
    path = tmp_path / name
    execute(path, content) if isinstance(content, str) else path.write_bytes(content)
    with pytest.raises(DataError, match=message):
        counted(tmp_path)


def test_a_file_without_a_suffix_is_known_by_its_start(tmp_path):
    for write in write_bag, write_db3_file:
        assert counted(write(tmp_path / write.__name__, counting(range(3)))) == [[0, 1, 2]]


def test_sqlite_splits_with_stale_or_no_metadata(tmp_path):
    folder = write_db3(tmp_path / "run", counting(range(10)))
    database_of(folder).rename(folder / "renamed_0.db3")
    with pytest.warns(RoboreelWarning, match="taken to be renamed"):
        assert counted(tmp_path) == [list(range(10))]
    (folder / "metadata.yaml").unlink()
    write_db3_file(
        folder / "renamed_1.db3",
        [joints("/other", START + 950 * MS, [0]), *counting(range(10, 20))],
    )
    with pytest.warns(RoboreelWarning, match="read as one episode"):
        assert counted(tmp_path) == [list(range(20))]


@pytest.mark.parametrize(
    ("names", "episodes", "message"),
    [
        (["a_2024-05-06-10-00-00_0", "a_2024-05-06-10-00-01_1"], 1, "read as one episode"),
        (["run/run_0", "run/run_1"], 1, "read as one episode"),
        (["run_0", "run_1"], 2, "put them in run/"),
    ],
)
def test_ros1_splits(tmp_path, names, episodes, message):
    for number, name in enumerate(names):
        write_bag(tmp_path / f"{name}.bag", counting(range(10 * number, 10 * number + 10)))
    with pytest.warns(RoboreelWarning, match=message):
        assert counted(tmp_path) == np.arange(20).reshape(episodes, -1).tolist()


def test_numbered_ros1_episodes_and_their_backups_come_once_each(tmp_path):
    for name, first in ("pick_0", 0), ("pick_1", 100), ("pick_1.orig", 100):
        write_bag(tmp_path / f"pick/{name}.bag", counting([first, first + 1]))
    assert counted(tmp_path) == [[0, 1], [100, 101]]
    assert counted(tmp_path, episodes=["pick/pick_1"]) == [[100, 101]]


def test_containers_mix_and_a_converted_copy_comes_once(tmp_path):
    write_mcap(tmp_path / "a.mcap", counting([0, 1]))
    write_bag(tmp_path / "a.bag", counting([0, 1]))
    write_db3(tmp_path / "b", counting([2, 3]))
    write_bag(tmp_path / "b.bag", counting([4, 5]))
    assert sorted(counted(tmp_path)) == [[0, 1], [2, 3], [4, 5]]
    write_bag(tmp_path / "c.bag", counting([2, 3]))
    with pytest.warns(RoboreelWarning, match=r"c\.bag has the log times of .*/b, so"):
        assert len(counted(tmp_path)) == 4


def test_real_ros1_bags_hold_what_rosbags_reads(shared):
    paths = sorted(shared.glob("ros1/*/*.bag"))
    assert paths
    for path in paths:
        (episode,) = roboreel.mcap.episodes(path)
        with rosbag1.Reader(path) as reader:
            assert payloads(episode) == sorted((c.topic, *rest) for c, *rest in reader.messages())


@pytest.mark.filterwarnings("ignore::roboreel.RoboreelWarning")
@pytest.mark.parametrize(
    ("name", "topic", "count"),
    [
        ("cdr-types", "/array_topic", 4),
        ("split", "AAA", 804),
        ("talker", "/topic", 10),
        ("tf-no-definitions", "/tf", 92),
        ("turtle-unknown-type", "/turtle1/cmd_vel", 475),
        ("zstd", "/rosout", 6),
    ],
)
def test_real_sqlite_bags_decode(shared, name, topic, count):
    (episode,) = roboreel.mcap.episodes(shared / "db3" / name)
    assert len(list(episode.messages(topic))) == count


@pytest.mark.parametrize("write", [write_mcap, write_bag, write_db3])
def test_an_index_that_outgrows_its_memory_gives_the_same_values(write, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "HELD_BYTES", 100)
    monkeypatch.setattr(window, "_KEPT_BYTES", 100)
    path = tmp_path / {write_mcap: "a.mcap", write_bag: "a.bag", write_db3: "a"}[write]
    others = [joints("/other", START + 70 * MS * n, [-n]) for n in range(51)]
    write(
        path, counting(range(101)) + others, **({} if write is write_db3 else {"chunk_size": 999})
    )
    for _ in ("built", "cached"):
        monkeypatch.setattr(indexing, "_indexes", LRUCache(1, lambda _: 1))
        (episode,) = roboreel.mcap.episodes(path)
        stamps, values, _ = episode.column("/n.position")
        assert stamps.tolist() == [START + 100 * MS * n for n in range(101)]
        assert values.ravel().tolist() == list(range(101))
        assert episode.column("/other.position").values.ravel().tolist() == list(range(0, -51, -1))
        assert not episode.topics["/n"].channels[0].sizes.flags.owndata


@pytest.mark.parametrize("field", [b"message_definition=", b"message_xxxxxxxxxx="])
def test_a_ros1_publisher_that_sent_no_definition(tmp_path, field):
    """As those behind rosserial do. In ROS 1 a bare Header is that of std_msgs."""
    kind = Kind("grip/msg/Force", "ros1msg", b"", "ros1")
    data = struct.pack("<IIIIf", 7, 1, 2, 0, 0.5)
    path = write_bag(tmp_path / "a.bag", [Entry("/force", kind, START, data)])
    path.write_bytes(path.read_bytes().replace(b"message_definition=", field))
    with pytest.raises(DataError, match=r"grip/Force, but the file does not define it"):
        list(roboreel.mcap.episodes(tmp_path)[0].messages())
    (folder := tmp_path / "grip" / "msg").mkdir(parents=True)
    (folder / "Force.msg").write_text("Header header\nfloat32 newtons\n")
    (message,) = roboreel.mcap.episodes(tmp_path)[0].messages()
    assert (message.value["header"]["seq"], message.value["newtons"]) == (7, 0.5)
