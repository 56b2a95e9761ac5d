"""Image transforms in a dataset: the compiled kernels beside NumPy, and what is drawn for whom."""

import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import roboreel
from roboreel import Dataset, UsageError
from roboreel import transforms as T
from roboreel._core.clip import FrameSpec
from roboreel.transforms._backends import reference
from roboreel.transforms._backends.compiled import backend, machine
from roboreel.transforms._pipeline import ImagePipeline
from tests.fixtures.images import (
    CHAINS,
    DEPTH,
    JITTER,
    LEFT,
    RIGHT,
    USUAL,
    levels_apart,
    record,
    texture,
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return record(tmp_path_factory.mktemp("textured"))


def planar(row):
    return texture(row).transpose(2, 0, 1)


def unchanged(images, rng):
    return images


@pytest.mark.parametrize("name", CHAINS)
def test_compiled_code_agrees_with_numpy(source, name):
    compiled, stepwise = (
        Dataset(source, windows={LEFT: [-1, 0]}, image_transforms=chain).batch(range(12), 2)
        for chain in (CHAINS[name], [*CHAINS[name], unchanged])
    )
    for key in (LEFT, RIGHT):
        for ours, theirs in zip(compiled[key], stepwise[key], strict=True):
            assert levels_apart(ours, theirs, 0.5 if name == "usual" else 1) < 1
    assert (compiled[DEPTH] != stepwise[DEPTH]).mean() < 0.001


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["usual", "uint8", "affine"]))
def test_any_size_stays_within_its_rows(height, width, name):
    pipeline = ImagePipeline(CHAINS[name], "key", FrameSpec(height, width))
    images = texture(0, height, width).transpose(2, 0, 1)[None, None]
    out = np.full((3, 1, 3, height, width), 77, pipeline.result.dtype)
    pipeline.run(images, [(0,)], out, [1])
    expected = reference.run(pipeline.draw([(0,)])[0], images[0])
    assert levels_apart(out[1], expected, 0.5 if name == "usual" else 1) < 1.5
    assert (out[[0, 2]] == 77).all()


def test_a_processor_without_wide_vectors_gives_the_same(source, monkeypatch):
    dataset = Dataset(source, image_transforms=USUAL)
    expected = dataset.batch(range(4))
    plain = machine.load_for("generic", "")
    monkeypatch.setattr(backend, "run_frames", lambda: plain)
    np.testing.assert_equal(dataset.batch(range(4)), expected)


def test_each_sample_and_camera_has_its_generator(source):
    batch = Dataset(source, image_transforms=USUAL, seed=5).batch([9, 2], epoch=3)
    for place, row in enumerate([9, 2]):
        for key in (LEFT, RIGHT):
            images, rng = planar(row), np.random.default_rng([5, 3, row, zlib.crc32(key.encode())])
            for step in USUAL:
                images = step(images, rng)
            assert levels_apart(batch[key][place], images, 0.5) < 0.75


def test_scaling_is_exact(source):
    chains = {LEFT: [T.ToTensor()], RIGHT: [T.Normalize(0.5, 0.5)]}
    sample = Dataset(source, image_transforms=chains)[4]
    np.testing.assert_array_equal(sample[LEFT], planar(4) / np.float32(255))
    np.testing.assert_allclose(sample[RIGHT], planar(4) / 127.5 - 1, atol=1e-7)


def test_a_history_shares_a_draw_and_cameras_do_not(source):
    sample = Dataset(source, windows={LEFT: [0, 0]}, image_transforms=USUAL[:3])[3]
    assert sample[LEFT].dtype == np.uint8
    np.testing.assert_array_equal(*sample[LEFT])
    assert levels_apart(sample[LEFT][0], sample[RIGHT]) > 5


def test_depth_follows_a_shared_draw_and_keeps_its_values(source):
    moves = T.SharedDraw([T.RandomCrop((30, 40)), T.RandomRotation(30)])
    batch = Dataset(source, image_transforms=[moves]).batch(range(12))
    np.testing.assert_array_equal(batch[LEFT], batch[RIGHT])
    red = batch[LEFT][:, :1].astype(np.float32)
    np.testing.assert_array_equal(batch[DEPTH], np.where(batch[DEPTH] > 0, 1000 + red, red))
    depth = Dataset(source, image_transforms=USUAL).batch(range(12))[DEPTH]
    assert set(np.unique(depth)) <= {0, *range(1000, 1256)}


def test_choices_come_as_often_as_asked():
    rng, black = np.random.default_rng(0), np.zeros((3, 1, 1), np.uint8)
    marks = [lambda images, _, n=n: images + np.uint8(n) for n in (1, 2, 4)]
    subset = T.RandomSubsetApply(marks, p=[1, 3, 0], n_subset=1)
    counts = np.bincount([subset(black, rng)[0, 0, 0] for _ in range(2000)], minlength=5)
    np.testing.assert_allclose(counts / 2000, [0, 0.25, 0.75, 0, 0], atol=0.03)
    kept = [T.CameraDropout(0.2)(black + 1, rng).any() for _ in range(2000)]
    assert np.mean(kept) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("interpolation", ["area", "lanczos"])
def test_the_decoders_filters(tmp_path, interpolation):
    image = texture(1, 96, 120)[..., :1].repeat(3, axis=2)
    ours = roboreel.resize(image, (32, 40), interpolation=interpolation)
    method = Image.Resampling.BOX if interpolation == "area" else Image.Resampling.LANCZOS
    assert levels_apart(ours, np.asarray(Image.fromarray(image).resize((40, 32), method))) < 1


def test_the_top_left_letterbox(source):
    sample = Dataset(source, image_size=53, resize="pad_top_left")[0]
    assert not sample[LEFT][:, :16].any()
    np.testing.assert_array_equal(sample[LEFT][:, 16:], planar(0))


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ([T.RandomCrop(60)], "left: a crop of .60, 60. does not fit"),
        ([T.RandomApply([T.Resize(8)], p=0.001)], "keep the size"),
        ([lambda images: images], "two arguments"),
        ([lambda images, rng: None], "must return an array"),
        ([T.ToTensor], "The class ToTensor"),
        ([T.RelativeActions()], "no transform of images"),
        ({"left": [JITTER]}, "Did you mean|Choose from"),
    ],
)
def test_wrong_chains(source, chain, message):
    with pytest.raises(UsageError, match=message):
        Dataset(source, image_transforms=chain)


def test_the_code_is_compiled_once_and_needs_no_cache(tmp_path):
    script = (
        "import sys, numpy, roboreel.transforms as T; assert 'llvmlite' not in sys.modules\n"
        "from roboreel.transforms._backends.compiled import machine\n"
        "made, make = [], machine._compiled\n"
        "machine._compiled = lambda *given: made.append(1) or make(*given)\n"
        "machine.run_frames()(0, 0, 0, 0, 0, 0); print(len(made))"
    )

    def compilations(folder):
        environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
        return int(subprocess.check_output([sys.executable, "-c", script], env=environment))

    assert [compilations(tmp_path), compilations(tmp_path)] == [1, 0]
    (code,) = (tmp_path / "roboreel/code").iterdir()
    code.write_bytes(code.read_bytes()[:-100])
    assert [compilations(tmp_path), compilations(code)] == [1, 1]
