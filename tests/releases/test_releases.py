"""Today's code against what every release recorded."""

import os

import numpy as np
import pytest

import roboreel
from tests.fixtures.lerobot import WRIST
from tests.fixtures.reading import assert_rows, everything
from tests.releases import cases, replay
from tests.releases.inputs import add_episode
from tests.releases.record import RELEASES, record, unpack

RECORDED = sorted(path.parent.name for path in RELEASES.glob("*/inputs.zip"))
RESULTS = sorted((path.parent.name, path.stem) for path in RELEASES.glob("*/*.npz"))


def assert_same(found, recorded, key):
    assert (found.shape, found.dtype.kind) == (recorded.shape, recorded.dtype.kind), key
    if "pixel" in key:  # Rounding may change: each picture by under one level on average.
        assert np.abs(found - recorded).mean(axis=(-3, -2, -1)).max() < 1, key
    else:
        np.testing.assert_array_equal(found, recorded, key, strict=True)


@pytest.mark.parametrize(("release", "case"), RESULTS)
def test_results_stay_as_recorded(tmp_path, release, case):
    if case == "resumed_conversions" and not os.path.exists(replay.HERE):
        pytest.skip(f"needs {replay.HERE}")
    found = cases.results(case, unpack(RELEASES / release, tmp_path))
    with np.load(RELEASES / release / f"{case}.npz") as recorded:
        for key in recorded.files:  # A later release may give more.
            assert_same(found[key], recorded[key], key)


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
@pytest.mark.parametrize("release", RECORDED)
def test_a_written_dataset_takes_a_further_episode(tmp_path, release, version):
    path = unpack(RELEASES / release, tmp_path) / f"written-{version}"
    with roboreel.Writer(path) as writer:
        add_episode(writer, range(5, 8), "again")
    batch = everything(path)
    assert_rows(batch, range(8))
    pictures = np.stack([cases.textured(row) for row in range(8)])
    np.testing.assert_array_equal(batch[WRIST], pictures.transpose(0, 3, 1, 2))
    assert batch["episode_index"].tolist() == [0, 0, 0, 1, 1, 2, 2, 2]
    assert batch["task"] == ["stack"] * 3 + ["öffne die Tür"] * 2 + ["again"] * 3


def test_the_first_release_is_recorded():
    assert "0.1.0" in RECORDED


def test_a_release_is_never_recorded_again(tmp_path):
    with pytest.raises(SystemExit, match="only once"):
        record(tmp_path)
