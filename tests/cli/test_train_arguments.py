import importlib.metadata
import os
from types import SimpleNamespace

import pytest

from roboreel import UsageError
from roboreel._integrations.lerobot.arguments import parse_arguments
from roboreel._integrations.lerobot.sections import make_recipe
from roboreel._integrations.lerobot.train import train

CONFIG = """
batch_size: 2
policy: {type: act, push_to_hub: false, optimizer_lr: 1e-4, weights: null}
rename_map: {a.b: c.d}
dataset: {root: data, repo_id: [one, two]}
mcap: {states: [/a], fps: 10}
env: {WANDB_MODE: offline}
notes: mine
"""


@pytest.fixture
def parse(tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    return lambda *argv: parse_arguments(["-c", str(tmp_path / "config.yaml"), *argv])


def test_the_file_becomes_flags_and_the_command_line_wins(parse):
    arguments = parse(
        "--batch_size", "8", "--mcap.fps=30", "--mcap.task=lift: gently", "-e", "notes", "--ori"
    )
    assert arguments.argv() == [
        "--batch_size=8",
        "--policy.type=act",
        "--policy.push_to_hub=false",
        "--policy.optimizer_lr=0.0001",
        "--policy.weights=null",
        '--rename_map={"a.b": "c.d"}',
        "--dataset.root=data",
        '--dataset.repo_id=["one", "two"]',
    ]
    assert arguments.sections == {"mcap": {"states": ["/a"], "fps": 30, "task": "lift: gently"}}
    assert (arguments.environment, arguments.original) == ({"WANDB_MODE": "offline"}, True)


def test_listed_roots_join_unless_they_concatenate(parse, tmp_path):
    one, two = (str(tmp_path / name) for name in ("one", "two"))
    os.mkdir(one)
    os.mkdir(two)
    dataset = SimpleNamespace(repo_id="[one, two]", root=str(tmp_path), revision=None)
    joined = make_recipe(parse(), dataset)
    assert (joined.paths, joined.join) == ([one], [two])
    listed = make_recipe(parse("--mcap.concatenate=true"), dataset)
    assert listed.paths == [one, two]


@pytest.mark.parametrize("installed", ["0.3.3", "0.6.1", None])
def test_other_versions_of_lerobot_are_told_what_to_install(parse, monkeypatch, installed):
    def version(_):
        if installed is None:
            raise importlib.metadata.PackageNotFoundError
        return installed

    monkeypatch.setattr(importlib.metadata, "version", version)
    monkeypatch.setenv("WANDB_MODE", "disabled")
    with pytest.raises(UsageError, match="pip install"):
        train(parse(), None)


@pytest.mark.parametrize("flag", ["--mcap.fsp=30", "--roboreel.imagesize=96"])
def test_a_misspelt_setting_is_found_without_lerobot(parse, monkeypatch, flag):
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "0.7.1")
    monkeypatch.setenv("WANDB_MODE", "disabled")
    with pytest.raises(UsageError, match="Did you mean"):
        train(parse(flag), None)
