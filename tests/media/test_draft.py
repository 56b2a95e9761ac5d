import io

import numpy as np
import pytest
import simplejpeg
from PIL import Image

import roboreel
from roboreel._media.resizing_decoder import ResizingDecoder
from roboreel.formats import EncodedClip, FrameSpec
from tests.fixtures import mcap
from tests.fixtures.lerobot import FRONT, build


def scene(height, width):
    noise = np.random.default_rng(0).integers(40, 216, (height // 24, width // 24, 3), np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.BICUBIC)


def encoded(image, kind="JPEG", **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def drafted(data, size, mode="stretch", **options):
    clip = EncodedClip(lambda _: data, dataset="", name="clip", version="", **options)
    decoder = ResizingDecoder(FrameSpec(1, 1), "", size, mode, any_size=True, interpolation="draft")
    ((_, image),) = decoder.decode(clip, [0], {})
    return image.transpose(1, 2, 0).astype(int)


def test_it_is_pillows_draft():
    data = encoded(scene(480, 640))
    with Image.open(io.BytesIO(data)) as image:
        image.draft("RGB", (160, 120))
        np.testing.assert_array_equal(drafted(data, (120, 160)), np.asarray(image))
        swapped = drafted(data, (120, 160), is_bgr=True)
        np.testing.assert_array_equal(swapped, np.asarray(image)[..., ::-1])


@pytest.mark.parametrize("mode", ["stretch", "pad", "crop"])
@pytest.mark.parametrize(
    ("stored", "size"), [((480, 640), 224), ((487, 645), 96), ((720, 1280), 64), ((96, 96), 128)]
)
def test_resize_matches_it(stored, size, mode):
    data = encoded(scene(*stored), quality=90, subsampling=0)
    live = np.asarray(Image.open(io.BytesIO(data)))
    expected = roboreel.resize(live, size, mode, interpolation="draft")
    assert np.abs(drafted(data, (size, size), mode) - expected).mean() < 1
    np.testing.assert_array_equal(
        drafted(encoded(Image.fromarray(live), "PNG"), (size, size), mode), expected
    )


def test_damage_is_an_error_and_padding_is_none():
    data = encoded(scene(480, 640))
    with pytest.raises(roboreel.DataError, match=r"frame 0 of clip.*damaged"):
        drafted(data[: len(data) // 2], (96, 96))
    padded = data[:-2] + b"\x55" * 40 + data[-2:]
    assert np.abs(drafted(padded, (96, 96)) - drafted(data, (96, 96))).mean() < 2


def test_datasets_keep_it_apart_from_bilinear(tmp_path):
    image = scene(240, 320)
    jpeg = np.frombuffer(encoded(image, quality=95, subsampling=0), np.uint8)
    entries = [
        mcap.compressed("/front/image", mcap.START + 100 * mcap.MS * n, jpeg) for n in range(3)
    ]
    mcap.write_mcap(tmp_path / "0.mcap", entries)
    recording = roboreel.open(tmp_path / "0.mcap", mcap={"images": ["/front/image"]})
    for source in (recording, roboreel.open(build(tmp_path / "video", [3], cameras=[FRONT]))):
        full = roboreel.Dataset(source)[1][FRONT]
        plain, draft = (
            roboreel.Dataset(source, image_size=16, interpolation=name)[1][FRONT]
            for name in ("bilinear", "draft")
        )
        assert not np.array_equal(plain, draft)
        assert (
            np.abs(draft - roboreel.resize(full, 16, interpolation="draft").astype(int)).max() < 4
        )


@pytest.mark.parametrize("stored", [(481, 641), (484, 644), (480, 854)])
def test_sides_that_do_not_divide_are_not_stretched(stored):
    ramp = np.linspace(0, 2040, stored[1]) % 510
    image = np.broadcast_to(np.abs(ramp - 255).astype(np.uint8)[:, None], (*stored, 3))
    expected = np.asarray(Image.fromarray(image).resize((48, 48), Image.BILINEAR))
    for kind, options in [("JPEG", {"quality": 95}), ("PNG", {})]:
        found = drafted(encoded(Image.fromarray(image), kind, **options), (48, 48))
        assert np.abs(found - expected).mean() < 1.5


@pytest.mark.parametrize("size", [48, 112, 224])
@pytest.mark.parametrize("kind", ["444", "422", "420", "440", "411", "grey", "progressive"])
def test_every_layout_of_colours_is_near_the_live_image(kind, size):
    image = scene(480, 640)
    if kind.isdecimal():
        data = simplejpeg.encode_jpeg(np.asarray(image), colorsubsampling=kind)
    else:
        data = encoded(image.convert("L") if kind == "grey" else image, progressive=kind != "grey")
    live = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    expected = roboreel.resize(live, size, interpolation="draft")
    assert np.abs(drafted(data, (size, size)) - expected).mean() < 1


def test_a_frame_is_the_same_whatever_is_decoded_with_it():
    stored = [encoded(scene(480, 640), kind) for kind in ("PNG", "JPEG")]
    clip = EncodedClip(stored.__getitem__, dataset="", name="clip", version="")
    decoder = ResizingDecoder(
        FrameSpec(480, 640), "", (48, 48), "stretch", any_size=True, interpolation="draft"
    )
    together, alone = (dict(decoder.decode(clip, frames, {})) for frames in ([0, 1], [1]))
    np.testing.assert_array_equal(together[1], alone[1])
