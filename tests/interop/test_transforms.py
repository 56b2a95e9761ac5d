import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import roboreel
from roboreel import transforms
from tests.fixtures.configs import JITTER, write_config


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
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
        ("Resize", {"size": 12}),
        ("Pad", {"padding": (1, 2)}),
    ],
)
def test_images_against_torchvision(name, arguments):
    images = np.random.default_rng(0).random((2, 3, 24, 32), np.float32)
    ours = getattr(transforms, name)(**arguments)(images, np.random.default_rng(0))
    np.testing.assert_allclose(
        ours, getattr(v2, name)(**arguments)(torch.from_numpy(images)), atol=1e-5
    )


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
