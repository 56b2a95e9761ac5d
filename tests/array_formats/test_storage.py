"""Rarer ways in which HDF5 and Zarr's codecs store images."""

import json
import sys
import types

import h5py
import numpy as np
import pytest
from imagecodecs import numcodecs as codecs

import roboreel
from tests.fixtures.arrays import images, replay_buffer, write_aloha, write_hdf5, write_zarr
from tests.fixtures.lerobot import FRONT, state
from tests.fixtures.reading import everything

ROWS = range(5)
FRAMES = images(ROWS)
PLANES = np.ascontiguousarray(FRAMES.transpose(0, 3, 1, 2))


def opened(path, **options):
    return roboreel.open(path, options={"fps": 10} | options)


@pytest.mark.parametrize("maxshape", [(None, 64, 96, 3), (5, None, 96, 3), (9, 99, None, 3)])
def test_a_camera_that_may_grow_along_any_axis(tmp_path, maxshape):
    arrays = {"action": state(ROWS), "observations/qpos": state(ROWS)}
    with h5py.File(write_hdf5(tmp_path / "episode_0.hdf5", arrays), "a", libver="latest") as file:
        file.create_dataset("front", data=FRAMES, chunks=(1, 64, 96, 3), maxshape=maxshape)
    dataset = roboreel.Dataset(opened(tmp_path))
    for row in ROWS:
        np.testing.assert_array_equal(dataset[row][FRONT], PLANES[row])


def test_whoever_reads_a_frame_loads_its_filter(tmp_path, monkeypatch):
    with h5py.File(write_aloha(tmp_path / "episode_0.hdf5", ROWS), "a") as file:
        del file[name := "observations/images/front"]
        manner = {"chunks": FRAMES.shape, "compression": 511, "allow_unknown_filter": True}
        camera = file.create_dataset(name, FRAMES.shape, "u1", **manner)
        camera.id.write_direct_chunk((0, 0, 0, 0), b"packed")
    monkeypatch.setitem(sys.modules, "hdf5plugin", types.ModuleType("hdf5plugin"))
    clip = opened(tmp_path).clip_frames(FRONT, 0).clip
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with pytest.raises(roboreel.UsageError, match="pip install hdf5plugin"):
        list(clip.decode([0], {}))


def test_the_parts_of_an_action_move_with_it(tmp_path):
    arrays = {f"{group}/left_arm_joint_states": state(ROWS) for group in ("state", "action")}
    batch = everything(opened(write_hdf5(tmp_path / "episode0.hdf5", arrays), action_shift=1))
    for key in "action", "action.left_arm_joint_states":
        np.testing.assert_array_equal(batch[key], state([1, 2, 3, 4, 4]))


def write_encoded(path, codec, frames, kept=1.0):
    """A frame a chunk, as the codec's own class writes it."""
    write_zarr(path, replay_buffer([len(frames)], front=frames), rows=1)
    about = path / "data/front/.zarray"
    about.write_text(json.dumps(json.loads(about.read_text()) | {"compressor": codec.get_config()}))
    for row, frame in enumerate(frames):
        data = bytes(codec.encode(frame[None]))
        (path / f"data/front/{row}.0.0.0").write_bytes(data[: int(len(data) * kept)])
    return path


@pytest.mark.parametrize(
    ("codec", "frames"),
    [
        (codecs.Jpeg2k(planar=True), PLANES),
        (
            codecs.Jpeg(
                level=100, colorspace_data="YCbCr", colorspace_jpeg="YCbCr", subsampling="444"
            ),
            FRAMES,
        ),
    ],
)
def test_an_image_codec_decodes_by_its_settings(tmp_path, codec, frames):
    found = everything(opened(write_encoded(tmp_path, codec, frames)))[FRONT]
    np.testing.assert_allclose(found, PLANES.astype(int), atol=4)


def test_a_cut_off_image_is_an_error(tmp_path):
    with pytest.raises(roboreel.DataError, match="cut off"):
        everything(opened(write_encoded(tmp_path, codecs.Jpeg(), FRAMES, 0.9)))


def test_an_image_with_its_axes_in_another_order_is_an_error(tmp_path):
    about = write_encoded(tmp_path, codecs.Jpeg2k(), FRAMES) / "data/front/.zarray"
    planar = {"shape": PLANES.shape, "chunks": PLANES[:1].shape}
    about.write_text(json.dumps(json.loads(about.read_text()) | planar))
    with pytest.raises(roboreel.DataError, match=r"expected an image of \[1, 3, 64, 96\]"):
        everything(opened(tmp_path))
