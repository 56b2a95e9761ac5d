"""No episode vanishes, doubles, splits or changes without a word."""

import json
import os
import pickle
import resource
import struct

import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType

import roboreel
from roboreel import DataError, RoboreelWarning, UsageError
from roboreel._formats.messages.containers import unpacked
from roboreel._integrations.lerobot.arguments import parse_arguments
from roboreel._integrations.lerobot.recipe import Recipe
from roboreel._tools.check.targets import check_path
from tests.fixtures.mcap import MS, START, TELEOP, as_json, teleop, write_mcap
from tests.fixtures.reading import command

COUNTING = {"actions": ["/n"]}
TIME = "2026_06_01-10_00_0"


def counting(path, first=0, count=10, **options):
    entries = [as_json("/n", START + 100 * n * MS, n) for n in range(first, first + count)]
    return write_mcap(path, entries, **options)


def splits(folder, names, **options):
    for number, name in enumerate(names):
        counting(folder / f"{name}.mcap", 10 * number, **options)
    return folder


def describe_bag(folder, names, count=0):
    folder.mkdir(exist_ok=True)
    (folder / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information: {{relative_file_paths: {names}, message_count: {count}}}"
    )


def actions(path, **options):
    source = pickle.loads(pickle.dumps(roboreel.open(path, mcap=COUNTING, **options)))
    return [episode["action"].tolist() for episode in source.episodes]


def chunks_of(path):
    with path.open("rb") as file:
        return make_reader(file).get_summary().chunk_indexes


def test_extensions_in_upper_case(tmp_path):
    plain = counting(tmp_path / "a.MCAP").read_bytes()
    (tmp_path / "b.Mcap.ZSTD").write_bytes(zstandard.compress(plain))
    assert actions(tmp_path, episodes=["a", "b"]) == [list(range(10))] * 2


@pytest.mark.parametrize(
    ("accident", "message"),
    [
        (lambda path: describe_bag(path, ["x_0.mcap"]), "files are missing"),
        (lambda path: path.with_suffix(".bag.gz").touch(), "unfinished or packed"),
        (lambda path: path.with_suffix(".mcap.part").touch(), "unfinished"),
        (lambda path: path.symlink_to("unmounted"), "leads nowhere"),
        (lambda path: path.symlink_to("day"), "link to the episode day/z"),
        (lambda path: path.with_suffix(".mcap").symlink_to("day/z.mcap"), "link to the episode"),
    ],
)
def test_what_is_skipped_is_named_by_open_and_check(tmp_path, accident, message):
    counting(tmp_path / "day/z.mcap")
    accident(tmp_path / "a")
    with pytest.warns(RoboreelWarning, match=f"/a.*{message}"):
        assert actions(tmp_path) == [list(range(10))]
    report = check_path(str(tmp_path), COUNTING, None, None, lambda *_: None)
    assert any(message in finding.message for finding in report.findings)


def test_links_to_elsewhere_are_episodes_and_doubles_warn(tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "a.mcap").symlink_to(counting(tmp_path / "store.mcap"))
    assert len(actions(root)) == 1
    (root / "b.mcap").symlink_to(tmp_path / "store.mcap")
    with pytest.warns(RoboreelWarning, match="comes twice"):
        assert len(actions(root)) == 2


def test_a_missing_file_keeps_its_number_and_can_be_left_out(tmp_path):
    counting(tmp_path / "b.mcap")
    (tmp_path / "a.mcap").symlink_to("unmounted.mcap")
    with pytest.raises(DataError, match=r"episode 0 .*a.mcap is missing"):
        actions(tmp_path)
    assert actions(tmp_path, exclude_episodes=["a"]) == actions(tmp_path, episodes=[1])


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ([f"{n}_pick_{TIME}{2 - n}" for n in range(3)], {}),
        ([f"rosbag2_{TIME}0_{n}" for n in range(3)], {}),
        ([f"old_{n}" for n in range(3)], {"metadata": {"rosbag2": {}}}),
    ],
)
def test_splits_without_metadata_are_one_episode(tmp_path, names, options):
    folder = splits(tmp_path / "renamed", names, **options)
    for root in (tmp_path, folder):
        with pytest.warns(RoboreelWarning, match="read as one episode"):
            assert actions(root, episodes=["renamed"]) == [list(range(30))]


def test_numbered_files_stay_episodes_and_warn_if_they_run_on(tmp_path):
    splits(tmp_path / "day", ["run_0", "run_1"])
    with pytest.warns(RoboreelWarning, match="each is read as an episode"):
        assert len(actions(tmp_path)) == 2
    counting(tmp_path / "day/run_1.mcap", 50)
    assert len(actions(tmp_path)) == 2


def test_the_splits_of_two_bags_in_one_folder(tmp_path):
    splits(tmp_path, [f"{n % 2}_pick_{TIME}{n}" for n in range(4)])
    with pytest.warns(RoboreelWarning, match="read as one episode"):
        assert actions(tmp_path) == [list(range(20)), list(range(20, 40))]


@pytest.mark.filterwarnings("ignore:.*read as one episode")
def test_a_missing_split(tmp_path):
    splits(tmp_path / "pick", [f"{n}_pick_{TIME}{n}" for n in (0, 2)])
    with pytest.raises(DataError, match="split 1 is missing"):
        actions(tmp_path)


@pytest.mark.filterwarnings("ignore:.*read as one episode")
@pytest.mark.parametrize("content", [b"", b"\x89MCAP0\r\n"])
def test_an_empty_last_split(tmp_path, content):
    (splits(tmp_path / "bag", ["bag_0"]) / "bag_1.mcap").write_bytes(content)
    with pytest.warns(RoboreelWarning, match=r"bag_1.mcap is empty"):
        assert actions(tmp_path) == [list(range(10))]


@pytest.mark.parametrize(
    ("listed", "count", "message"),
    [("old", 20, "taken to be renamed"), ("bag", 25, "counts 25 messages, but the bag holds 20")],
)
def test_a_bag_that_differs_from_its_metadata(tmp_path, listed, count, message):
    folder = splits(tmp_path / "bag", ["bag_0", "bag_1"])
    describe_bag(folder, [f"{listed}_{n}.mcap" for n in range(2)], count)
    with pytest.warns(RoboreelWarning, match=message):
        assert actions(tmp_path) == [list(range(20))]


@pytest.mark.parametrize("compression", CompressionType)
def test_a_chunk_that_a_killed_rust_writer_left_open(tmp_path, compression):
    path = counting(tmp_path / "a.mcap", count=100, chunk_size=1000, compression=compression)
    last, data = chunks_of(path)[-1], path.read_bytes()
    at, name, ones = last.chunk_start_offset, last.compression.encode(), 2**64 - 1
    head = struct.pack(
        f"<B4QII{len(name)}sQ", 6, ones, 0, 0, ones, 2**32 - 1, len(name), name, ones
    )
    path.write_bytes(data[:at] + head + data[at + len(head) : at + last.chunk_length])
    with pytest.warns(RoboreelWarning, match="cut off"):
        assert actions(path) == [list(range(100))]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, at, end: data[: at + 9] + bytes(end - at - 9) + data[end:],
        lambda data, at, end: data[:at] + data[end:],
        lambda data, at, end: data[:at] + b"\x86" + data[at + 1 :],
        lambda data, at, end: data[:at] + b"\x02" + data[at + 1 :],
        lambda data, at, end: data + data,
    ],
    ids=["zeroed", "dropped", "private", "footer", "concatenated"],
)
def test_a_file_that_loses_a_chunk_is_damaged(tmp_path, damage):
    path = counting(tmp_path / "a.mcap", count=100, chunk_size=1000)
    at = (last := chunks_of(path)[-1]).chunk_start_offset
    path.write_bytes(damage(path.read_bytes(), at, at + last.chunk_length))
    with pytest.raises(DataError, match=r"a.mcap") as caught:
        actions(path)
    assert caught.value.code == "damaged"


def test_more_messages_than_the_summary_counts(tmp_path):
    path = counting(tmp_path / "a.mcap")
    (chunk,), data = chunks_of(path), path.read_bytes()
    at = chunk.chunk_start_offset
    path.write_bytes(data[: at + chunk.chunk_length] + data[at:])
    with pytest.warns(RoboreelWarning, match="holds 20 messages, but its summary counts 10"):
        assert roboreel.mcap.episodes(path)[0].topics["/n"].count == 20


def test_episodes_by_name(tmp_path):
    for first, name in enumerate(["mon/1", "mon/10", "mon/wipe table", "tue/1"]):
        counting(tmp_path / f"{name}.mcap", first)
    roots = [tmp_path / "mon", tmp_path / "tue"]

    def firsts(**options):
        return [values[0] for values in actions(roots, **options)]

    assert firsts(episodes=["wipe table", "10", 0]) == [0, 1, 2]
    assert firsts(exclude_episodes=["10.mcap", "tue/1", str(tmp_path / "mon/1.mcap")]) == [2]
    with pytest.raises(UsageError, match=r"names both .*mon/1.mcap and .*tue/1.mcap"):
        firsts(episodes=["1"])
    with pytest.raises(UsageError, match="Did you mean 'wipe table'"):
        firsts(exclude_episodes=["wipe tabel"])


def test_commands_take_names(tmp_path):
    for count, name in enumerate(["10", "2026-06-01", "wipe table"], 3):
        counting(tmp_path / f"bags/{name}.mcap", count=count)
    (tmp_path / "m.yaml").write_text("mcap: {actions: [/n]}")
    shown = command("inspect", "bags", "--episodes", "10.mcap, wipe table", "--json", cwd=tmp_path)
    assert json.loads(shown.stdout)["topics"]["/n"]["count"] == 3 + 5
    choice = ["--drop", "2026-06-01", "--split", "a=0-1", "--split", "b=wipe table"]
    command("convert", "bags", "out", "-c", "m.yaml", *choice, cwd=tmp_path)
    assert [roboreel.open(tmp_path / "out" / name).num_frames for name in "ab"] == [3, 5]


def test_train_takes_names(tmp_path):
    for count, name in enumerate("abc", 3):
        counting(tmp_path / f"{name}.mcap", count=count)
    arguments = parse_arguments(["--dataset.episodes=[0, b, c]", "--dataset.exclude_episodes=[c]"])
    named = arguments.take_named_episodes()
    assert not arguments.argv()
    recipe = Recipe.parse({"paths": [str(tmp_path)], "mcap": COUNTING}, "recipe")
    source = recipe.open(named["episodes"], exclude=named["exclude_episodes"])
    assert source.lengths.tolist() == [3, 4]


def test_a_file_that_is_replaced_under_an_open_dataset(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", teleop(10), compression=CompressionType.NONE)
    source = roboreel.open(path, mcap=TELEOP)
    dataset = roboreel.Dataset(source, cache=False)
    path.chmod(0o600)
    assert dataset[0]["action"][0] == 0
    write_mcap(tmp_path / "new", teleop(10, first=50), compression=CompressionType.NONE).replace(
        path
    )
    with pytest.raises(DataError, match=r"a.mcap changed"):
        dataset[5]
    with pytest.raises(DataError, match=r"a.mcap changed"):
        source.episodes[0]["action"]


def test_packed_files_hold_an_eighth_of_the_descriptors_at_most(tmp_path, monkeypatch):
    packed = zstandard.compress(counting(tmp_path / "plain").read_bytes())
    for number in range(30):
        (tmp_path / f"{number}.mcap.zstd").write_bytes(packed)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (40, 40))
    monkeypatch.setattr(
        unpacked, "_copies", unpacked.LRUCache(unpacked._KEPT_BYTES, unpacked._weight)
    )
    before = len(os.listdir("/dev/fd"))
    assert len(actions(tmp_path)) == 30
    assert len(os.listdir("/dev/fd")) <= before + 5
