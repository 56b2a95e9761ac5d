"""Every value of the public files, against h5py and zarr."""

import h5py
import numpy as np
import pytest
import zarr

import roboreel


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("robomimic-franka-reach", 1320),
        ("robosuite-lift", 1384),
        ("robosuite-wipe", 174),
        ("isaaclab-stack", 2163),
    ],
)
def test_hdf5_equals_h5py(shared, name, frames):
    source = roboreel.open(shared / "hdf5" / name, options={"fps": 20})
    assert source.num_frames == frames
    with h5py.File(next((shared / "hdf5" / name).glob("*.hdf5"))) as file:
        names = sorted(file["data"], key=lambda name: int(name[5:]))
        for episode, demo in zip(source.episodes, map(file["data"].get, names), strict=True):
            assert episode.metadata == dict(demo.attrs)
            demo.visit((paths := []).append)
            for path in paths:
                if isinstance(demo[path], h5py.Dataset) and len(demo[path]) == len(episode):
                    key = "observation" + path[3:] if path.startswith("obs/") else path
                    found = episode["action" if key == "actions" else key.replace("/", ".")]
                    np.testing.assert_array_equal(found, demo[path][:], strict=True)


def test_pusht_equals_zarr(shared):
    source = roboreel.open(shared / "zarr/pusht-4", options={"fps": 10})
    data = zarr.open_group(str(shared / "zarr/pusht-4/pusht.zarr"), mode="r")["data"]
    batch = roboreel.Dataset(source, cache=False).batch(range(579))
    assert [episode.length for episode in source.episodes] == [161, 118, 141, 159]
    np.testing.assert_array_equal(batch["observation.state"], data["state"][:], strict=True)
    for key in "action", "keypoint":
        np.testing.assert_array_equal(batch[key], data[key][:], strict=True)
    found = batch["observation.images.img"].transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(found, data["img"][:])
