import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
from multiprocessing.connection import Connection

import numpy as np
import pytest

import roboreel
from roboreel import Loader
from roboreel import transforms as T
from tests.fixtures.lerobot import FRONT, build
from tests.fixtures.reading import assert_rows

CHAIN = [T.RandomScaleCrop(scale=0.9), T.ColorJitter(brightness=0.3), T.Normalize(0.5, 0.5)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return roboreel.open(build(tmp_path_factory.mktemp("data"), [40, 33], cameras=[FRONT]))


def mirrored(batch):
    return batch | {FRONT: batch[FRONT][..., ::-1]}


@pytest.mark.parametrize("shuffle", [True, "rolling"])
@pytest.mark.parametrize("transform", [None, mirrored])
def test_processes_give_the_batches_of_threads(source, shuffle, transform):
    dataset = roboreel.Dataset(
        source,
        windows={"action": range(4), FRONT: [-1, 0]},
        image_size=64,
        cache=shuffle is True,
        image_transforms=CHAIN,
        transform=transform,
    )
    mixture = roboreel.Mixture([dataset, dataset], probabilities=[0.7, 0.3])
    # All are kept, which is more than the workers have blocks for.
    ours, theirs = (list(Loader(mixture, 4, shuffle, processes=n).steps(50)) for n in (2, 0))
    np.testing.assert_equal(ours, theirs)
    assert ours[0][FRONT].flags.writeable
    assert not multiprocessing.active_children()


def test_a_kept_view_keeps_its_pixels(source):
    dataset = roboreel.Dataset(source, image_size=128)
    kept = []
    for number, batch in enumerate(Loader(dataset, 2, processes=1)):
        if number % 10 == 0:
            kept.append((batch["index"][1], batch[FRONT][1, 0]))
    for index, plane in kept:
        np.testing.assert_array_equal(plane, dataset[index][FRONT][0])


def test_a_pass_that_is_left_resumes(source):
    loader = Loader(roboreel.Dataset(source), 8, processes=2)
    first = next(iter(loader))
    assert not multiprocessing.active_children()
    loader.load_state_dict(loader.state_dict())
    batches = [first, *loader]
    for batch in batches:
        assert_rows(batch, batch["index"])
    assert sorted(np.concatenate([batch["index"] for batch in batches])) == list(range(73))


class OddError(Exception):
    def __init__(self, one, other):
        super().__init__(f"{one} and {other}")


@pytest.mark.parametrize(
    ("accident", "kind", "text"),
    [
        (lambda: 1 / 0, ZeroDivisionError, "division"),
        (lambda: open("absent"), FileNotFoundError, "absent"),  # noqa: SIM115
        (lambda: (_ for _ in ()).throw(OddError(1, 2)), roboreel.RoboreelError, "OddError: 1 and"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), roboreel.RoboreelError, "code -9"),
    ],
)
def test_what_ends_a_worker_is_raised(source, accident, kind, text):
    def transform(batch):
        return accident() if multiprocessing.parent_process() else batch

    with pytest.raises(kind, match=text):
        list(Loader(roboreel.Dataset(source, transform=transform), 8, processes=2))
    assert not multiprocessing.active_children()


SPAWNING = """
import multiprocessing, sys, numpy as np, roboreel
multiprocessing.set_start_method("spawn")
source = roboreel.open(sys.argv[1])
dataset = roboreel.Dataset(source, image_size=96, cache=False)
loaders = [roboreel.Loader(dataset, 8, "rolling", processes=n) for n in (1, 0)]
np.testing.assert_equal(*map(list, loaders))
next(iter(roboreel.Loader(roboreel.Dataset(source, transform=lambda batch: batch), processes=1)))
"""


def test_spawned_workers(source):
    run = [sys.executable, "-c", SPAWNING, source.name]
    error = subprocess.run(run, capture_output=True, text=True, check=False).stderr
    assert "UsageError: The dataset cannot be sent" in error.splitlines()[-1]


def noisy(batch):
    return batch | {"noise": np.random.rand(len(batch["index"])), "coin": [random.random()] * 8}


def test_global_generators_repeat_only_with_the_seed(source):
    def draws(processes, seed=0):
        dataset = roboreel.Dataset(source, keys=["action"], transform=noisy)
        loader = Loader(dataset, 8, False, seed, drop_last=True, processes=processes)
        return [(batch["noise"][0], batch["coin"][0]) for _ in range(2) for batch in loader]

    first = draws(2)
    assert len(np.unique([first, draws(2, seed=1)])) == 2 * 18 * 2
    assert draws(1) == first


def test_a_masked_array_keeps_its_mask(source):
    def masked(batch):
        return batch | {FRONT: np.ma.masked_less(batch[FRONT], 128)}

    dataset = roboreel.Dataset(source, image_size=64, transform=masked)
    ours, theirs = (next(iter(Loader(dataset, 8, processes=n)))[FRONT] for n in (1, 0))
    assert theirs.mask.any()
    np.testing.assert_array_equal(ours.mask, theirs.mask)


def test_a_default_timeout_for_sockets_does_no_harm(source):
    socket.setdefaulttimeout(60)
    try:
        batches = list(Loader(roboreel.Dataset(source, image_size=64), 8, processes=1))
    finally:
        socket.setdefaulttimeout(None)
    assert len(batches) == 10


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1, signal.SIGTERM])
def test_workers_run_no_signal_handler_of_the_trainer(source, tmp_path, number):
    def transform(batch):
        if multiprocessing.parent_process():
            signal.raise_signal(number)
        return batch

    loader = Loader(roboreel.Dataset(source, transform=transform), 8, processes=1)
    before = signal.signal(number, lambda *_: (tmp_path / "checkpoint").touch())
    try:
        if number == signal.SIGTERM:
            with pytest.raises(roboreel.RoboreelError, match="code -15"):
                list(loader)
        else:
            assert len(list(loader)) == 10
    finally:
        signal.signal(number, before)
    assert not (tmp_path / "checkpoint").exists()


def test_a_worker_that_dies_halfway_through_its_answer(source):
    def transform(batch):
        def cut(pipe, data):
            os.write(pipe.fileno(), data[:100])
            os.kill(os.getpid(), signal.SIGKILL)

        if multiprocessing.parent_process():
            Connection._send = cut
        return batch

    with pytest.raises(roboreel.RoboreelError, match="code -9"):
        list(Loader(roboreel.Dataset(source, transform=transform), 8, processes=1))
