import struct

import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType

import roboreel
from roboreel import DataError, RoboreelWarning
from roboreel._formats.messages import indexing
from roboreel._formats.messages.containers import blocks
from tests.fixtures.mcap import MS, START, TELEOP, as_json, joints, teleop, write_mcap
from tests.fixtures.reading import everything, snapshot

COUNT = 300


def counting(first=0, count=COUNT):
    return [joints("/j", START + n * MS, [n, -n]) for n in range(first, first + count)]


def numbers(path):
    (episode,) = roboreel.mcap.episodes(path)
    return episode.column("/j.position").values[:, 0].tolist()


def chunks_of(path):
    with path.open("rb") as file:
        return make_reader(file).get_summary().chunk_indexes


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": compression} for compression in CompressionType),
        {
            "index_types": IndexType.NONE,
            "repeat_channels": False,
            "repeat_schemas": False,
            "use_statistics": False,
        },
        {"index_types": IndexType.CHUNK},
        {"use_chunking": False},
        {"enable_crcs": False},
    ],
)
def test_layouts(tmp_path, options):
    assert numbers(write_mcap(tmp_path / "a.mcap", counting(), chunk_size=4000, **options)) == list(
        range(COUNT)
    )


@pytest.mark.parametrize("compression", CompressionType)
def test_cut_off_in_the_third_chunk(tmp_path, compression):
    path = write_mcap(tmp_path / "a.mcap", counting(), chunk_size=4000, compression=compression)
    third = chunks_of(path)[2]
    path.write_bytes(path.read_bytes()[: third.chunk_start_offset + third.chunk_length // 2])
    with pytest.warns(RoboreelWarning, match="cut off"):
        found = numbers(path)
    before = (third.message_start_time - START) // MS
    assert found == list(range(len(found)))
    assert len(found) > before if compression == CompressionType.NONE else len(found) == before


@pytest.mark.filterwarnings("ignore::roboreel.RoboreelWarning")
@pytest.mark.parametrize(
    "options", [{"use_chunking": False}, {"compression": CompressionType.NONE}]
)
def test_cut_off_anywhere_keeps_every_whole_message(tmp_path, options):
    entries = counting(count=6)
    data = write_mcap(tmp_path / "a.mcap", entries, chunk_size=300, **options).read_bytes()
    ends = [data.index(entry.data) + len(entry.data) for entry in entries]
    for size in range(ends[0], len(data), 13):
        (tmp_path / "a.mcap").write_bytes(data[:size])
        assert numbers(tmp_path) == list(range(sum(end <= size for end in ends)))


def test_private_records_are_skipped(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", counting(), use_chunking=False)
    data = path.read_bytes()
    at = data.index(counting()[5].data) - 31
    path.write_bytes(data[:at] + struct.pack("<BQ", 0x80, 3) + b"abc" + data[at:])
    assert numbers(path) == list(range(COUNT))


def test_a_wrong_message_index_is_not_believed(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", counting())
    data = bytearray(path.read_bytes())
    (at,) = chunks_of(path)[0].message_index_offsets.values()
    data[at + 39 : at + 47] = data[at + 55 : at + 63]
    path.write_bytes(data)
    assert numbers(path) == list(range(COUNT))


def test_a_damaged_chunk_fails_its_checksum(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", counting(), compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes().replace(struct.pack("<d", 17), struct.pack("<d", 71)))
    with pytest.raises(DataError, match=r"a.mcap: the chunk at byte .* checksum"):
        numbers(path)


def test_overlapping_chunks_come_in_time_order(tmp_path):
    entries = [as_json("n", time, time) for time in (1, 4, 2, 3)]
    path = write_mcap(tmp_path / "a.mcap", entries, in_time_order=False, chunk_size=50)
    (episode,) = roboreel.mcap.episodes(path)
    assert [(m.log_time, m.value) for m in episode.messages()] == [(n, n) for n in (1, 2, 3, 4)]
    assert episode.column("n").values.ravel().tolist() == [1, 2, 3, 4]


def write_bag(folder, splits, listed=None):
    names = [f"{folder.name}_{number}.mcap" for number in range(len(splits))]
    for name, entries in zip(names, splits, strict=True):
        write_mcap(folder / name, entries)
    (folder / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information:\n  relative_file_paths: {listed or names}\n"
    )
    return folder


def test_a_split_bag_is_one_episode(tmp_path):
    bag = write_bag(tmp_path / "bag", [counting(25 * n, 25) for n in range(12)])
    assert numbers(bag) == numbers(tmp_path) == list(range(COUNT))
    (bag / "metadata.yaml").unlink()
    with pytest.warns(roboreel.RoboreelWarning, match="read as one episode"):
        assert numbers(tmp_path) == list(range(COUNT))


def test_a_file_that_a_bag_does_not_list_is_no_split(tmp_path):
    write_mcap(write_bag(tmp_path / "bag", [counting()]) / "bag_0_recovered.mcap", counting())
    with pytest.warns(roboreel.RoboreelWarning, match="does not list bag_0_recovered.mcap"):
        assert numbers(tmp_path) == list(range(COUNT))


@pytest.mark.parametrize(
    ("listed", "message"), [("bag_1.mcap", "missing"), ("../bag_0.mcap", "outside")]
)
def test_a_bag_that_lists_what_it_lacks(tmp_path, listed, message):
    with pytest.raises(DataError, match=message):
        numbers(write_bag(tmp_path / "bag", [counting()], ["bag_0.mcap", listed]))


def test_both_of_rosbag2s_compression_modes(tmp_path):
    expected = everything(roboreel.open(write_mcap(tmp_path / "plain.mcap", teleop()), mcap=TELEOP))
    packed = [entry._replace(data=zstandard.compress(entry.data)) for entry in teleop()]
    np.testing.assert_equal(
        everything(roboreel.open(write_bag(tmp_path / "bag", [packed]), mcap=TELEOP)), expected
    )
    whole = tmp_path / "whole.mcap.zstd"
    whole.write_bytes(zstandard.compress((tmp_path / "plain.mcap").read_bytes()))
    np.testing.assert_equal(everything(roboreel.open(whole, mcap=TELEOP), cache=True), expected)


def test_natural_order_and_stray_files(tmp_path):
    for name in ("10", "2", "day/1"):
        write_mcap(tmp_path / f"{name}.mcap", counting(count=2))
    (tmp_path / "._2.mcap").write_bytes(b"\0\5\x16\7")
    assert [episode.name for episode in roboreel.mcap.episodes(tmp_path)] == ["2", "10", "day/1"]
    assert roboreel.mcap.files(tmp_path)[0] == str(tmp_path / "2.mcap")


def test_a_file_is_indexed_once_outside_the_dataset(tmp_path, cache_dir, monkeypatch):
    path = write_mcap(tmp_path / "a.mcap", teleop())
    before = snapshot(tmp_path)
    expected = everything(roboreel.open(path, mcap=TELEOP), keys=["action"])
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "_indexes", indexing.MemoryCache(0, lambda _: 1))
        patch.setattr(blocks, "_decompress", None)
        np.testing.assert_equal(
            everything(roboreel.open(path, mcap=TELEOP), keys=["action"]), expected
        )
        assert roboreel.mcap.episodes(path)[0].topics["/commands"].count == 201
    assert snapshot(tmp_path) == before
    for record in snapshot(cache_dir):
        record.write_bytes(record.read_bytes()[:-1] + b"?")
    np.testing.assert_equal(everything(roboreel.open(path, mcap=TELEOP), keys=["action"]), expected)
    write_mcap(path, teleop(30))
    assert roboreel.open(path, mcap=TELEOP).num_frames == 30
