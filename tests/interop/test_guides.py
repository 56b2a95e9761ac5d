"""The guides' steps that need LeRobot or torch, as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fixtures.reading import command
from tests.fixtures.training import SMALL_ACT

GUIDES = (Path(__file__).parents[2] / "docs/guides.md").read_text()


def blocks(kind):
    return re.findall(rf"```{kind}\n(.*?)```", GUIDES, re.DOTALL)


def run_lines(folder, verb, *more):
    for line in (line for block in blocks("sh") for line in block.splitlines()):
        if line.startswith(f"roboreel {verb}"):
            result = command(*line.partition("#")[0].split()[1:], *more, cwd=folder)
            assert result.returncode == 0, (line, result.stderr[-3000:])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guides")
    assert command("demo", "--keep", "demo", cwd=folder).returncode == 0
    return folder


@pytest.mark.xdist_group("guides")
@pytest.mark.parametrize(
    ("config", "repo", "output"), [("config", "mcap", "act"), ("long-config", "long", "long")]
)
def test_bags_to_a_checkpoint(folder, config, repo, output):
    (text,) = (block for block in blocks("yaml") if f"repo_id: {repo}}}" in block)
    (folder / f"{config}.yaml").write_text(text)
    small = [f"--policy.{name}={'null' if v is None else v}" for name, v in SMALL_ACT.items()]
    run_lines(folder, f"train -c {config}.yaml", "--steps=2", "--num_workers=0", *small)
    checkpoint = folder / "outputs" / output / "checkpoints/last/pretrained_model"
    assert (checkpoint / "model.safetensors").exists()


@pytest.mark.xdist_group("guides")
def test_an_old_dataset_in_a_torch_loop(folder):
    run_lines(folder, "convert")
    script = blocks("python")[0] + "print(*actions.shape[1:], *images.shape[1:])"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert output.split() == ["16", "3", "3", "224", "224"]
