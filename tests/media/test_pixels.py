"""Colour and resizing."""

import av
import numpy as np
import pytest
from PIL import Image

import roboreel
from roboreel._media.resize import as_array
from tests.fixtures.lerobot import FRONT, build, set_info, video_file
from tests.fixtures.reading import everything
from tests.fixtures.video import decode_all, largest_difference, write_video

BARS = np.array([[r, g, b] for r in (30, 220) for g in (30, 220) for b in (30, 220)], np.uint8)


def to_yuv(rgb, matrix, full):
    kr, kb = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}[matrix]
    r, g, b = (rgb / 255).T
    y = kr * r + (1 - kr - kb) * g + kb * b
    luma, chroma = (255 * y, 255) if full else (16 + 219 * y, 224)
    yuv = [luma, 128 + chroma * (b - y) / (2 - 2 * kb), 128 + chroma * (r - y) / (2 - 2 * kr)]
    return np.rint(yuv).astype(np.uint8)


@pytest.mark.parametrize("size", [None, (32, 64), (45, 77)])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("matrix", ["bt601", "bt709"])
@pytest.mark.parametrize("codec", ["libx264", "libsvtav1"])
def test_colour_bars_honour_matrix_and_range(tmp_path, codec, matrix, full, size):
    set_info(build(tmp_path, [2]), {FRONT: {"dtype": "video", "shape": [64, 256, 3]}})
    y, u, v = to_yuv(BARS, matrix, full)
    planes = [np.tile(np.repeat(p, 32 // k), 64 // k) for p, k in ((y, 1), (u, 2), (v, 2))]
    with av.open(video_file(tmp_path), "w") as container:
        stream = container.add_stream(codec, 10, {"crf": "1"})
        coder = stream.codec_context
        coder.height, coder.width, coder.pix_fmt = 64, 256, "yuv420p"
        tags = {"bt601": 6, "bt709": 1}[matrix], 2 if full else 1
        stream.codec_context.colorspace, stream.codec_context.color_range = tags
        for _ in range(2):
            frame = av.VideoFrame.from_ndarray(
                np.concatenate(planes).reshape(96, 256), format="yuv420p"
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    image = everything(tmp_path, image_size=size)[FRONT][1]
    centres = (2 * np.arange(8) + 1) * image.shape[2] // 16
    assert largest_difference(image[:, 10, centres].T, BARS) <= 3


def scene(height, width):
    noise = np.random.default_rng(0).integers(0, 256, (height // 16, width // 16, 3), np.uint8)
    return np.asarray(Image.fromarray(noise).resize((width, height), Image.BICUBIC))


def test_scaling_is_antialiased():
    stripes = np.tile(np.array([0, 255], np.uint8)[None, :, None], (400, 320, 3))
    assert (
        largest_difference(roboreel.resize(stripes, (100, 101)), np.full((100, 101, 3), 127.5)) < 25
    )


def test_modes_against_pillow():
    image = scene(400, 640)

    def pillow(height, width):
        return np.asarray(Image.fromarray(image).resize((width, height), Image.BILINEAR))

    padded = np.pad(pillow(140, 224), [(42, 42), (0, 0), (0, 0)])
    expected = {"stretch": pillow(224, 224), "pad": padded, "crop": pillow(224, 358)[:, 67:291]}
    for mode, theirs in expected.items():
        assert largest_difference(roboreel.resize(image, (224, 224), mode), theirs) <= 4


@pytest.mark.parametrize("mode", ["stretch", "pad", "crop"])
def test_a_live_frame_is_resized_like_a_recorded_one(tmp_path, mode):
    set_info(build(tmp_path, [2]), {FRONT: {"dtype": "video", "shape": [400, 640, 3]}})
    write_video(video_file(tmp_path), [scene(400, 640)] * 2, 10)
    recorded = everything(tmp_path, image_size={FRONT: (224, 224)}, resize=mode)[FRONT][0]
    live = roboreel.resize(decode_all(video_file(tmp_path))[0], (224, 224), mode)
    assert np.abs(recorded.astype(int) - live).mean() < 4


def test_resize_refuses_floats():
    with pytest.raises(roboreel.UsageError, match="uint8 RGB"):
        roboreel.resize(np.zeros((8, 8, 3)), (4, 4))


@pytest.mark.parametrize("format", ["yuv420p", "yuvj420p", "yuv422p"])
def test_unresized_frames_of_any_width_are_right_to_their_last_column(format):
    for width in [*range(2, 50), 200, 360, 424]:
        frame = av.VideoFrame(width, 16, format)
        for plane, level in zip(frame.planes, (90 + width % 60, 100, 170), strict=True):
            plane.update(bytes([level]) * plane.buffer_size)
        image = as_array(frame).astype(int)
        assert np.abs(image - image[0, 0]).max() <= 1 < image[0, 0, 0] - image[0, 0, 2], width


@pytest.mark.parametrize(("stored", "size"), [((37, 53), 16), ((4, 175), (193, 19))])
def test_resizing_reads_nothing_beyond_the_image(stored, size):
    memory = np.random.default_rng(0).integers(0, 256, (stored[0] + 1, stored[1], 3), np.uint8)
    results = set()
    for beyond in (0, 255, (0, 255, 0), (255, 0, 0), (0, 0, 255)):
        memory[-1] = beyond
        results.add(roboreel.resize(memory[:-1], size).tobytes())
    assert len(results) == 1
