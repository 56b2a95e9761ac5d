"""Files as simulators and other recorders really leave them."""

import io

import numpy as np
import pytest
import yaml
from PIL import Image

import roboreel
from tests.fixtures import servers
from tests.fixtures.arrays import images, replay_buffer, write_hdf5, write_zarr, zipped
from tests.fixtures.lerobot import FRONT, state
from tests.fixtures.reading import assert_rows, command, everything


def opened(path, **options):
    return roboreel.open(path, options={"fps": 20} | options)


def demo(number, rows, **more):
    arrays = {"actions": -state(rows), "obs/state": state(rows), "obs/front": images(rows)} | more
    return {f"data/demo_{number}/{name}": values for name, values in arrays.items()}


@pytest.mark.parametrize("in_one_file", [False, True])
def test_the_states_of_different_scenes_are_left_out(tmp_path, in_one_file):
    first = demo(0, range(3), states=np.ones((3, 47)), rewards=np.ones(3))
    second = demo(1, range(3, 7), states=np.ones((4, 123)), rewards=np.ones(4))
    for name, arrays in enumerate([first | second] if in_one_file else [first, second]):
        write_hdf5(tmp_path / f"{name}.hdf5", arrays)
    with pytest.warns(roboreel.RoboreelWarning, match=r"states is left out.*\[47\].*\[123\]"):
        source = opened(tmp_path)
    assert_rows(batch := everything(source), range(7))
    assert "rewards" in batch
    found = [each for each in roboreel.check(source).findings if each.feature == "states"]
    assert [(each.code, each.severity) for each in found] == [("absent-feature", "warning")]
    with pytest.raises(roboreel.DataError, match="demo_1/states"):
        source.episodes[0]["states"]
    with pytest.raises(roboreel.DataError, match=r"shape \[47\]"):
        everything(opened(tmp_path, features={"states": "states"}))


@pytest.mark.parametrize(("having", "said"), [(0, "1.hdf5 lacks it"), (1, "such as obs/object")])
def test_an_observation_that_only_some_files_have_is_named(tmp_path, having, said):
    for name, rows in enumerate([range(3), range(3, 6)]):
        more = {"obs/object": np.ones((3, 2))} if name == having else {}
        write_hdf5(tmp_path / f"{name}.hdf5", demo(0, rows, **more))
    with pytest.warns(roboreel.RoboreelWarning, match=said):
        source = opened(tmp_path)
    assert_rows(everything(source), range(6))
    assert "observation.object" not in source.features


@pytest.mark.parametrize("empty", [0, 2])
def test_a_demo_that_was_reset_before_its_first_step_is_skipped(tmp_path, empty):
    arrays = demo(1, range(3)) | demo(3, range(3, 6))
    arrays[f"data/demo_{empty}/initial_state/joints"] = np.ones((1, 9))
    write_hdf5(tmp_path / "a.hdf5", arrays, {f"data/demo_{empty}": {"num_samples": 0}})
    with pytest.warns(roboreel.RoboreelWarning, match=f"demo_{empty} has no steps"):
        source = opened(tmp_path)
    assert FRONT in source.features
    assert_rows(everything(source), range(6))


@pytest.mark.parametrize("encoding", [None, "PNG", "TIFF"])
def test_depth_beside_a_camera_of_the_same_name(tmp_path, encoding):
    def encoded(plane):
        Image.fromarray(plane).save(file := io.BytesIO(), encoding)
        return file.getvalue()

    depth = np.random.default_rng(0).integers(0, 5000, (3, 16, 24), np.uint16)
    stored = np.array(list(map(encoded, depth))) if encoding else depth
    arrays = {
        "action": -state(range(3)),
        "observations/qpos": state(range(3)),
        "observations/images/front": images(range(3)),
        "observations/images_depth/front": stored,
        "packets": np.array([b"\x80\x04\xff"] * 3),
    }
    source = opened(write_hdf5(tmp_path / "episode_0.hdf5", arrays))
    assert_rows(batch := everything(source), range(3))
    assert sorted(source.camera_keys) == [FRONT, f"{FRONT}_depth"]
    np.testing.assert_array_equal(batch[f"{FRONT}_depth"][:, 0], depth)
    assert "packets" in source.absent


def test_the_obs_of_a_replay_buffer_without_cameras_is_its_state(tmp_path):
    arrays = {"data/obs": state(range(5)), "data/action": -state(range(5))}
    path = write_zarr(tmp_path / "blocks.zarr", arrays | {"meta/episode_ends": [2, 5]})
    assert_rows(everything(opened(path)), range(5))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_episodes_end_at_either_of_two_flags(tmp_path, dtype):
    rows = range(12)
    flags = {"terminals": np.isin(rows, [2, 8]), "timeouts": np.isin(rows, [6, 11])}
    arrays = {name: values.astype(dtype) for name, values in flags.items()}
    write_hdf5(tmp_path / "a.hdf5", arrays | {"observations": state(rows), "actions": state(rows)})
    source = opened(tmp_path, **yaml.safe_load(command("inspect", tmp_path, "--mapping").stdout))
    assert [episode.length for episode in source.episodes] == [3, 4, 2, 3]
    assert_rows(everything(source), rows)


def test_inspect_names_the_masks_and_the_usual_rate(tmp_path):
    masks = {f"mask/{name}": np.array([b"demo_0"]) for name in ("train", "valid")}
    said = command("inspect", write_hdf5(tmp_path / "a.hdf5", demo(0, range(3)) | masks)).stdout
    assert "masks: train, valid" in said
    assert "usually has 20 fps" in said


def test_a_list_of_files_keeps_what_all_have_alike(tmp_path):
    first = write_hdf5(tmp_path / "a.hdf5", demo(0, range(3), states=np.ones((3, 47))))
    second = write_hdf5(tmp_path / "b.hdf5", demo(0, range(3, 7), states=np.ones((4, 123))))
    with pytest.warns(roboreel.RoboreelWarning, match="states is left out"):
        assert_rows(everything(opened([first, second])), range(7))


def test_a_remote_recording_says_that_its_videos_are_not_looked_for(tmp_path):
    pytest.importorskip("aiohttp")
    zipped(write_zarr(tmp_path / "a.zarr", replay_buffer([3])), tmp_path / "replay_buffer.zarr.zip")
    with servers.serving(servers.files_of(tmp_path)) as server:
        with pytest.warns(roboreel.RoboreelWarning, match="videos/ outside it is not looked for"):
            assert_rows(everything(opened(f"{server.url}/replay_buffer.zarr.zip")), range(3))
        with pytest.raises(roboreel.DataError, match="cannot be listed"):
            opened(f"{server.url}/a.zarr")
