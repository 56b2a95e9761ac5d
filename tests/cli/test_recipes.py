"""`bench` and `sample` with a recipe."""

import json

import numpy as np
import pytest
from PIL import Image

from roboreel import Dataset, transforms
from tests.fixtures.images import LEFT, record
from tests.fixtures.reading import command


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "recipe.yaml").write_text(
        "image_transforms:\n"
        "  - {_target_: RandomCrop, size: 20}\n"
        "  - {_target_: ColorJitter, hue: 0.2}\n"
        "transform: [{_target_: RelativeActions}]\n"
    )
    return tmp_path / "recipe.yaml"


def test_the_grid_shows_what_training_draws(tmp_path, recipe):
    source, sheet = record(tmp_path / "data"), tmp_path / "grid.png"
    result = command(
        "sample", source.name, "--index=9", "--recipe", recipe, "--png", sheet, "--grid=4"
    )
    assert result.returncode == 0, result.stderr
    chain = [transforms.RandomCrop(20), transforms.ColorJitter(hue=0.2)]
    fourth = Dataset(source, image_transforms=chain).batch([9], 3)[LEFT][0].transpose(1, 2, 0)
    np.testing.assert_allclose(np.asarray(Image.open(sheet))[36:56, 20:40], fourth, atol=1)


def test_bench_shows_where_the_time_goes(tmp_path, recipe):
    result = command("bench", record(tmp_path / "data").name, "--recipe", recipe, "--json")
    first, second = (each["shares"] for each in json.loads(result.stdout)["passes"])
    assert list(first) == ["read", "decode", "transform", "wait"]
    assert sum(second.values()) == pytest.approx(1)
    assert min(first["decode"], second["transform"]) > 0
    assert "\\n" not in command("bench", "data", "--recipe", recipe).stdout
