"""Versions, splits and shards; the index; and files that are damaged or incomplete."""

import gzip
import json
import os
import pickle
import struct
import sys

import pytest

import roboreel
from roboreel import formats
from tests.fixtures import rlds
from tests.fixtures.lerobot import FRONT, state
from tests.fixtures.reading import assert_rows, command, everything

EPISODES = [range(3 * number, 3 * number + 3) for number in range(7)]


def write(folder, name="lab"):
    episodes = [rlds.recorded(rows) for rows in EPISODES]
    splits = {"train": [episodes[:2], episodes[2:4], episodes[4:6]], "val": [episodes[6:]]}
    return rlds.write_rlds(folder, rlds.RECORDED, splits, name)


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "lab/1.0.0")


def shard(root, number):
    return root / f"lab-train.tfrecord-{number:05}-of-00003"


def opened(root, exclude=None, **options):
    return roboreel.open(root, options={"fps": 5} | options, exclude_episodes=exclude)


def assert_episodes(source, numbers):
    assert [episode.index for episode in source.episodes] == list(numbers)
    assert_rows(everything(source), [row for number in numbers for row in EPISODES[number]])


def edit_info(root, change):
    change(info := json.loads((root / "dataset_info.json").read_text()))
    (root / "dataset_info.json").write_text(json.dumps(info))


def test_the_newest_version_is_found(root, tmp_path):
    assert_episodes(opened(tmp_path), range(6))
    rlds.write_rlds(root.with_name("1.10.0"), rlds.RECORDED, {"train": [[rlds.recorded([9])]]})
    write(root.with_name("1.9.0"))
    assert_rows(everything(opened(root.parent)), [9])
    write(tmp_path / "other/0.1.0")
    with pytest.raises(roboreel.UsageError, match="holds 2 RLDS datasets"):
        opened(tmp_path)
    with pytest.raises(roboreel.UsageError, match="Give the folder"):
        opened(shard(root, 0))


def test_splits_and_their_slices(root):
    assert_rows(everything(opened(root, split="val")), EPISODES[6])
    shard(root, 0).write_bytes(b"never read")
    for split, numbers in {
        "train[3:5]": [3, 4],
        "train[50%:]": [3, 4, 5],
        "train[-1:]": [5],
    }.items():
        assert_episodes(opened(root, split=split), numbers)
    for split, words in {"test": "one of 'train', 'val'", "train[4:2]": "is empty"}.items():
        with pytest.raises(roboreel.UsageError, match=words):
            opened(root, split=split)


def test_a_subset_of_the_shards_keeps_its_numbers(root):
    shard(root, 1).unlink()
    with pytest.warns(roboreel.RoboreelWarning, match="2 of the 3 shards.* 4 of its 6 episodes"):
        assert_episodes(opened(root), [0, 1, 4, 5])
    with pytest.raises(roboreel.DataError, match="no shard of the split"):
        opened(root, split="train[2:4]")


def test_shards_that_are_not_listed_are_found_by_name(root):
    edit_info(root, lambda info: info["splits"][0].pop("shardLengths"))
    assert_episodes(opened(root), range(6))
    shard(root, 2).unlink()
    with pytest.warns(roboreel.RoboreelWarning, match="2 of the 3 shards"):
        assert_episodes(opened(root), range(4))


def test_more_records_than_listed_are_all_read(root):
    edit_info(root, lambda info: info["splits"][0].update(shardLengths=["1", "2", "2"]))
    with pytest.warns(roboreel.RoboreelWarning, match="has 2 episodes, but .* lists 1"):
        assert_episodes(opened(root), range(6))


def test_steps_are_skipped_after_actions_are_shifted(root):
    assert_rows(everything(opened(root, split="train[:2]", skip_first=1)), [1, 2, 4, 5])
    batch = everything(opened(root, split="train[:2]", skip_last=1, action_shift=1))
    assert_rows(batch, [0, 1, 3, 4])
    assert batch["action"].tolist() == (-state([1, 2, 4, 5])).tolist()


def test_a_later_run_reads_only_the_frame_it_needs(root, monkeypatch):
    pickled, sizes, fetch = pickle.dumps(opened(root)), [], formats.File.fetch

    def counting(file, offset, size):
        sizes.extend([size] * ("tfrecord" in file.path))
        return fetch(file, offset, size)

    monkeypatch.setattr(formats.File, "fetch", counting)
    for source in opened(root), pickle.loads(pickled):
        assert_rows(roboreel.Dataset(source, cache=False).batch([7]), [7])
    frame = len(rlds.recorded([7])["steps/observation/front"][0])
    assert [size for size in sizes if size > 100] == [frame, frame]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def second(data):
    return 16 + int.from_bytes(data[:8], "little")


def oversized(data):
    length = struct.pack("<Q", 2**40)
    return data[: second(data)] + length + rlds.framed(length)[-4:]


@pytest.mark.parametrize(
    ("damage", "code", "lost"),
    [
        (lambda data: flipped(data, 500), "checksum", [2]),
        (lambda data: flipped(data, second(data)), "checksum", [3]),
        (lambda data: data[:-1], "cut-off", [3]),
        (lambda data: data[: second(data) + 5], "cut-off", [3]),
        (lambda data: data[: second(data)], "cut-off", [3]),
        (lambda data: b"", "cut-off", [2, 3]),
        (oversized, "over-limit", [3]),
        (gzip.compress, "damaged", [2, 3]),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "lfs-pointer", [2, 3]),
    ],
)
def test_damage_is_an_error_for_the_episodes_that_it_hits(root, damage, code, lost):
    opened(root)
    shard(root, 1).write_bytes(damage(shard(root, 1).read_bytes()))
    for _ in "indexed", "cached":
        with pytest.raises(
            roboreel.DataError, match=rf"episode {lost[0]} .*00001-of-00003"
        ) as said:
            opened(root)
        assert said.value.code == code
    assert_episodes(opened(root, lost), [number for number in range(6) if number not in lost])


def test_check_lists_each_damaged_episode(root, tmp_path):
    shard(root, 0).write_bytes(flipped(shard(root, 0).read_bytes(), 500))
    os.truncate(shard(root, 2), shard(root, 2).stat().st_size - 9)
    (tmp_path / "options.yaml").write_text("fps: 5")
    result = command("check", root, "-c", tmp_path / "options.yaml", "--json")
    errors = [each for each in json.loads(result.stdout)["findings"] if each["severity"] == "error"]
    assert [(each["episode"], each["code"]) for each in errors] == [(0, "checksum"), (5, "cut-off")]


def test_bytes_that_rot_after_indexing_are_noticed(root, monkeypatch):
    source, fetch = opened(root), formats.File.fetch
    monkeypatch.setattr(formats.File, "fetch", lambda *given: flipped(fetch(*given), 20))
    for key in FRONT, "action":
        with pytest.raises(roboreel.DataError, match="do not match their checksum"):
            source.episodes[1][key]


@pytest.mark.parametrize(
    ("path", "key"), [("steps/action", "action"), ("steps/observation/front", FRONT)]
)
def test_a_field_that_is_a_step_short_is_an_error(tmp_path, path, key):
    episode = rlds.recorded(range(3))
    rlds.write_rlds(tmp_path, rlds.RECORDED, {"train": [[episode | {path: episode[path][1:]}]]})
    with pytest.raises(roboreel.DataError, match=f"record 0 of .*, {key}: "):
        everything(opened(tmp_path))
    assert_rows(everything(opened(tmp_path), keys=["observation.state"]), range(3))


def test_other_containers_and_missing_descriptions_are_named(root):
    edit_info(root, lambda info: info.update(fileFormat="array_record"))
    with pytest.raises(roboreel.DataError, match="stored as array_record"):
        opened(root)
    (root / "features.json").unlink()
    with pytest.raises(roboreel.DataError, match=r"features\.json is missing"):
        opened(root)


def test_the_usual_rate_is_named_and_inspect_needs_none(tmp_path):
    write(tmp_path, "bridge_dataset")
    with pytest.raises(roboreel.UsageError, match="usually has 5"):
        roboreel.open(tmp_path)
    shown = command("inspect", tmp_path).stdout
    assert all(
        words in shown for words in ("6 episodes", "split=train", "val (1)", "skip_first: 1")
    )


def test_a_missing_extra_gives_the_install_command(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "google_crc32c", None)
    with pytest.raises(roboreel.UsageError, match=r"pip install .?roboreel\[rlds\]"):
        opened(root)
