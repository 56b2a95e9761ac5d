import importlib.metadata
import json
import os
from types import SimpleNamespace

import pytest

from roboreel import RoboreelWarning, UsageError
from roboreel._integrations.lerobot.arguments import parse_arguments
from roboreel._integrations.lerobot.checkpoints import warn_if_changed
from roboreel._integrations.lerobot.recipe import Recipe
from roboreel._integrations.lerobot.sections import make_recipe
from roboreel._integrations.lerobot.train import train
from tests.fixtures.lerobot import build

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


def test_a_root_that_is_a_dataset_is_taken_whatever_its_name(tmp_path):
    dataset = SimpleNamespace(repo_id="data", root=str(build(tmp_path)), revision=None)
    assert make_recipe(parse_arguments([]), dataset).paths == [str(tmp_path)]


def meta_folder(folder, frames=4, **recipe):
    (meta := folder / f"roboreel/lerobot/{frames}/meta").mkdir(parents=True)
    (meta / "roboreel.json").write_text(Recipe.parse(recipe, "recipe").model_dump_json())
    (meta / "info.json").write_text(json.dumps({"total_frames": frames}))
    return str(meta.parent)


@pytest.fixture
def resumed(tmp_path, monkeypatch):
    """The recipe of a run that starts from a checkpoint whose recipe was `earlier`."""

    def resumed(earlier, *argv, **dataset):
        saved = {"repo_id": "old", "root": meta_folder(tmp_path, **earlier), "revision": None}
        (tmp_path / "train_config.json").write_text(json.dumps({"dataset": saved}))
        arguments = parse_arguments([f"--config_path={tmp_path}", *argv])
        return make_recipe(arguments, SimpleNamespace(**saved | dataset))

    monkeypatch.chdir(tmp_path)
    for name in ("new", "moved/old", "old/part"):
        os.makedirs(name)
    return resumed


@pytest.mark.parametrize(
    ("argv", "dataset", "path"),
    [
        ([], {}, "old"),
        ([], {"repo_id": "new"}, "new"),
        ([], {"root": "moved"}, "moved/old"),
        ([], {"subfolder": "part"}, "old/part"),
        (["--mcap.data_root=new"], {}, "new"),
    ],
)
def test_a_checkpoints_settings_follow_its_data_to_another_place(
    tmp_path, resumed, argv, dataset, path
):
    earlier = {
        "paths": [str(tmp_path / "old")],
        "mcap": {"states": ["/a"], "images": ["/b"]},
        "loading": {"image_size": 32, "edits": [{"relabel": "tidy"}]},
        "before_edits": [[0, 2], None],
        "storage_options": {"region": "first"},
    }
    changes = {"paths": [str(tmp_path / path)], "storage_options": {"region": "second"}}
    found = resumed(earlier, *argv, **dataset, storage_options=changes["storage_options"])
    ignored = {"mcap": {"data_root"}}
    expected = Recipe.parse(earlier | changes, "recipe")
    assert found.model_dump(exclude=ignored) == expected.model_dump(exclude=ignored)


def test_a_checkpoints_mixture_is_not_moved_by_the_dataset_section(resumed):
    with pytest.raises(UsageError, match="Give a config with the new paths"):
        resumed({"paths": [], "loading": {"datasets": ["old"]}}, repo_id="new")


def test_changed_data_is_told_of_whichever_root_the_options_give(tmp_path, resumed):
    resumed({"paths": ["old"]})
    arguments = parse_arguments([f"--config_path={tmp_path}", "--dataset.root=moved"])
    with pytest.warns(RoboreelWarning, match="had 4 frames at the checkpoint and has 6"):
        warn_if_changed(arguments, meta_folder(tmp_path, 6, paths=["moved"]))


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
