"""The manual's pages that need LeRobot or torch. Training is cut to two steps of a small policy."""

import math

import pytest

from tests.docs.examples import PAGES, run_page
from tests.fixtures.training import SMALL_ACT, run_training, small_backbone


# The guides that set image_size tell of this warning.
@pytest.mark.filterwarnings("ignore:Training sees .* but a deployed act policy does not resize")
@pytest.mark.parametrize("page", [p for p in PAGES if p.needs_torch], ids=lambda page: page.name)
def test_the_examples_run(page, user_folder, monkeypatch):
    def train(*words):
        small = [f"--policy.{name}={'null' if v is None else v}" for name, v in SMALL_ACT.items()]
        short = "--steps=2", "--batch_size=2", "--num_workers=0"
        steps = run_training(monkeypatch, *words, *short, *small)
        assert [math.isfinite(loss) for _, loss in steps] == [True, True]

    monkeypatch.setattr("torchvision.models.resnet18", small_backbone)  # Pages load checkpoints.
    run_page(page, monkeypatch, train)
