"""LeRobot's trainer on HDF5, Zarr and RLDS, whose numbers are often float64."""

import numpy as np
import pytest
import torch

from tests.conformance.formats import write_rlds
from tests.fixtures.arrays import images, replay_buffer, write_hdf5, write_zarr
from tests.fixtures.lerobot import state
from tests.fixtures.training import run_training, write_config

ROWS = range(12)
DOUBLES = state(ROWS).astype(np.float64)


def libero(folder):
    own = {"actions": -DOUBLES, "obs/joints": DOUBLES, "obs/agentview_rgb": images(ROWS)}
    own |= {"dones": np.zeros(len(ROWS), np.uint8), "states": DOUBLES}
    write_hdf5(folder / "lift_demo.hdf5", {f"data/demo_0/{k}": v for k, v in own.items()})
    return {"states": ["obs/joints"]}


def zarr(folder):
    write_zarr(folder / "a.zarr", replay_buffer([5, 7], state=DOUBLES, action=-DOUBLES))


@pytest.mark.parametrize("write", [libero, zarr, write_rlds])
def test_it_trains_in_place(tmp_path, monkeypatch, write):
    options = {"fps": 10} | (write(tmp_path / "set") or {})
    dataset = {"repo_id": "set", "root": str(tmp_path / "set")}
    config = write_config(tmp_path, steps=1, dataset=dataset, roboreel={"options": options})
    ((batch, loss),) = run_training(monkeypatch, "-c", config)
    assert np.isfinite(loss)
    assert batch["action"].dtype == batch["observation.state"].dtype == torch.float32
    torch.testing.assert_close(batch["action"][:, 0], -batch["observation.state"])
