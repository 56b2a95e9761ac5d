"""The rolling shuffle's order: complete, well mixed, and the same however it is asked for."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import roboreel
from roboreel import Loader, Sampler, UsageError
from roboreel._sampling.rolling import RollingOrder
from tests.fixtures.lerobot import build


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = build(tmp_path_factory.mktemp("data"), [100, 3, 100, 57, 100, 41], "v2.1")
    return roboreel.Dataset(roboreel.open(root), keys=[])


def samples(batches, most=None):
    return [row for batch in itertools.islice(batches, most) for row in batch["index"].tolist()]


def order_of(count, block, window, echo=1, seed=0):
    starts = np.arange(0, count, block)
    return RollingOrder((starts, np.arange(len(starts))), count, window, echo, seed, 0)


@pytest.mark.parametrize("seed", range(3))
def test_the_first_and_last_batches_mix_as_well_as_the_rest(seed):
    order = order_of(50_000, 250, 16_384, seed=seed).samples((), 1, 0, np.arange(50_000))[0]
    episodes = [len(set(batch)) for batch in order[:-16].reshape(-1, 32) // 500]
    assert sorted(order) == list(range(50_000))
    assert min(np.mean(part) for part in (episodes[:10], episodes, episodes[-10:])) > 21


@pytest.mark.parametrize("echo", [1, 3])
def test_no_more_than_a_window_and_a_block_are_open(echo):
    order = order_of(20_000, 100, 1000, echo).samples((), 1, 0, np.arange(20_000 * echo))[0]
    changes = np.zeros(len(order) + 1, int)
    for block in range(200):
        turns = np.flatnonzero(order // 100 == block)
        changes[turns[0]] += 100
        changes[turns[-1] + 1] -= 100
    assert changes.cumsum().max() <= 1100


@pytest.mark.parametrize(("block", "echo"), [(70, 1), (70, 3), (400, 2)])
def test_any_part_of_the_order_can_be_had_alone(block, echo):
    order, turns = order_of(5000, block, 100, echo), np.arange(5000 * echo)
    parts = [order.samples((), 1, 0, part)[0] for part in np.split(turns, 250)]
    np.testing.assert_array_equal(np.concatenate(parts), order.samples((), 1, 0, turns)[0])


def test_echoes_lie_far_apart_and_have_their_own_draws():
    order, echoes, _ = order_of(20_000, 100, 2000, 4).samples((), 1, 0, np.arange(80_000))
    turns = np.argsort(order, kind="stable").reshape(-1, 4)
    assert np.diff(turns).min() > 2000 // 4
    assert (np.sort(echoes[turns]) == range(4)).all()


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 9)), min_size=1, max_size=3),
    st.integers(1, 3),
)
def test_resuming_with_any_world_sizes_repeats_and_skips_nothing(dataset, runs, echo):
    seen, state = [], None
    for world, stop in [*runs, (1, None)]:
        options = {"world_size": world, "threads": 0, "shuffle_window": 9 if state else 90}
        loaders = [
            Loader(dataset, 3, "rolling", rank=r, echo=echo, **options) for r in range(world)
        ]
        for loader in loaders:
            loader.load_state_dict(state or loader.state_dict())
            seen += samples(loader, stop)
        state = json.loads(json.dumps(loaders[0].state_dict()))
    assert sorted(seen) == sorted([*range(401)] * echo)


def test_ranks_get_all_echoes_of_their_own_samples(dataset):
    loaders = [Loader(dataset, 8, "rolling", rank=r, world_size=3, echo=4) for r in range(3)]
    ranks = list(map(samples, loaders))
    assert [len(rank) for rank in ranks] == [133 * 4] * 3
    assert len(loaders[0]) == 67
    assert sum(len(set(rank)) for rank in ranks) == len({*itertools.chain(*ranks)}) == 399


def test_passes_steps_and_the_sampler_agree(dataset):
    options = {"shuffle": "rolling", "shuffle_window": 64, "echo": 2, "seed": 5}
    loader, sampler = Loader(dataset, 7, threads=0, **options), Sampler(dataset, **options)
    expected = samples(loader) + samples(loader)
    assert expected[:802] != expected[802:]
    assert [*sampler, *sampler] == expected
    loader = Loader(dataset, 10, threads=3, **options)
    assert samples(loader.steps(70)) + samples(loader.steps(90)) == expected[:1600]


def test_the_order_stays_as_it_is(dataset):
    first = samples(Loader(dataset, 8, "rolling", shuffle_window=128), 1)
    assert first == [37, 291, 286, 77, 280, 61, 211, 266]


def test_echo_needs_a_rolling_window_and_resumes_only_as_it_was(dataset):
    with pytest.raises(UsageError, match='needs shuffle="rolling"'):
        Loader(dataset, echo=2)
    state = Loader(dataset, shuffle="rolling", echo=2).state_dict()
    with pytest.raises(UsageError, match="saved with echo=2"):
        Loader(dataset, shuffle="rolling").load_state_dict(state)
