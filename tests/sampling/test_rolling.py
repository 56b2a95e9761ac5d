"""The rolling shuffle's frames: always right, and decoded once while the window fits."""

import errno
import gc
import multiprocessing
import os
import re
import shutil
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import roboreel
from roboreel import Loader, Mixture, RoboreelWarning, Sampler
from roboreel._media.video_clip import VideoClip
from roboreel._sampling import prefetch, window
from roboreel._sampling.batches import Request
from roboreel._sampling.prefetch import Prefetcher
from roboreel._source.camera import Camera
from tests.fixtures.lerobot import FRONT, build
from tests.fixtures.video import shown

FRAME_BYTES = 64 * 96 * 3
COUNT = 1200
OPTIONS = {"shuffle": "rolling", "shuffle_window": 160, "threads": 2}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return build(tmp_path_factory.mktemp("data"), [100] * 12, "v2.1", gop=20)


@pytest.fixture
def decoded(monkeypatch):
    frames, decode = [], VideoClip.decode

    def counting(clip, wanted, workspace):
        for frame, image in decode(clip, wanted, workspace):
            frames.append(frame)
            yield frame, image

    monkeypatch.setattr(VideoClip, "decode", counting)
    return frames


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    """It has room for a third of the frames, and no ring is small enough for memory."""
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", str(COUNT // 3 * FRAME_BYTES))
    monkeypatch.setattr(window, "_SMALL", 0)


def open_dataset(root, **options):
    return roboreel.Dataset(roboreel.open(root), **options)


def checked(batches):
    rows = []
    for batch in batches:
        assert shown(batch[FRONT]) == batch["index"].tolist()
        rows += batch["index"].tolist()
    return sorted(rows)


def disk_use(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.glob("*/frames/*/*"))


@pytest.mark.parametrize(("cache", "threads", "echo"), [(True, 0, 1), (True, 3, 3), (False, 2, 1)])
def test_each_frame_is_decoded_once(root, decoded, cache_dir, cache, threads, echo):
    options = OPTIONS | {"threads": threads, "echo": echo}
    loader = Loader(open_dataset(root, cache=cache), 4, **options)
    assert checked(loader) == sorted([*range(COUNT)] * echo)
    assert len(decoded) == COUNT
    assert disk_use(cache_dir) <= COUNT // 3 * FRAME_BYTES * cache


def test_a_group_that_the_cache_refuses_late_still_finds_room(root, decoded, monkeypatch):
    keep_ahead = Camera.keep_ahead

    def late(*given, **options):
        is_kept = keep_ahead(*given, **options)
        time.sleep(0 if is_kept else 0.5)
        return is_kept

    monkeypatch.setattr(Camera, "keep_ahead", late)
    checked(Loader(open_dataset(root), 4, **OPTIONS | {"threads": 3, "echo": 3}))
    assert len(decoded) == COUNT


def test_an_echo_has_fresh_augmentation(root):
    jitter = roboreel.transforms.ColorJitter(brightness=0.9)
    source = roboreel.open(root, episodes=[0])
    loader = Loader(roboreel.Dataset(source, image_transforms=[jitter]), 4, echo=2, **OPTIONS)
    assert len({image.tobytes() for batch in loader for image in batch[FRONT]}) > 190


def test_steps_go_on_from_the_ring(root, decoded):
    loader = Loader(open_dataset(root, cache=False), 4, **OPTIONS | {"threads": 0})
    assert checked(b for _ in range(6) for b in loader.steps(50)) == list(range(COUNT))
    assert len(decoded) == COUNT


def test_steps_start_on_the_next_epoch_before_this_one_ends(root, monkeypatch):
    turns, start = [], Prefetcher._start
    monkeypatch.setattr(
        Prefetcher, "_start", lambda *given: turns.append(given[1].first_turn) or start(*given)
    )
    monkeypatch.setattr(prefetch, "_JOBS_A_THREAD", 1000)
    checked(Loader(open_dataset(root, cache=False), 4, **OPTIONS).steps(COUNT // 4 - 10))
    assert sum(turn >= COUNT for turn in turns) >= 3


def test_a_history_costs_a_group_at_most_for_each_block(root, decoded):
    dataset = open_dataset(root, windows={FRONT: [-2, 0]}, cache=False)
    for batch in Loader(dataset, 4, "rolling", shuffle_window=640):
        earlier = batch["index"] - np.minimum(2, batch["frame_index"])
        assert shown(batch[FRONT]) == np.stack([earlier, batch["index"]], axis=1).tolist()
    assert len(decoded) <= COUNT + 12 * 2


@pytest.mark.parametrize(
    "shares", [{"weights": [0.3, 1.5]}, {"probabilities": [0.15, 0.85]}], ids=str
)
def test_a_mixture_keeps_its_samples_and_decodes_each_block_once(root, monkeypatch, shares):
    sources = [roboreel.open(root, episodes=range(first, first + 6)) for first in (0, 6)]
    mixture = Mixture([roboreel.Dataset(each, cache=False) for each in sources], **shares)
    calls, decode = [], VideoClip.decode
    monkeypatch.setattr(VideoClip, "decode", lambda *given: calls.append(1) or decode(*given))
    loader = Loader(mixture, 4, **OPTIONS)
    for epoch in range(2):
        calls.clear()
        rows = checked(loader)
        assert len(calls) <= 3 * 18
        assert rows == sorted(
            mixture.numbers(Request.of(np.arange(len(mixture)), epoch))["index"].values
        )


def test_sample_weights(root, decoded):
    dataset = open_dataset(root, cache=False, sample_weights=np.arange(COUNT) % 3)
    assert checked(Loader(dataset, 4, **OPTIONS)) == [i for i in range(COUNT) for _ in range(i % 3)]
    assert len(decoded) == COUNT * 2 // 3


def test_the_warning_gives_a_call_that_decodes_once(root, decoded, monkeypatch):
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", str(COUNT // 5 * FRAME_BYTES))
    dataset = open_dataset(root, image_size=(64, 94))
    with pytest.warns(RoboreelWarning, match="exact shuffle") as caught:
        Loader(dataset, 4)
    (warning,) = caught
    size = re.search(
        r'Loader\(dataset, 4, shuffle="rolling", shuffle_window=(\d+)\)', str(warning.message)
    )
    checked(Loader(dataset, 4, "rolling", shuffle_window=int(size[1])))
    assert len(decoded) == COUNT


def test_a_window_that_does_not_fit_costs_only_time(root, decoded, cache_dir):
    with pytest.warns(RoboreelWarning, match=r"A window of 16,384 .* shuffle_window=\d{3}\)"):
        loader = Loader(open_dataset(root), 4, "rolling", threads=2)
    assert checked(loader) == list(range(COUNT))
    assert disk_use(cache_dir) <= COUNT // 3 * FRAME_BYTES


def test_the_advised_loader_gets_the_room_of_the_one_that_it_replaces(root, decoded):
    dataset = open_dataset(root)
    with pytest.warns(RoboreelWarning, match="A window of") as caught:
        loader = Loader(dataset, 4, "rolling", threads=2)
    size = int(re.search(r"shuffle_window=(\d+)", str(caught[0].message))[1])
    loader = Loader(dataset, 4, "rolling", shuffle_window=size, threads=2)
    assert checked(loader) == list(range(COUNT))
    assert len(decoded) == COUNT
    with pytest.warns(RoboreelWarning, match="Another loader's window"):
        checked(Loader(dataset, 4, **OPTIONS).steps(1))


def test_a_loader_in_another_cache_is_no_rival(root, tmp_path, monkeypatch):
    other = Loader(open_dataset(root), 4, **OPTIONS)
    monkeypatch.setenv("ROBOREEL_CACHE_DIR", str(tmp_path))
    with pytest.warns(RoboreelWarning, match="an epoch. On this machine"):
        Loader(open_dataset(root), 4, "rolling", threads=2)
    assert len(checked(other.steps(1))) == 4


@pytest.mark.parametrize("shuffle", ["rolling", "blocks"])
def test_an_epoch_ends_while_its_last_blocks_wait_to_be_decoded(root, monkeypatch, shuffle):
    decode = VideoClip.decode
    monkeypatch.setattr(VideoClip, "decode", lambda *given: time.sleep(0.1) or decode(*given))
    dataset = roboreel.Dataset(roboreel.open(root, episodes=[0, 1]), cache=False)
    assert checked(Loader(dataset, 200, shuffle, threads=1)) == list(range(200))


def test_a_ring_takes_the_place_of_lasting_frames_and_leaves_with_its_loader(
    root, decoded, cache_dir
):
    dataset = open_dataset(root)
    checked(Loader(dataset, 50, shuffle=False))
    decoded.clear()
    loader = Loader(dataset, 4, **OPTIONS)
    checked(loader)
    assert len(decoded) <= COUNT
    assert 240 * FRAME_BYTES < disk_use(cache_dir) <= COUNT // 3 * FRAME_BYTES
    del loader
    gc.collect()
    assert disk_use(cache_dir) < 160 * FRAME_BYTES


def test_ranks_share_the_cache(root, decoded, cache_dir):
    options = OPTIONS | {"shuffle_window": 64, "world_size": 2}
    loaders = [Loader(open_dataset(root), 4, rank=rank, **options) for rank in (0, 1)]
    assert checked(b for pair in zip(*loaders, strict=True) for b in pair) == list(range(COUNT))
    assert len(decoded) == COUNT
    assert disk_use(cache_dir) <= COUNT // 3 * FRAME_BYTES


def test_a_killed_loader_leaves_its_room_to_the_next(root, decoded):
    def die():
        next(iter(loader := Loader(open_dataset(root), 4, **OPTIONS)))
        os.kill(os.getpid(), 9 * bool(loader))

    (victim := multiprocessing.get_context("fork").Process(target=die)).start()
    victim.join()
    assert victim.exitcode == -9
    checked(Loader(open_dataset(root), 4, **OPTIONS))
    assert len(decoded) <= COUNT


def overwrite(cache_dir, _):
    for path in cache_dir.glob("*/frames/*/*"):
        with path.open("r+b") as file:
            file.write(np.random.default_rng(0).bytes(path.stat().st_size))


def fill_the_disk(_, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "pwritev", fail)


@pytest.mark.parametrize(
    "harm", [overwrite, fill_the_disk, lambda home, _: shutil.rmtree(home, True)]
)
def test_harm_in_mid_epoch_costs_only_time(root, cache_dir, monkeypatch, harm):
    loader = Loader(open_dataset(root), 4, **OPTIONS)
    rows = checked(loader.steps(200))
    batches = loader.steps(100)
    rows += checked([next(batches)])
    harm(cache_dir, monkeypatch)
    assert sorted(rows + checked(batches)) == list(range(COUNT))


def adopt(dataset):
    global _dataset
    _dataset, VideoClip.decode = dataset, None


def shown_by_worker(indices):
    return shown(_dataset.batch(indices)[FRONT])


@pytest.mark.parametrize(("method", "cache"), [("fork", True), ("spawn", True), ("spawn", False)])
def test_a_samplers_workers_decode_nothing(root, monkeypatch, method, cache):
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", str(COUNT * 2 // 3 * FRAME_BYTES))
    dataset = open_dataset(root, cache=cache)
    sampler = Sampler(dataset, "rolling", shuffle_window=160, in_flight=8)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method), adopt, [dataset]) as pool:
        pool.submit(int).result()
        for indices in zip(*[iter(sampler)] * 8, strict=True):
            assert pool.submit(shown_by_worker, list(indices)).result() == list(indices)
