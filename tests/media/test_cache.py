"""The frame cache's guarantees."""

import errno
import gc
import logging
import multiprocessing
import os
import shutil

import numpy as np
import pytest

import roboreel
from roboreel._storage.cache_home import is_on_network, parse_size
from tests.fixtures.lerobot import FRONT, WRIST, build, video_file
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.video import shown, write_video

FRAME_BYTES = 64 * 96 * 3 // 2 + 64
"""In the cache, which keeps the planes of unresized video."""


def run_epoch(dataset, **options):
    for batch in roboreel.Loader(dataset, 4, **options):
        assert_rows(batch, batch["index"].tolist())


def open_dataset(root, **options):
    return roboreel.Dataset(roboreel.open(root), **options)


def disk_use(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("size", [None, (33, 50)])
def test_cached_and_uncached_are_the_same_bytes(tmp_path, size):
    build(tmp_path, gop=5, b_frames=2)
    uncached = everything(tmp_path, image_size=size)[FRONT]
    for _ in range(2):
        np.testing.assert_array_equal(
            everything(tmp_path, image_size=size, cache=True)[FRONT], uncached
        )


def test_sizes_and_modes_do_not_mix(tmp_path):
    build(tmp_path)
    for mode in ("stretch", "pad", "crop"):
        options = {"image_size": (48, 48), "resize": mode}
        np.testing.assert_equal(
            everything(tmp_path, cache=True, **options), everything(tmp_path, **options)
        )


def test_each_frame_is_decoded_once_by_threads_and_never_again(tmp_path, decoded):
    build(tmp_path, [50, 50], gop=25)
    run_epoch(open_dataset(tmp_path), threads=4)
    assert decoded() == list(range(100))
    run_epoch(roboreel.Dataset(roboreel.open(tmp_path, episodes=[1])))
    assert decoded() == []


@pytest.mark.filterwarnings("ignore::roboreel.RoboreelWarning")
@pytest.mark.parametrize(("budget", "misses"), [(3_000_000, [0]), (500_000, range(40, 100))])
def test_stills_are_kept_within_the_budget(tmp_path, decoded, monkeypatch, budget, misses):
    monkeypatch.setenv("ROBOREEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", str(budget))
    root = build(tmp_path / "set", [50, 50], gop=1)
    uncached = everything(root, image_size=(48, 64))[FRONT]
    for _ in range(2):
        decoded()
        cached = everything(root, image_size=(48, 64), cache=True)[FRONT]
        np.testing.assert_array_equal(cached, uncached)
    assert len(decoded()) in misses
    assert disk_use(tmp_path / "cache") <= budget


def test_a_system_without_the_posix_hints_still_caches(tmp_path, decoded, monkeypatch):
    for name in ("posix_fadvise", "posix_fallocate"):  # As on macOS.
        monkeypatch.delattr(os, name, raising=False)
    dataset = open_dataset(build(tmp_path, [20], gop=5))
    run_epoch(dataset), run_epoch(dataset)
    assert decoded() == list(range(20))


def test_each_frame_is_decoded_once_between_ranks(tmp_path, decoded):
    dataset = open_dataset(build(tmp_path, [50, 50], gop=25))
    context = multiprocessing.get_context("fork")
    ranks = [
        context.Process(target=run_epoch, args=[dataset], kwargs={"rank": r, "world_size": 2})
        for r in (0, 1)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    assert [rank.exitcode for rank in ranks] == [0, 0]
    assert decoded() == list(range(100))


def test_cache_off_writes_nothing(tmp_path, cache_dir):
    run_epoch(open_dataset(build(tmp_path), cache=False))
    assert list(cache_dir.iterdir()) == []


def test_over_budget_the_costliest_camera_is_kept(
    tmp_path, cache_dir, decoded, monkeypatch, caplog
):
    build(tmp_path, [100], cameras=[FRONT, WRIST], gop=2)
    write_video(video_file(tmp_path, WRIST), range(1000, 1100), 10, gop=25)
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", str(150 * FRAME_BYTES))
    with caplog.at_level(logging.INFO, "roboreel"):
        dataset = open_dataset(tmp_path)
    assert [f"{cache_dir}" in m and "75%" in m for m in caplog.messages] == [True]
    run_epoch(dataset)
    decoded()
    run_epoch(dataset)
    again = decoded()
    assert 50 <= len(again) <= 60
    assert max(again) < 1000
    assert disk_use(cache_dir) <= 150 * FRAME_BYTES


def test_unused_datasets_are_evicted_whole_but_never_one_in_use(
    tmp_path, cache_dir, decoded, monkeypatch
):
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", str(100 * FRAME_BYTES))
    first, second = (build(tmp_path / name, [80], gop=10) for name in "ab")
    in_use = open_dataset(first)
    run_epoch(in_use)
    run_epoch(open_dataset(second))
    decoded()
    run_epoch(in_use)
    assert decoded() == []
    assert disk_use(cache_dir) <= 100 * FRAME_BYTES

    del in_use
    gc.collect()
    run_epoch(open_dataset(second))
    decoded()
    run_epoch(open_dataset(second))
    assert decoded() == []
    assert disk_use(cache_dir) <= 100 * FRAME_BYTES


def test_a_replaced_video_is_decoded_anew(tmp_path):
    build(tmp_path, [6])
    run_epoch(open_dataset(tmp_path))
    before = video_file(tmp_path).stat()
    write_video(video_file(tmp_path), range(50, 56), 10)
    os.utime(video_file(tmp_path), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shown(everything(tmp_path, cache=True)[FRONT]) == list(range(50, 56))


def flip_bytes(path):
    data = bytearray(path.read_bytes())
    data[7::5003] = bytes(byte ^ 1 for byte in data[7::5003])
    path.write_bytes(data)


def shift_slots(path):
    path.write_bytes(path.read_bytes()[FRAME_BYTES + 8 :])


@pytest.mark.parametrize(
    "damage",
    [flip_bytes, shift_slots, os.unlink, lambda path: os.truncate(path, path.stat().st_size // 2)],
)
def test_damage_costs_only_time(tmp_path, cache_dir, decoded, damage):
    expected = everything(build(tmp_path))
    dataset = open_dataset(tmp_path)
    run_epoch(dataset)
    for path in cache_dir.rglob("*"):
        if path.is_file():
            damage(path)
    np.testing.assert_equal(dataset.batch(range(12)), expected)
    decoded()
    np.testing.assert_equal(everything(tmp_path, cache=True), expected)
    assert decoded() == []


def test_a_deleted_cache_fills_again(tmp_path, cache_dir, decoded):
    dataset = open_dataset(build(tmp_path))
    run_epoch(dataset)
    shutil.rmtree(cache_dir)
    run_epoch(dataset)
    decoded()
    run_epoch(dataset)
    assert decoded() == []


@pytest.mark.parametrize("call", ["pwritev", "posix_fallocate", "mkdir"])
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk(tmp_path, monkeypatch, caplog, call, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    build(tmp_path)
    monkeypatch.setattr(os, call, fail, raising=False)
    if call == "mkdir":  # Python 3.10's pathlib keeps its own reference to it.
        monkeypatch.setattr(type(tmp_path), call, fail)
    dataset = open_dataset(tmp_path)
    run_epoch(dataset, threads=0)
    run_epoch(dataset)
    assert sum("cannot be written" in message for message in caplog.messages) == 1


def test_a_kill_in_mid_write(tmp_path):
    def die_halfway():
        def torn(descriptor, buffers, offset):
            os.pwrite(descriptor, b"".join(buffers)[: FRAME_BYTES // 2], offset)
            os.kill(os.getpid(), 9)

        os.pwritev = torn
        open_dataset(tmp_path)[3]

    expected = everything(build(tmp_path))
    victim = multiprocessing.get_context("fork").Process(target=die_halfway)
    victim.start()
    victim.join()
    assert victim.exitcode == -9
    np.testing.assert_equal(everything(tmp_path, cache=True), expected)


def test_sizes_as_people_write_them():
    assert list(map(parse_size, ["0", "50GB", "1.5 g", "2MiB", "1e6"])) == [
        0,
        50e9,
        1.5e9,
        2**21,
        1e6,
    ]
    with pytest.raises(roboreel.UsageError, match="ROBOREEL_CACHE_SIZE"):
        parse_size("lots")


def test_network_file_systems_are_recognised(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text(f"/dev/sda / ext4 rw 0 0\nserver:/home {tmp_path}/home nfs4 rw 0 0\n")
    assert is_on_network(tmp_path / "home/.cache", mounts)
    assert not is_on_network(tmp_path / "homework", mounts)
