"""The layouts of HDF5 files, and their traps."""

import json
import pickle

import h5py
import numpy as np
import pytest

import roboreel
from tests.fixtures.arrays import images, opencv_jpegs, write_aloha, write_demos, write_hdf5
from tests.fixtures.lerobot import FRONT, state
from tests.fixtures.reading import assert_rows, command, everything
from tests.fixtures.video import shown

ROWS = range(6)
RATE = {"env_args": {"env_name": "Lift", "env_kwargs": {"control_freq": 20}}}


def opened(path, **options):
    return roboreel.open(path, options={"fps": 50} | options)


def lowest_pixel(source, key=FRONT):
    return source.episodes[0][key][0, :, -1, 0].tolist()


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("storage", ["contiguous", "rows", "gzip"])
def test_aloha_is_in_true_colour_however_it_is_stored(tmp_path, jpeg, storage):
    path = write_aloha(tmp_path / "episode_0.hdf5", ROWS, jpeg)
    with h5py.File(path, "a") as file:
        values = file.pop(name := "observations/images/front")[:]
        manner = {"rows": {"chunks": (4, *values.shape[1:])}, "gzip": {"compression": "gzip"}}
        file.create_dataset(name, data=values, **manner.get(storage, {}))
    source = opened(tmp_path)
    assert_rows(everything(source), ROWS)
    assert lowest_pixel(source) == pytest.approx([255, 0, 0], abs=6)
    assert "observation.qvel" in source.features
    assert "compress_len" not in source.features
    assert source.episodes[0].metadata == {"sim": False, "compress": jpeg}
    other = opened(tmp_path, channel_order={"front": "rgb" if jpeg else "bgr"})
    assert lowest_pixel(other) == pytest.approx([0, 0, 255], abs=6)


def test_files_come_in_numeric_order_and_may_differ_in_compression(tmp_path):
    write_aloha(tmp_path / "episode_2.hdf5", range(3), jpeg=True)
    write_aloha(tmp_path / "episode_10.hdf5", range(3, 7))
    assert_rows(everything(opened(tmp_path)), range(7))
    chosen = roboreel.open(tmp_path, options={"fps": 50}, episodes=["episode_10"])
    assert_rows(everything(chosen), range(3, 7))


def test_the_error_names_the_usual_rate_and_inspect_needs_none(tmp_path):
    write_aloha(tmp_path / "episode_0.hdf5", ROWS, jpeg=True)
    with pytest.raises(roboreel.UsageError, match="usually has 50"):
        roboreel.open(tmp_path)
    said = command("inspect", tmp_path).stdout
    assert all(text in said for text in ("ALOHA", "channel_order=bgr", "action_shift: -1"))


@pytest.mark.parametrize(("shift", "rows"), [(-1, [0, 0, 1, 3, 3]), (1, [1, 2, 2, 4, 4])])
def test_shifted_actions_stay_in_their_episode(tmp_path, shift, rows):
    write_demos(path := tmp_path / "a.hdf5", {0: range(3), 1: range(3, 5)})
    roboreel.statistics(opened(path))
    source = opened(path, action_shift=shift)
    np.testing.assert_array_equal(everything(source)["action"], -state(rows))
    np.testing.assert_allclose(roboreel.statistics(source)["action"]["mean"], -state(rows).mean(0))


def test_demos_come_in_numeric_order_and_masks_choose(tmp_path):
    demos, masks = {1: range(2), 2: range(2, 5), 10: range(5, 9)}, {"train": ["demo_10", "demo_1"]}
    path = write_demos(tmp_path / "a.hdf5", demos, RATE, masks=masks)
    source = roboreel.open(path)
    assert_rows(everything(source), range(9))
    assert (source.fps, source.episodes[2].tasks) == (20, ["Lift"])
    assert source.episodes[2].metadata == {"num_samples": 4}
    assert_rows(everything(roboreel.open(path, options={"split": "train"})), [0, 1, 5, 6, 7, 8])
    with pytest.raises(roboreel.UsageError, match=r"no mask 'val'.*'train'"):
        roboreel.open(path, options={"split": "val"})
    with pytest.warns(roboreel.RoboreelWarning, match="recorded at 20 fps"):
        assert opened(path).fps == 50


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, lambda frames: frames),
        ({"flip": "vertical"}, lambda frames: frames[:, ::-1]),
        ({"rotate": 180}, lambda frames: frames[:, ::-1, ::-1]),
        ({"rotate": {"agentview_rgb": 90}}, lambda frames: np.rot90(frames, axes=(1, 2))),
    ],
)
def test_libero_is_as_stored_until_an_option_turns_it(tmp_path, options, expected):
    stated = RATE | {"problem_info": {"language_instruction": '"open the drawer"'}}
    path = write_demos(tmp_path / "a.hdf5", {0: ROWS}, stated, camera="agentview_rgb")
    everything(path, cache=True)
    batch = everything(source := roboreel.open(path, options=options), cache=True)
    found = batch["observation.images.agentview_rgb"].transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(found, expected(images(ROWS)))
    assert batch["task"][0] == "open the drawer"
    assert ("upside down" in str(source.reader.describe([0])["notes"])) == (not options)


def test_regenerated_libero_takes_its_task_from_the_file_name(tmp_path):
    path = tmp_path / "KITCHEN_SCENE3_turn_on_the_stove_demo.hdf5"
    write_demos(path, {0: ROWS}, camera="agentview_rgb")
    assert opened(path).episodes[0].tasks == ["turn on the stove"]


def test_robotwin_acts_by_the_next_state(tmp_path):
    joints = state(ROWS, 6)
    parts = {"left_arm": np.s_[:2], "left_gripper": 2, "right_arm": np.s_[3:5], "right_gripper": 5}
    arrays = {f"joint_action/{name}": joints[:, part] for name, part in parts.items()}
    arrays["observation/front/rgb"] = np.array(opencv_jpegs(ROWS), "S")
    arrays["observation/front/depth"] = np.full((6, 8, 8), 750.0)
    write_hdf5(tmp_path / "data/episode0.hdf5", arrays | {"pointcloud": np.zeros((6, 0))})
    (tmp_path / "instructions").mkdir()
    (tmp_path / "instructions/episode0.json").write_text(json.dumps({"seen": ["lift", "raise"]}))
    for path in tmp_path, tmp_path / "data":
        batch = everything(source := opened(path))
        np.testing.assert_array_equal(batch["observation.state"], joints[:-1])
        np.testing.assert_array_equal(batch["action"], joints[1:])
        assert (shown(batch[FRONT]), batch["task"][0]) == (list(ROWS[:-1]), "lift")
        assert lowest_pixel(source) == pytest.approx([255, 0, 0], abs=6)
    metres = roboreel.open(tmp_path, options={"fps": 50}, depth_unit="m")
    assert lowest_pixel(metres, f"{FRONT}_depth") == [0.75]


def test_the_newer_robotwin_states_everything(tmp_path):
    arrays = {"instructions": json.dumps(["lift", "raise"]), "additional_info/frequency": 25}
    for group, values in ("state", state(ROWS)), ("action", -state(ROWS)):
        arrays[f"{group}/left_arm_joint_states"] = values[:, :2]
        arrays[f"{group}/left_ee_joint_states"] = values[:, 2:]
    arrays["vision/front/colors"] = np.array(opencv_jpegs(ROWS), "S")
    source = roboreel.open(write_hdf5(tmp_path / "episode0.hdf5", arrays))
    assert_rows(batch := everything(source), ROWS)
    np.testing.assert_array_equal(batch["action"], -state(ROWS))
    assert (source.fps, batch["task"][0]) == (25, "lift")


@pytest.mark.parametrize("storage", [{}, {"chunks": (1, 64, 96, 3)}, {"compression": "gzip"}])
def test_frames_that_were_never_written_are_an_error(tmp_path, storage):
    with h5py.File(write_aloha(tmp_path / "episode_0.hdf5", ROWS), "a") as file:
        camera = file.create_dataset("observations/images/top", (6, 64, 96, 3), "u1", **storage)
        if storage:
            camera[0] = 9
    with pytest.raises(roboreel.DataError, match=r"images/top .* never written"):
        everything(opened(tmp_path))


def test_a_short_camera_is_an_error_unless_trimmed(tmp_path):
    with h5py.File(write_aloha(tmp_path / "episode_0.hdf5", ROWS), "a") as file:
        file["observations/images/top"] = images(range(5))
    with pytest.raises(roboreel.DataError, match="top has 5 rows, but action has 6"):
        opened(tmp_path)
    with pytest.warns(roboreel.RoboreelWarning, match="first 5 are kept"):
        assert_rows(everything(opened(tmp_path, trim=True)), range(5))


def test_a_file_that_is_cut_off_or_replaced_is_an_error(tmp_path):
    source = opened(path := write_aloha(tmp_path / "episode_0.hdf5", ROWS))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(roboreel.DataError, match=r"episode_0\.hdf5 is cut off"):
        opened(path)
    with pytest.raises(roboreel.DataError, match="changed"):
        everything(source)


def test_other_files_are_not_read_unasked(tmp_path):
    other = write_hdf5(tmp_path / "other.h5", {"force": state(ROWS)})
    with h5py.File(path := write_aloha(tmp_path / "set/episode_0.hdf5", ROWS), "a") as file:
        file["force"] = h5py.ExternalLink("../other.h5", "/force")
        file["alias"], file["again"] = h5py.SoftLink("/force"), h5py.SoftLink("observations/qpos")
        file["observations/loop"] = file["observations"]
    with pytest.warns(roboreel.RoboreelWarning, match="follow_links"):
        assert opened(path).features.keys() & {"force", "alias", "again"} == {"again"}
    np.testing.assert_array_equal(opened(path, follow_links=True).episodes[0]["alias"], state(ROWS))
    with h5py.File(path := write_aloha(path, ROWS), "a") as file:
        layout = h5py.VirtualLayout((6, 3), "f")
        layout[:] = h5py.VirtualSource(other, "force", (6, 3))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("outside", (6, 3), "f", external=[(str(other), 0, 72)])
    for key in "virtual", "outside":
        with pytest.raises(roboreel.DataError, match="other files"):
            opened(path).episodes[0][key]


def test_a_pickled_attribute_is_only_described(tmp_path):
    write_aloha(tmp_path / "0.hdf5", ROWS, attributes={"blob": np.void(blob := pickle.dumps([1]))})
    assert opened(tmp_path).episodes[0].metadata["blob"] == f"<{len(blob)} bytes>"
