"""Datasets that are concatenated or mixed must mean the same by each key."""

import numpy as np
import pytest

import roboreel
from roboreel import Dataset, Mixture, RoboreelWarning, UsageError
from tests.fixtures.lerobot import add_column, build, set_info, state
from tests.fixtures.reading import everything
from tests.fixtures.video import still


@pytest.fixture
def pair(tmp_path):
    return [build(tmp_path / name, [2], cameras=()) for name in "ab"]


@pytest.mark.parametrize("form", [list, lambda names: {"motors": list(names)}, lambda n: [list(n)]])
def test_joints_in_another_order(pair, form):
    for root, names in zip(pair, ("xyz", "zyx"), strict=True):
        set_info(root, {"action": {"dtype": "float32", "shape": [3], "names": form(names)}})
    with pytest.warns(RoboreelWarning, match="matched by name"):
        second = roboreel.open(pair).episodes[1]["action"]
    np.testing.assert_array_equal(second, -state(range(2))[:, ::-1])
    with pytest.warns(RoboreelWarning, match="does not reorder"):
        Mixture([Dataset(roboreel.open(root)) for root in pair])


def test_standard_columns_are_wide_enough_for_all(tmp_path):
    first, second = (build(tmp_path / name, [100], cameras=()) for name in "ab")
    add_column(first, "index", "int8", [1], np.arange(100, dtype=np.int8))
    add_column(second, "timestamp", "float64", [1], times := 1.75e9 + np.arange(100) / 10)
    batch = everything(roboreel.open([first, second]))
    assert batch["index"].tolist() == list(range(200))
    np.testing.assert_array_equal(batch["timestamp"][100:], times)


def test_a_mixture_knows_cameras_of_any_name(tmp_path):
    def dataset(name, cameras, **options):
        return Dataset(roboreel.open(build(tmp_path / name, [2], cameras=cameras)), **options)

    seeing, blind = dataset("a", ["front"]), dataset("b", [])
    mixed = Mixture([seeing, blind], np.array([1, 1]))
    assert mixed.batch([0, 2])["camera_is_pad"]["front"].tolist() == [False, True]
    with pytest.raises(UsageError, match="Give them one size"):
        Mixture([seeing, dataset("c", ["front"], image_size=8)]).batch([0])


def test_a_mixture_has_one_depth_unit(pair):
    cells = [still(np.full((4, 4), 1000, np.uint16))] * 2
    add_column(pair[0], "z", "image", [4, 4, 1], cells, info={"is_depth_map": True})
    with pytest.raises(UsageError, match="one depth_unit"):
        Mixture([Dataset(roboreel.open(pair[0], depth_unit=unit)) for unit in ("m", "mm")])


def test_whole_weights_can_be_normalized(pair):
    datasets = [Dataset(roboreel.open(root)) for root in pair]
    mixture = Mixture(datasets, [2, 6], normalize_weights=True)
    assert mixture.batch(range(len(mixture)))["index"].tolist()[1:] == [0, 1, 0]
