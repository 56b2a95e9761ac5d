"""Recipes that would give wrong numbers are refused."""

import numpy as np
import pytest

import roboreel
from roboreel import Dataset, Mixture, UsageError
from roboreel import transforms as T
from tests.fixtures.images import LEFT, record

CHUNK = {"action": range(3)}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return record(tmp_path_factory.mktemp("textured"))


@pytest.mark.parametrize("mask", [[False, True], np.array([False, True])])
def test_a_mask_is_not_read_as_the_numbers_0_and_1(mask):
    with pytest.raises(UsageError, match="mask of booleans"):
        T.RelativeActions(exclude=mask)


def test_statistics_of_steps_are_not_spread_over_a_batch(source):
    chunks = Dataset(source, windows=CHUNK)
    statistics = roboreel.statistics(chunks, keys=["action"], per_step=True)
    normalize, own = T.NormalizeFeatures(statistics), statistics["action"]
    with pytest.raises(UsageError, match="for each step of a window"):
        Dataset(source, transform=normalize).batch([0, 1, 2])
    found = Dataset(source, windows=CHUNK, transform=normalize)[1]["action"]
    assert found == pytest.approx((chunks[1]["action"] - own["mean"]) / own["std"], abs=1e-4)


def test_a_state_is_not_dropped_before_it_is_subtracted(source):
    with pytest.raises(UsageError, match="Put StateDropout last"):
        Dataset(source, transform=[T.StateDropout(0.5), T.RelativeActions()])


@pytest.mark.parametrize("step", [T.StateDropout(1, LEFT), T.NormalizeFeatures({}, {LEFT: "-2/2"})])
def test_transforms_of_numbers_refuse_a_camera(source, step):
    with pytest.raises(UsageError, match="is a camera"):
        Dataset(source, transform=step)


def test_a_mixture_of_unlike_actions_says_where_the_transform_goes(source):
    members = [Dataset(source), Dataset(source, windows=CHUNK)]
    with pytest.raises(UsageError, match="give each dataset the transform"):
        Mixture(members, transform=T.RelativeActions())


def test_wide_integers_are_not_normalised_as_if_they_were_within_0_and_1(source):
    steps = [lambda images, rng: images.astype(np.int64), T.Normalize(0.5, 0.5)]
    with pytest.raises(UsageError, match="gave int64"):
        Dataset(source, image_transforms={LEFT: steps})
