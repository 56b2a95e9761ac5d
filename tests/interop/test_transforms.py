"""Image transforms beside torchvision and OpenCV, and the torch backend on CPU tensors."""

from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode, v2

import roboreel
from roboreel import transforms as T
from roboreel.compat.lerobot import LeRobotDataset
from tests.fixtures.configs import JITTER, write_config
from tests.fixtures.images import CHAINS, DEPTH, LEFT, RIGHT, USUAL, levels_apart, record

BILINEAR = {"interpolation": InterpolationMode.BILINEAR}
FIXED = [
    *(
        ("ColorJitter", {kind: (value, value)})
        for kind, value in (
            ("brightness", 1.3),
            ("contrast", 0.6),
            ("saturation", 1.7),
            ("hue", -0.2),
        )
    ),
    ("Normalize", {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.6, 0.7]}),
    ("CenterCrop", {"size": (13, 21)}),
    ("CenterCrop", {"size": [13]}),
    ("Resize", {"size": 12}),
    ("Resize", {"size": [12], "max_size": 14}),
    ("Resize", {"size": (12, 50), "antialias": False}),
    *(
        ("Resize", {"size": (16, 64), "interpolation": InterpolationMode(name)})
        for name in ("nearest", "nearest-exact", "bicubic")
    ),
    ("Pad", {"padding": (1, 2), "fill": 0, "padding_mode": "constant"}),
    ("RandomRotation", {"degrees": (13, 13), "fill": None}),
    ("RandomRotation", {"degrees": (13, 13)}),
    ("RandomRotation", {"degrees": (-70, -70), "center": (9, 5), "fill": 1, **BILINEAR}),
    (
        "RandomAffine",
        {"degrees": (21, 21), "scale": (0.8, 0.8), "shear": (9, 9, -17, -17), **BILINEAR},
    ),
    ("RandomAdjustSharpness", {"sharpness_factor": 1.8, "p": 1}),
    ("RandomResizedCrop", {"size": (9, 11), "scale": (1, 1), "ratio": (0.5, 0.5)}),
]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return record(tmp_path_factory.mktemp("textured"))


@pytest.mark.parametrize(("name", "arguments"), FIXED)
def test_images_against_torchvision(source, name, arguments):
    step, peer = getattr(T, name)(**arguments), getattr(v2, name)(**arguments)
    images = np.random.default_rng(0).random((2, 3, 24, 32), np.float32)
    ours = step(images, np.random.default_rng(0))
    np.testing.assert_allclose(ours, peer(torch.from_numpy(images)), atol=1e-5)

    frames = roboreel.Dataset(source, output="torch")[3][LEFT]
    compiled = roboreel.Dataset(source, image_transforms=[T.ToTensor(), step])[3][LEFT]
    assert levels_apart(compiled, peer(frames / 255).numpy()) < 0.5


def test_a_shift_is_by_whole_pixels_as_in_torchvision(source):
    frames = roboreel.Dataset(source, output="torch")[0][LEFT]
    shifted = {
        v2.functional.affine(frames, 0, [x, y], 1, [0, 0]).numpy().tobytes()
        for x in range(-5, 6)
        for y in (-2, -1, 0, 1, 2)
    }
    dataset = roboreel.Dataset(source, image_transforms=[T.RandomAffine(0, (0.1, 0.05))])
    assert {dataset.batch([0], epoch)[LEFT].tobytes() for epoch in range(900)} == shifted


def test_a_padded_crop_is_any_window_of_torchvisions_padding(source):
    frames = roboreel.Dataset(source, output="torch")[0][LEFT]
    crop = T.RandomCrop(frames.shape[1:], 1)
    padded, (height, width) = v2.Pad(1)(frames).numpy(), frames.shape[1:]
    windows = {padded[:, y : y + height, x : x + width].tobytes() for y, x in np.ndindex(3, 3)}
    dataset = roboreel.Dataset(source, image_transforms=[crop])
    assert {dataset.batch([0], epoch)[LEFT].tobytes() for epoch in range(90)} == windows
    pad, centre = crop.for_evaluation()
    np.testing.assert_equal(centre(pad(frames.numpy())), frames.numpy())


def test_a_whole_frame_shrinks_as_in_torch_and_opencv():
    frame = np.random.default_rng(0).integers(0, 256, (3, 480, 640), np.uint8)
    nearest = v2.Resize((224, 224), InterpolationMode.NEAREST)(torch.from_numpy(frame))
    np.testing.assert_equal(T.Resize((224, 224), "nearest")(frame), nearest.numpy())
    frame = frame.transpose(1, 2, 0)
    area = cv2.resize(frame, (224, 224), interpolation=cv2.INTER_AREA)
    assert levels_apart(roboreel.resize(frame, 224, interpolation="area"), area) < 0.1


def test_area_against_opencv(source):
    frames = roboreel.Dataset(source)[0][LEFT].transpose(1, 2, 0)
    ours = roboreel.Dataset(source, image_transforms=[T.Resize((16, 20), "area")])[0][LEFT]
    theirs = cv2.resize(frames, (20, 16), interpolation=cv2.INTER_AREA)
    assert levels_apart(ours.transpose(1, 2, 0), theirs) < 0.1


@pytest.mark.parametrize("name", CHAINS)
def test_the_torch_backend_has_the_same_draws(source, name):
    members = [
        roboreel.Dataset(source, keys, {LEFT: [-1, 0]}, image_transforms=CHAINS[name])
        for keys in (None, [LEFT])
    ]
    ours, theirs = (
        next(
            roboreel.Loader(roboreel.Mixture(members), 24, device="cpu", transform_backend=b).steps(
                1
            )
        )
        for b in ("torch", "compiled")
    )
    for key in (LEFT, RIGHT):
        for one, other in zip(ours[key].numpy(), theirs[key].numpy(), strict=True):
            assert levels_apart(one, other, 0.5 if name == "usual" else 1) < 1
    assert ((ours[DEPTH] - theirs[DEPTH]) != 0).float().mean() < 0.001


def test_the_torch_backend_refuses_code_that_reads_frames_first(source):
    dataset = roboreel.Dataset(source, transform=dict.copy)
    with pytest.raises(roboreel.UsageError, match="uses_cameras"):
        roboreel.Loader(dataset, device="cpu", transform_backend="torch")


@pytest.mark.parametrize("threads", [0, 1])
def test_only_our_own_threads_change_their_gpu(source, threads):
    loader = roboreel.Loader(roboreel.Dataset(source, ["action"]), device="cpu", threads=threads)
    loader._uploader._stream = mock.Mock()
    loader._uploader._torch = mock.MagicMock()
    next(iter(loader))
    assert loader._uploader._torch.cuda.set_device.called == bool(threads)


def test_members_with_tensors_give_tensors(source):
    mixture = roboreel.Mixture([roboreel.Dataset(source, output="torch")] * 2)
    assert mixture.batch([13])["dataset_index"].equal(torch.tensor([1]))
    assert isinstance(next(iter(roboreel.Loader(mixture)))[LEFT], torch.Tensor)


def test_a_processor_takes_any_tensor(source):
    dataset = roboreel.Dataset(
        source, ["action", "observation.state"], transform=T.RelativeActions()
    )
    state = torch.tensor([1.0, 2, 4], dtype=torch.bfloat16, requires_grad=True)
    restored = roboreel.Processor.from_dataset(dataset).restore(
        state * 2, {"observation.state": state}
    )
    assert restored["action"].tolist() == [3, 6, 12]


def test_the_drop_in_draws_anew_by_torchs_generator(source):
    dataset = LeRobotDataset("local/textured", source.name, image_transforms=USUAL)
    torch.manual_seed(0)
    first, second = dataset[0][LEFT], dataset[0][LEFT]
    torch.manual_seed(0)
    assert first.equal(dataset[0][LEFT])
    assert not first.equal(second)


def test_the_sampler_carries_the_epoch_into_persistent_workers(tmp_path):
    dataset = roboreel.from_config(write_config(tmp_path, {"train_transforms": {"head": [JITTER]}}))
    loader = torch.utils.data.DataLoader(
        dataset,
        6,
        sampler=roboreel.Sampler(dataset),
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context="spawn",
    )
    ours = roboreel.Loader(dataset, 6, device="cpu")
    for _ in range(2):
        for theirs, mine in zip(loader, ours, strict=True):
            torch.testing.assert_close(theirs["pixel_values"], mine["pixel_values"], rtol=0, atol=0)
