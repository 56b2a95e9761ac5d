"""`transform=`, subclasses, weights and `steps`, on datasets and mixtures."""

import itertools
import json
import multiprocessing
import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roboreel
from roboreel import Dataset, Loader, Mixture, Sampler, UsageError
from roboreel import transforms as T
from tests.fixtures.images import LEFT, RIGHT, USUAL, record
from tests.fixtures.lerobot import build

STATE, CHUNK = "observation.state", {"action": range(3)}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return record(tmp_path_factory.mktemp("textured"))


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return [
        roboreel.open(build(tmp_path_factory.mktemp("rows"), lengths, cameras=()))
        for lengths in ([20, 17], [9, 2])
    ]


def relative(batch):
    return {**batch, "action": batch["action"] - batch[STATE][:, None]}


def column(batches, key="index"):
    return np.concatenate([batch[key] for batch in batches]).tolist()


def test_a_transform_runs_last_and_is_measured(source, monkeypatch):
    def brightness(batch):
        return batch | {"light": batch[LEFT].mean(axis=(1, 2, 3))}

    options = {"windows": CHUNK, "image_transforms": USUAL}
    dataset = Dataset(source, transform=[relative, brightness], **options)
    plain = Dataset(source, **options).batch(range(12))
    expected = brightness(relative(plain))
    np.testing.assert_equal(dataset.batch(range(12)), expected)
    np.testing.assert_equal(dataset[5]["action"], expected["action"][5])
    found = roboreel.statistics(dataset)
    assert found["light"]["mean"] == pytest.approx(expected["light"].mean())
    dataset = Dataset(source, transform=relative, **options)
    monkeypatch.setattr(type(dataset.cameras[LEFT]), "fill", None)
    targets = expected["action"][~plain["action_is_pad"]]
    np.testing.assert_allclose(roboreel.statistics(dataset)["action"]["std"], targets.std(0), 1e-5)


def test_statistics_are_never_those_of_another_transform(source):
    def mean(transform, **options):
        found = roboreel.statistics(Dataset(source, transform=transform, **options))
        return found["action"]["mean"][0]

    assert [mean(lambda b, n=n: b | {"action": b["action"] * 0 + n}) for n in (1, 2)] == [1, 2]
    assert mean(T.RelativeActions()) == pytest.approx(1 + 5.5 / 8)
    assert mean(T.RelativeActions(exclude=["a"])) == mean(None)
    assert mean(T.RelativeActions(), sample_weights=np.eye(12)[8]) == 2


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda batch: None, "must return a dict"),
        (lambda batch: batch | {"action": batch["action"][0]}, "one action for each of 2"),
        (T.ToTensor(), "go in image_transforms"),
        (T.RelativeActions(exclude=["gripper"]), "Did you mean 'grip'"),
        (T.NormalizeFeatures({}, {"action": "z-score"}), "has no statistics"),
        (T.NormalizeFeatures({"action": {"mean": [0], "std": [1]}}), "statistics of one value"),
    ],
)
def test_wrong_transforms(source, transform, message):
    with pytest.raises(UsageError, match=message):
        Dataset(source, transform=transform).batch([0, 1])


class Backwards(Dataset):
    def __getitem__(self, index):
        sample = super().__getitem__(len(self) - 1 - index)
        return sample | {"action": sample["action"] + self.batch([0])["action"][0]}


def test_a_subclass_is_honoured_everywhere(source):
    dataset = Backwards(source, image_transforms=USUAL)
    actions = Dataset(source).batch(range(12))["action"]
    expected = (actions[::-1] + actions[0]).tolist()
    for served in (dataset, Mixture([dataset])):
        assert column(Loader(served, 5, shuffle=False), "action") == expected
        assert [each["action"].tolist() for each in served.__getitems__(range(12))] == expected
        np.testing.assert_allclose(roboreel.statistics(served)["action"]["max"], expected[0])
    assert not np.array_equal(*(dataset.batch([1], epoch)[LEFT] for epoch in (0, 1)))


def test_a_mixture_writes_its_members_rows_and_blanks_the_rest(source):
    whole = Dataset(source, image_transforms=USUAL, seed=1)
    one_eyed = Dataset(source, ["action", STATE, LEFT], image_transforms=USUAL, transform=dict.copy)
    mixture = Mixture([whole, [Mixture([one_eyed])]])
    mixture.batch(range(12))  # Leaves frames in the memory that comes next.
    batch = mixture.batch([13, 3] * 6)
    assert batch["dataset_index"].tolist() == [1, 0] * 6
    assert batch["camera_is_pad"][RIGHT].tolist() == [True, False] * 6
    assert not batch[RIGHT][0].any()
    np.testing.assert_array_equal(batch[RIGHT][1], whole[3][RIGHT])
    rng = np.random.default_rng([0, 0, 13, zlib.crc32(LEFT.encode())])
    crop = T.RandomCrop(8)
    cropped = Mixture([Dataset(source, [LEFT], image_transforms=[crop])] * 2)[13][LEFT]
    np.testing.assert_array_equal(cropped, crop(Dataset(source)[1][LEFT], rng))
    with pytest.raises(UsageError, match="other scales"):
        Mixture([whole, Dataset(source)]).batch([0])


@pytest.mark.parametrize("shares", [[0.7, 0.3], [0.1, 0.9], [1, 0], [0.99, 0.01]])
def test_probabilities_are_shares_and_favour_no_sample(rows, shares):
    mixture = Mixture(list(map(Dataset, rows)), probabilities=shares)
    loader, counts = Loader(mixture, 16), [np.zeros(37), np.zeros(11)]
    for _ in range(20):
        for batch in loader:
            for member, row in zip(batch["dataset_index"], batch["index"], strict=True):
                counts[member][row] += 1
        assert max(map(np.ptp, counts)) <= 1
    np.testing.assert_allclose([each.sum() / 20 / len(mixture) for each in counts], shares, 0.02)


def test_a_fractional_weight_favours_no_episode(rows):
    mixture = Mixture([Dataset(rows[0])], [1.5])
    for epoch in range(3):
        episodes = np.bincount(mixture.batch(range(55), epoch)["episode_index"])
        np.testing.assert_allclose(episodes, [20 * 55 / 37, 17 * 55 / 37], atol=1)


def test_statistics_of_mixtures_follow_grouping_and_keys(rows, source):
    a, b = map(Dataset, rows)
    for mixture in (Mixture([[b, a], a], [1, 2]), Mixture([b, [a, a]], [48 / 11, 1])):
        mean = mixture.batch(range(len(mixture)))["index"].mean()
        assert roboreel.statistics(mixture)["index"]["mean"] == pytest.approx(mean)
    uneven = Mixture([a, Dataset(source, windows={STATE: [0]})])
    assert roboreel.statistics(uneven, keys=["action"])["action"]["count"] == 49
    with pytest.raises(UsageError, match="different shapes"):
        roboreel.statistics(uneven)


@pytest.mark.parametrize("shuffle", [True, False, "blocks"])
def test_sample_weights(rows, shuffle):
    weights = np.arange(37) % 4 * (np.arange(37) > 3)
    dataset = Dataset(rows[0], sample_weights=weights)
    assert dataset[4]["index"] == 4
    for served in (dataset, Mixture([dataset])):
        counts = np.bincount(column(Loader(served, 37, shuffle).steps(60)), minlength=37)
        np.testing.assert_allclose(counts, weights * 60 * 37 / weights.sum(), atol=2)
        assert not counts[weights == 0].any()
    assert list(Sampler(dataset)) == column(Loader(dataset))


def test_a_repeat_gets_other_draws(source):
    dataset = Dataset(source, image_transforms=USUAL, sample_weights=np.eye(12)[2])
    (batch,) = Loader(dataset, 12)
    assert len({image.tobytes() for image in batch[LEFT]}) == 12
    np.testing.assert_array_equal([dataset[index][LEFT] for index in Sampler(dataset)], batch[LEFT])


@given(st.integers(1, 50), st.integers(0, 9), st.integers(1, 3), st.sampled_from([True, "blocks"]))
def test_steps_are_the_epochs_end_to_end_and_resume(rows, size, stop, world, shuffle):
    def make():
        return Loader(Dataset(rows[0]), size, shuffle, rank=world - 1, world_size=world)

    epochs, first, second = make(), make(), make()
    endless = itertools.chain.from_iterable(column(epochs) for _ in itertools.count())
    batches = list(first.steps(stop))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    rest = list(second.steps(10 - stop))
    assert {len(batch["task"]) for batch in batches + rest} == {size}
    assert column(batches + rest) == list(itertools.islice(endless, 10 * size))
    assert column(first.steps(10 - stop)) == column(rest)


def test_steps_draw_as_each_samples_epoch_does(source):
    dataset = Dataset(source, image_transforms=USUAL, transform=T.StateDropout(0.5))
    epochs = Loader(dataset, 12)
    expected = [*epochs, *epochs]
    for key in (LEFT, STATE):
        assert column(Loader(dataset, 8).steps(3), key) == column(expected, key)
    assert 4 < (np.array(column(expected, STATE)) == 0).all(axis=1).sum() < 20


def test_steps_go_on_after_a_break_and_may_drop_the_last(rows):
    loader, order = Loader(Dataset(rows[0]), 10, drop_last=True), Loader(Dataset(rows[0]), 37)
    first = next(iter(loader))
    assert column([first, *loader.steps(3)]) == column(order)[:30] + column(order)[:10]
    with pytest.raises(UsageError, match="no batches"):
        Loader(Dataset(rows[0]), 40, drop_last=True).steps(1)


def first_sample(dataset):
    return dataset[0]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_same(source, method):
    dataset = Dataset(source, windows=CHUNK, image_transforms=USUAL, transform=T.RelativeActions())
    expected = pickle.loads(pickle.dumps(dataset))[0]
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_equal(pool.apply(first_sample, [dataset]), expected)
