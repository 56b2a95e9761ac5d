"""The layouts of Zarr stores, and their traps."""

import json
import zipfile

import imagecodecs
import numcodecs
import numpy as np
import pytest
import zarr

import roboreel
from tests.fixtures import servers
from tests.fixtures.arrays import IS_ZARR_2, images, replay_buffer, write_zarr, zipped
from tests.fixtures.lerobot import FRONT, state
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.video import shown, write_video

LENGTHS, ROWS = [7, 6], range(13)


def opened(path, **options):
    return roboreel.open(path, options={"fps": 10} | options)


def assert_exact(source):
    assert_rows(batch := everything(source), ROWS)
    np.testing.assert_array_equal(batch[FRONT], images(ROWS).transpose(0, 3, 1, 2), strict=True)
    assert [episode.length for episode in source.episodes] == LENGTHS


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "storage",
    [
        {"compressor": None},
        {"compressor": numcodecs.Zstd(), "order": "F"},
        {"compressor": numcodecs.Zlib(), "dimension_separator": "/"},
        {"chunks": 11, "filters": [numcodecs.Shuffle(1)], "fill_value": 77},
    ],
)
def test_any_storage_of_version_2(tmp_path, storage):
    assert_exact(opened(write_zarr(tmp_path / "a", replay_buffer(LENGTHS), **storage)))


@pytest.mark.skipif(IS_ZARR_2, reason="needs zarr 3 to write it")
@pytest.mark.parametrize("sharded", [False, True])
def test_version_3(tmp_path, sharded):
    root = zarr.open_group(tmp_path / "a.zarr", mode="w")
    for name, values in replay_buffer(LENGTHS).items():
        chunks, shards = ((rows, *values.shape[1:]) for rows in (2, 6))
        turned = zarr.codecs.TransposeCodec(order=np.roll(range(values.ndim), 1).tolist())
        root.create_array(
            name, data=values, chunks=chunks, shards=shards if sharded else None, filters=[turned]
        )
    root.create_array("meta/task", shape=2, dtype=str)[:] = np.array(["push", "pull"])
    assert_exact(source := opened(tmp_path))
    assert source.tasks == {0: "push", 1: "pull"}
    assert_exact(opened(zipped(tmp_path / "a.zarr", tmp_path / "b.zip")))


@pytest.mark.parametrize("manner", [(), ("a.zarr/", zipfile.ZIP_DEFLATED)])
def test_a_zip(tmp_path, manner):
    folder = write_zarr(tmp_path / "a.zarr", replay_buffer(LENGTHS))
    assert_exact(opened(zipped(folder, tmp_path / "a.zarr.zip", *manner)))


@pytest.mark.parametrize(
    "stored",
    [
        lambda frames: frames.astype("f"),
        lambda frames: frames / 255,
        lambda frames: frames.transpose(0, 3, 1, 2),
    ],
)
def test_cameras_come_as_uint8(tmp_path, stored):
    assert_exact(opened(write_zarr(tmp_path, replay_buffer(LENGTHS, front=stored(images(ROWS))))))


def test_umi_joins_its_action_and_decodes_jpeg_xl(tmp_path):
    values = state(ROWS, 7)
    parts = {"eef_pos": np.s_[:3], "eef_rot_axis_angle": np.s_[3:6], "gripper_width": np.s_[6:]}
    arrays = {f"data/robot0_{name}": values[:, part] for name, part in parts.items()}
    write_zarr(tmp_path, arrays | {"meta/episode_ends": [7, 13]})
    write_zarr(tmp_path, {"data/camera0_rgb": images(ROWS)}, rows=1)
    edit(
        tmp_path / "data/camera0_rgb/.zarray", compressor={"id": "imagecodecs_jpegxl", "level": 99}
    )
    for row, image in enumerate(images(ROWS)):
        (tmp_path / f"data/camera0_rgb/{row}.0.0.0").write_bytes(
            imagecodecs.jpegxl_encode(image, 99)
        )
    with pytest.raises(roboreel.UsageError, match=r"usually has 59\.94"):
        roboreel.open(tmp_path)
    batch = everything(opened(tmp_path))
    np.testing.assert_array_equal(batch["action"], values)
    assert shown(batch["observation.images.camera0_rgb"]) == list(ROWS)


def test_videos_give_the_first_frame_at_or_after_each_step(tmp_path):
    times = 1.7e9 + np.r_[np.arange(7), 600 + np.arange(16)] / 10
    write_zarr(tmp_path / "replay_buffer.zarr", replay_buffer([7, 16], front=None, timestamp=times))
    write_video(tmp_path / "videos/0/1.mp4", range(14), fps=25)
    write_video(tmp_path / "videos/1/1.mp4", range(100, 150), fps=30)
    key = "observation.images.camera_1"
    for path in tmp_path, tmp_path / "replay_buffer.zarr":
        first, second = (source := roboreel.open(path)).episodes
        assert source.fps == 10
        assert shown(first[key]) == [0, 3, 5, 8, 10, 13, 13]
        assert shown(second[key]) == list(range(100, 148, 3))
    np.testing.assert_allclose(second["timestamp"], np.arange(16) / 10, atol=1e-6)
    np.testing.assert_allclose(second.stamps - 17 * 10**17, (times[7:] - 1.7e9) * 1e9, atol=1)
    flipped = opened(tmp_path, flip="vertical").episodes[0][key]
    np.testing.assert_array_equal(flipped, first[key][:, :, ::-1])
    write_video(tmp_path / "videos/1/1.mp4", range(10), fps=30)
    with pytest.raises(roboreel.DataError, match="ends 12 steps before"):
        roboreel.open(tmp_path).episodes[1][key]


def test_a_remote_folder_with_its_videos(tmp_path):
    pytest.importorskip("gcsfs")
    write_zarr(tmp_path / "set/replay_buffer.zarr", replay_buffer(LENGTHS))
    for episode, rows in enumerate([ROWS[:7], ROWS[7:]]):
        write_video(tmp_path / f"set/videos/{episode}/0.mp4", rows, fps=10)
    with servers.serving(servers.google_storage_of(tmp_path)) as server:
        storage = {"token": "anon", "endpoint_url": server.url}
        source = roboreel.open("gs://b/set", options={"fps": 10}, storage_options=storage)
        assert_exact(source)
        assert shown(everything(source)["observation.images.camera_0"]) == list(ROWS)


def test_a_missing_chunk_is_an_error_for_a_camera_and_a_warning_for_numbers(tmp_path):
    everything(opened(write_zarr(tmp_path, replay_buffer(LENGTHS), fill_value=0)), cache=True)
    (tmp_path / "data/front/2.0.0.0").unlink()
    assert shown(opened(tmp_path).episodes[0][FRONT]) == list(range(7))
    with pytest.raises(roboreel.DataError, match=r"front lacks chunk 2\.0\.0\.0"):
        everything(opened(tmp_path), cache=True)
    (tmp_path / "data/action/0.0").unlink()
    with pytest.warns(roboreel.RoboreelWarning, match=r"action lacks chunk 0\.0"):
        assert not opened(tmp_path).episodes[0]["action"][:5].any()


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda at: (at / "data/front/1.0.0.0").write_bytes(b"\2" * 50), "damaged"),
        (lambda at: [p.unlink() for p in at.glob("data/front/[0-9]*")], "lacks chunk"),
        (lambda at: (at / "data/front/.zarray").unlink(), "hidden files"),
        (lambda at: (at / "meta/episode_ends/0").unlink(), "lacks chunk 0"),
        (lambda at: edit(at / "data/state/.zarray", shape=[12, 3]), "state has 12 rows"),
        (lambda at: edit(at / "data/action/.zarray", shape=[12, 3]), "ends at row 13"),
        (lambda at: edit(at / "data/state/.zarray", chunks=[0, 3]), "does not describe"),
        (lambda at: edit(at / "data/state/.zarray", filters=[{"id": "pickle"}]), "does not run"),
    ],
)
def test_damage_is_named(tmp_path, harm, message):
    harm(write_zarr(tmp_path, replay_buffer(LENGTHS)))
    with pytest.raises(roboreel.DataError, match=message):
        everything(opened(tmp_path))
