import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roboreel
from roboreel import Loader
from roboreel._media.video_clip import VideoClip
from roboreel._sampling.blocks import BlockOrder
from tests.fixtures.lerobot import FRONT, build
from tests.fixtures.reading import assert_rows
from tests.fixtures.video import shown


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return build(tmp_path_factory.mktemp("data"), [100] * 6, "v2.1", gop=50)


def samples(loader, most=None):
    return [row for batch in itertools.islice(loader, most) for row in batch["index"].tolist()]


@pytest.mark.parametrize("threads", [0, 3])
def test_each_frame_is_decoded_once_without_a_cache(root, monkeypatch, threads):
    decoded, decode = [], VideoClip.decode
    monkeypatch.setattr(
        VideoClip,
        "decode",
        lambda clip, frames, kept: decoded.extend(frames) or decode(clip, frames, kept),
    )
    dataset = roboreel.Dataset(roboreel.open(root), cache=False)
    batches = list(Loader(dataset, 10, "blocks", shuffle_window=120, threads=threads))
    for batch in batches:
        assert_rows(batch, batch["index"].tolist())
    assert (sorted(samples(batches)), len(decoded)) == (list(range(600)), 600)
    assert np.mean([len(set(batch["index"] // 50)) for batch in batches]) > 2


def test_a_history_takes_held_frames_more_than_once(root, monkeypatch):
    decoded, decode = [], VideoClip.decode
    monkeypatch.setattr(
        VideoClip,
        "decode",
        lambda clip, frames, kept: decoded.extend(frames) or decode(clip, frames, kept),
    )
    dataset = roboreel.Dataset(roboreel.open(root), windows={FRONT: [-1, 0]}, cache=False)
    for batch in Loader(dataset, 10, "blocks", shuffle_window=120, threads=2):
        rows, is_first = batch["index"], batch["frame_index"] == 0
        assert shown(batch[FRONT]) == np.stack([rows - 1 + is_first, rows], axis=1).tolist()
    assert len(decoded) <= 2 * 600


def test_ranks_get_whole_blocks(root):
    dataset = roboreel.Dataset(roboreel.open(root), cache=False)
    ranks = [
        np.array(samples(Loader(dataset, 50, "blocks", rank=rank, world_size=2))) // 50
        for rank in (0, 1)
    ]
    assert [len(set(blocks)) for blocks in ranks] == [6, 6]


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 6)), min_size=1, max_size=3))
def test_resuming_with_any_world_sizes_repeats_and_skips_nothing(root, runs):
    dataset, seen, state = roboreel.Dataset(roboreel.open(root), keys=[]), [], None
    for world, stop in [*runs, (1, None)]:
        loaders = [
            Loader(
                dataset,
                7,
                "blocks",
                rank=r,
                world_size=world,
                threads=0,
                shuffle_window=9 if state else 90,
            )
            for r in range(world)
        ]
        for loader in loaders:
            loader.load_state_dict(state or loader.state_dict())
            seen += samples(loader, stop)
        state = loaders[0].state_dict()
    assert sorted(seen) == list(range(600))


def test_any_part_of_the_order_can_be_had_alone():
    order = BlockOrder(np.arange(0, 5000, 70), 5000, 100, 0, 0)
    whole = order.samples((), 1, 0, np.arange(5000))
    np.testing.assert_array_equal(
        np.concatenate(
            [order.samples((), 1, 0, turns) for turns in np.split(np.arange(5000), 500)]
        ),
        whole,
    )


class FirstFive(roboreel.Dataset):
    def __len__(self):
        return 5


@pytest.mark.parametrize("shuffle", ["blocks", "rolling"])
def test_a_subclass_of_another_length_gets_its_own_samples(root, shuffle):
    dataset = FirstFive(roboreel.open(root))
    assert sorted(samples(Loader(dataset, 2, shuffle))) == list(range(5))
    mixture = roboreel.Mixture([dataset, dataset])
    assert sorted(samples(Loader(mixture, 2, shuffle))) == sorted([*range(5)] * 2)


class Sevens(roboreel.Dataset):
    def batch(self, indices, epoch=0):
        batch = super().batch(indices, epoch)
        return batch | {"action": np.full_like(batch["action"], 7)}


def test_a_subclass_with_its_own_batch_is_followed_by_mixtures_and_statistics(root):
    dataset = Sevens(roboreel.open(root), keys=["action"])
    assert (roboreel.Mixture([dataset, dataset]).batch([3, 700])["action"] == 7).all()
    assert (roboreel.statistics(dataset)["action"]["mean"] == 7).all()
