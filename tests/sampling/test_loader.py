import itertools
import json
import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roboreel
from roboreel import Loader, RoboreelWarning, UsageError
from roboreel._sampling.order import shuffled
from tests.fixtures.lerobot import build

COUNT = 53


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return roboreel.Dataset(
        roboreel.open(build(tmp_path_factory.mktemp("data"), [20, 33], cameras=[]))
    )


def batches(loader, most=None):
    return [batch["index"].tolist() for batch in itertools.islice(loader, most)]


def flat(lists):
    return list(itertools.chain.from_iterable(lists))


@pytest.mark.parametrize("count", [1, 2, 1000, 2**16 + 1, 2**17, 300_001])
def test_the_shuffle_is_a_permutation(count):
    np.testing.assert_array_equal(
        np.sort(shuffled(np.arange(count), count, 3, 1)), np.arange(count)
    )


def test_the_order_never_changes():
    """Saved states depend on these."""
    assert shuffled(np.arange(10), 10, 0, 0).tolist() == [2, 6, 5, 3, 0, 4, 7, 1, 8, 9]
    assert shuffled(np.arange(4), 30_000_000, 7, 2).tolist() == [
        4830154,
        16039190,
        22914347,
        25536912,
    ]


@pytest.mark.parametrize("count", [50_000, 200_000])
def test_the_shuffle_mixes_like_a_random_one(count):
    order = shuffled(np.arange(count), count, 0, 0)
    for first, second in [
        (np.arange(count), order),
        (order[:-1], order[1:]),
        (order, shuffled(np.arange(count), count, 0, 1)),
    ]:
        cells = np.histogram2d(first, second, 30)[0]
        chi_square = ((cells - cells.mean()) ** 2 / cells.mean()).sum()
        assert abs(chi_square - 29**2) < 5 * np.sqrt(2 * 29**2)


def test_each_pass_is_the_next_epoch_even_after_a_break(dataset):
    loader = Loader(dataset, 8)
    first, _, third = batches(loader), batches(loader, 1), batches(loader)
    assert sorted(flat(first)) == sorted(flat(third)) == list(range(COUNT))
    assert first != third != batches(Loader(dataset, 8, seed=1))
    loader.set_epoch(2)
    assert batches(loader) == third
    assert flat(batches(Loader(dataset, 8, shuffle=False))) == list(range(COUNT))


@given(st.integers(1, 60), st.integers(0, 4))
def test_threads_and_batch_size_do_not_change_the_order(dataset, size, threads):
    assert flat(batches(Loader(dataset, size, threads=threads))) == flat(batches(Loader(dataset)))


@given(st.integers(1, 12), st.integers(1, 7), st.booleans())
def test_ranks_are_disjoint_and_equal(dataset, size, world, drop_last):
    loaders = [
        Loader(dataset, size, drop_last=drop_last, rank=r, world_size=world) for r in range(world)
    ]
    is_empty = drop_last and world * size > COUNT
    with pytest.warns(RoboreelWarning, match="no batches") if is_empty else nullcontext():
        ranks = [batches(loader) for loader in loaders]
    samples = flat(flat(ranks))
    assert len(set(samples)) == len(samples) > COUNT - world * (size if drop_last else 1)
    assert len({tuple(map(len, rank)) for rank in ranks}) == 1
    assert len(ranks[0]) == len(loaders[0])


@pytest.mark.parametrize("stop", range(8))
def test_resuming_at_any_batch(dataset, stop):
    whole = Loader(dataset, 8, seed=5)
    expected = [batches(whole) for _ in range(3)]
    interrupted = Loader(dataset, 8, seed=5)
    batches(interrupted)
    before = batches(interrupted, stop)
    resumed = Loader(dataset, 8)
    resumed.load_state_dict(json.loads(json.dumps(interrupted.state_dict())))
    resumed.set_epoch(1)
    assert [before + batches(resumed), batches(resumed)] == expected[1:]


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 3))
def test_resuming_with_another_world_size(dataset, world, new_world, stop):
    ranks = [Loader(dataset, 4, rank=rank, world_size=world) for rank in range(world)]
    seen = flat(flat(batches(loader, stop) for loader in ranks))
    for rank in range(new_world):
        loader = Loader(dataset, 3, rank=rank, world_size=new_world)
        loader.load_state_dict(ranks[-1].state_dict())
        seen += flat(batches(loader))
    assert len(set(seen)) == len(seen) > COUNT - new_world


def test_a_state_fits_only_its_dataset(dataset, tmp_path):
    state = Loader(dataset).state_dict()
    moved = roboreel.Dataset(roboreel.open(build(tmp_path / "moved", [20, 33], cameras=[])))
    Loader(moved).load_state_dict(state)
    other = roboreel.Dataset(roboreel.open(build(tmp_path / "other", [33, 20], cameras=[])))
    with pytest.raises(UsageError, match="another dataset"):
        Loader(other).load_state_dict(state)
    with pytest.raises(UsageError, match="state_dict"):
        Loader(dataset).load_state_dict({"epoch": 1})


def test_prefetch_is_bounded_and_threads_end_with_the_loop(dataset, monkeypatch):
    made, serve = [], dataset.serve
    monkeypatch.setattr(dataset, "serve", lambda *a: made.append(1) or serve(*a))
    before = set(threading.enumerate())
    for _ in Loader(dataset, 1, threads=2, prefetch=3):
        time.sleep(0.2)
        workers = set(threading.enumerate()) - before
        break
    for worker in workers:
        worker.join(10)
    assert len(made) <= 4
    assert not any(worker.is_alive() for worker in workers)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
        {"seed": 0.5},
        {"shuffle": "yes"},
    ],
)
def test_wrong_options(dataset, options):
    with pytest.raises(UsageError):
        Loader(dataset, **options)


def test_a_loader_made_before_the_process_group_warns(dataset, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.warns(roboreel.RoboreelWarning, match="every rank gets the same samples"):
        Loader(dataset)


@pytest.mark.parametrize("shuffle", [True, False, "rolling"])
def test_batches_that_are_read_together_are_those_read_alone(dataset, shuffle):
    weights = np.arange(COUNT) % 3
    data = roboreel.Dataset(
        dataset.source, windows={"action": range(-1, 3)}, sample_weights=weights
    )
    joined, alone = (Loader(data, 3, shuffle, threads=threads) for threads in (2, 0))
    for run in (iter, lambda loader: loader.steps(40)):
        for found, expected in zip(run(joined), run(alone), strict=True):
            np.testing.assert_equal(found, expected)
            assert joined.state_dict() == alone.state_dict()
            found["action"][:] = 0


def test_a_fault_among_batches_that_are_read_together_comes_at_its_turn(dataset, monkeypatch):
    def read(self, request, original=roboreel.Dataset.read):
        if 25 in request.indices:
            raise roboreel.DataError("Step 25 is damaged.")
        return original(self, request)

    monkeypatch.setattr(roboreel.Dataset, "read", read)
    epoch = iter(Loader(dataset, 2, shuffle=False, threads=2))
    assert flat(batches(epoch, 12)) == list(range(24))
    with pytest.raises(roboreel.DataError, match="Step 25"):
        next(epoch)
