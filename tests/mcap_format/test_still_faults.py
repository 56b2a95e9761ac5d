"""Still images that are damaged, oddly labelled or in a sensor's own layout."""

import numpy as np
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning
from tests.fixtures.mcap import START, compressed, raw_image, ros, write_mcap
from tests.fixtures.reading import command, everything
from tests.fixtures.video import encode, largest_difference, still

KEY = "observation.images.cam"
NOISE = np.random.default_rng(0).integers(0, 100, (96, 128, 3), np.uint8)
JPEG, PNG = still(NOISE, "JPEG"), still(NOISE)
HALF = len(JPEG) // 2
RED = np.tile(np.array([255, 0, 0], np.uint8), (8, 8, 1))


def image_in(tmp_path, entry, **settings):
    path = write_mcap(tmp_path / "a.mcap", [entry])
    source = roboreel.open(path, mcap={"images": [{"topic": "/cam", **settings}], "fps": 10})
    return everything(source, cache=True)[KEY][0].transpose(1, 2, 0)


def with_header_junk(jpeg):
    return jpeg.replace(b"\xff\xdb", b"junk\xff\xdb", 1)


GREY = still(NOISE[..., 0], "JPEG")
DAMAGED = {
    "cut, with its end marker": JPEG[:HALF] + JPEG[-2:],
    "cut": JPEG[:HALF],
    "cut, then zeros": JPEG[:HALF] + bytes(20_000) + JPEG[-2:],
    "a hole": JPEG[:HALF] + JPEG[HALF + 500 :],
    "a repeated block": JPEG[: HALF + 500] + JPEG[HALF:],
    "behind a harmless fault": with_header_junk(JPEG[:HALF] + JPEG[-2:]),
    "grey": GREY[:2000] + GREY[-2:],
    "progressive": still(NOISE, "JPEG", progressive=True)[:1500] + JPEG[-2:],
    "png": PNG[:-100] + bytes(10) + PNG[-90:],
}


@pytest.mark.parametrize("label", ["jpeg", "bayer_rggb8; jpeg compressed "])
@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_image_is_an_error(tmp_path, name, label):
    with pytest.raises(DataError, match=r"message 0 of /cam.*(is damaged|checksums)"):
        image_in(tmp_path, compressed("/cam", START, DAMAGED[name], label))


@pytest.mark.parametrize(
    "data",
    [JPEG + bytes(999), JPEG[:-2] + bytes(999) + JPEG[-2:], JPEG[:-2], with_header_junk(JPEG)],
    ids=range(4),
)
def test_padding_is_no_damage(tmp_path, data):
    np.testing.assert_array_equal(
        image_in(tmp_path / "padded", compressed("/cam", START, data)),
        image_in(tmp_path, compressed("/cam", START, JPEG)),
    )


def test_convert_does_not_hand_a_damaged_jpeg_on(tmp_path):
    images = [JPEG] * 300
    images[3] = DAMAGED["a hole"]
    entries = [compressed("/cam", START + n * 10**8, data) for n, data in enumerate(images)]
    (tmp_path / "map.yaml").write_text("mcap: {images: [/cam]}")
    path = write_mcap(tmp_path / "a.mcap", entries)
    done = command("convert", path, tmp_path / "out", "-c", tmp_path / "map.yaml")
    assert done.returncode == 1
    assert "message 3" in done.stderr


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_an_ambiguous_label_warns_until_the_order_is_set(tmp_path, kind):
    entry = compressed("/cam", START, still(RED, kind), f"rgb8; {kind.lower()} compressed rgb8")
    with pytest.warns(RoboreelWarning, match="channel_order"):
        assert largest_difference(image_in(tmp_path, entry), RED) <= 3
    assert largest_difference(image_in(tmp_path, entry, channel_order="rgb"), RED) <= 3
    assert largest_difference(image_in(tmp_path, entry, channel_order="bgr"), RED[..., ::-1]) <= 3


@pytest.mark.parametrize("label", ["8UC3", "bgr8", "rgb8"])
def test_the_order_overrules_a_raw_label(tmp_path, label):
    entry = raw_image("/cam", START, RED, label)
    np.testing.assert_array_equal(image_in(tmp_path, entry, channel_order="rgb"), RED)
    np.testing.assert_array_equal(image_in(tmp_path, entry, channel_order="bgr"), RED[..., ::-1])


def test_the_order_applies_to_video(tmp_path):
    entry = compressed("/cam", START, encode("h264", 1)[0][1], "h264")
    np.testing.assert_array_equal(
        image_in(tmp_path, entry, channel_order="bgr"), image_in(tmp_path, entry)[..., ::-1]
    )


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_compressed_16_bit_mosaic_is_colour(tmp_path, kind):
    mosaic = np.tile(np.array([[0, 65535], [0, 0]], np.uint16), (4, 4))
    entry = compressed(
        "/cam", START, still(mosaic, kind), f"bayer_grbg16; {kind.lower()} compressed "
    )
    np.testing.assert_array_equal(image_in(tmp_path, entry), RED, strict=True)


def test_a_mosaic_that_was_converted_to_grey_stays_grey(tmp_path):
    entry = compressed("/cam", START, still(NOISE[..., 0]), "bayer_rggb8; png compressed mono8")
    np.testing.assert_array_equal(image_in(tmp_path, entry), NOISE[..., [0, 0, 0]])


@pytest.mark.parametrize(("stride", "step"), [(8, 8), (16, 16), (8, 12)])
@pytest.mark.parametrize(("layout", "chroma"), [("nv12", [90, 240]), ("nv21", [240, 90])])
def test_semi_planar_yuv(tmp_path, layout, chroma, stride, step):
    planes = np.full((12, stride), 255, np.uint8)
    planes[:8, :8], planes[8:, :8] = 81, chroma * 4  # Red in BT.601.
    entry = ros("/cam", START, "sensor_msgs/msg/Image", 8, 8, layout, 0, step, planes.ravel())
    assert largest_difference(image_in(tmp_path, entry), RED) <= 3


def test_invalid_depth_is_zero(tmp_path):
    depth = np.array([[np.nan, np.inf, -np.inf, 1.5]], np.float32)
    for entry in (
        raw_image("/cam", START, depth, "32FC1"),
        raw_image("/cam", START, depth.astype(float), "64FC1"),
        compressed("/cam", START, still(depth, "TIFF"), "32FC1; tiff compressed "),
    ):
        assert image_in(tmp_path, entry).ravel().tolist() == [0, 0, 0, 1.5]
