"""Files in no known layout."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import yaml

import roboreel
from tests.fixtures.arrays import images, write_aloha, write_hdf5, write_zarr
from tests.fixtures.lerobot import FRONT, state
from tests.fixtures.reading import assert_rows, command, everything
from tests.fixtures.video import HEIGHT, WIDTH, still

MAPPING = {"states": ["arm/q", "grip"], "actions": ["cmd"], "images": {"front": "cam/0"}}
ROWS = range(9)


def lab(rows, group="", **more):
    values = state(rows)
    arrays = {"arm/q": values[:, :2], "grip": values[:, 2], "cmd": -values, "cam/0": images(rows)}
    return {group + name: each for name, each in (arrays | more).items()}


def by_file(write, suffix):
    return lambda at: [write(at / f"{r[0]}{suffix}", lab(r)) for r in (ROWS[:4], ROWS[4:])]


WRITERS = {
    "files": by_file(write_hdf5, ".h5"),
    "stores": by_file(write_zarr, ".zarr"),
    "groups": lambda at: write_hdf5(at / "a.h5", lab(ROWS[:4], "t/2/") | lab(ROWS[4:], "t/10/")),
    "ends": lambda at: write_zarr(at / "a.zarr", lab(ROWS, ends=np.array([4, 9]))),
}


@pytest.mark.parametrize("manner", WRITERS)
def test_the_suggested_mapping_opens(tmp_path, manner):
    WRITERS[manner](root := tmp_path / "lab")
    with pytest.raises(roboreel.UsageError, match="needs a mapping"):
        roboreel.open(root)
    suggested = command("inspect", root, "--mapping").stdout
    assert yaml.safe_load(suggested).items() >= (MAPPING | {"images": {"0": "cam/0"}}).items()
    (file := tmp_path / "mapping.yaml").write_text(suggested + "fps: 30\n")
    assert [episode.length for episode in roboreel.open(root, options=file).episodes] == [4, 5]
    ends = {"episode_ends": "ends"} if manner == "ends" else {}
    assert_rows(everything(roboreel.open(root, options=MAPPING | ends | {"fps": 30})), ROWS)


@pytest.mark.parametrize(
    ("times", "fps"),
    [
        (1.7e9 + np.arange(9) / 30, 30),
        (17 * 10**17 + np.arange(9) * 40_000_000, 25),
        (np.arange(9) * 100, 10),
        (np.arange(9), None),
        (np.zeros(9), None),
        ((1.7e9 + np.arange(9) / 30).astype("f"), None),
    ],
)
def test_the_rate_comes_from_usable_timestamps(tmp_path, times, fps):
    path = write_hdf5(tmp_path / "a.h5", lab(ROWS, timestamp=times))
    if fps is None:
        with pytest.raises(roboreel.UsageError, match="does not state its rate"):
            roboreel.open(path, options=MAPPING)
    else:
        assert roboreel.open(path, options=MAPPING).fps == fps


def test_language_may_change_within_an_episode(tmp_path):
    texts = ["öffnen"] * 4 + ["close"] * 5
    path = write_hdf5(tmp_path / "a.h5", lab(ROWS, language_instruction=texts), {"": {"fps": 5}})
    assert everything(roboreel.open(path, options=MAPPING))["task"] == texts


@pytest.mark.parametrize("is_encoded", [False, True])
def test_rows_of_varying_length(tmp_path, is_encoded):
    with h5py.File(path := write_hdf5(tmp_path / "a.h5", lab(ROWS)), "a") as file:
        camera = file.create_dataset("bytes", 9, h5py.vlen_dtype(np.uint8))
        for row, image in enumerate(images(ROWS)):
            camera[row] = np.frombuffer(still(image) if is_encoded else image, np.uint8)
    options = MAPPING | {"fps": 30, "images": {"front": "bytes"}}
    if not is_encoded:
        with pytest.raises(roboreel.DataError, match="raw_size"):
            roboreel.open(path, options=options)
        options["raw_size"] = [HEIGHT, WIDTH]
    found = everything(roboreel.open(path, options=options))[FRONT]
    np.testing.assert_array_equal(found, images(ROWS).transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": ["arm/qq"]}, "Did you mean 'arm/q'"),
        ({"actions": ["sparse/q"]}, "index beside it"),
        ({"states": ["sparse/q"], "trim": True}, "index beside it"),
        ({"images": {"front": "cmd"}}, "should hold images"),
        ({"flip": {"top": "vertical"}}, "no camera is 'top'"),
        ({"split": "val"}, "no masks"),
        ({"state": ["grip"]}, "Did you mean 'states'"),
    ],
)
def test_a_wrong_mapping_is_named(tmp_path, options, message):
    sparse = {"sparse/q": state(range(3)), "sparse/index": np.array([2, 3, 4])}
    path = write_hdf5(tmp_path / "a.h5", lab(ROWS) | sparse)
    with pytest.raises(roboreel.RoboreelError, match=message):
        everything(roboreel.open(path, options=MAPPING | {"fps": 30} | options))


def test_a_mapping_overrides_part_of_a_known_layout(tmp_path):
    write_aloha(tmp_path / "episode_0.hdf5", ROWS)
    options = {"fps": 50, "actions": ["action", "observations/qpos"]}
    assert_rows(batch := everything(roboreel.open(tmp_path, options=options)), ROWS)
    np.testing.assert_array_equal(batch["action"], np.hstack([-state(ROWS), state(ROWS)]))


@pytest.mark.parametrize(("manner", "extra"), [("files", "hdf5"), ("stores", "zarr")])
def test_a_missing_extra_gives_the_install_command(tmp_path, manner, extra):
    WRITERS[manner](tmp_path)
    program = "import sys, roboreel; sys.modules.update(h5py=None, numcodecs=None);"
    command = [sys.executable, "-c", program + "roboreel.open(sys.argv[1])", tmp_path]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert f"pip install 'roboreel[{extra}]'" in said.splitlines()[-1]
