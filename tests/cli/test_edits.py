"""Views written in YAML and as flags, and the example format in every command."""

import json

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

import roboreel
from roboreel import UsageError
from roboreel._cli.app import app
from tests.conformance.formats import FORMATS, ROWS
from tests.fixtures.configs import embodiment, write_yaml
from tests.fixtures.lerobot import FRONT, build, state
from tests.fixtures.plugin import EXAMPLE, install_example
from tests.fixtures.reading import assert_rows, everything

STATE, TOP = "observation.state", "observation.images.top"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return build(tmp_path_factory.mktemp("edits"), [4, 7, 6])


@pytest.fixture
def npz(tmp_path, monkeypatch):
    install_example(monkeypatch, tmp_path)
    (folder := tmp_path / "npz").mkdir()
    FORMATS["npz-example"].write(folder)
    return folder


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def edited(root, *edits):
    return roboreel.open(root, options={"edits": list(edits)})


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("length > 4", [1, 2]),
        ("seconds = 0.4 or episode_index in [2]", [0, 2]),
        ("observation.state[-1, 0] >= 10 and not length == 6", [1]),
        ("observation.state[:, 0] == 5", [1]),
        ("4 <= min(episode['observation.state']) < 10", [1]),
        ("all(action <= -11)", [2]),
        ("task != 'close the  cabinet '", [1]),
        ("task == 'close the  cabinet'", [0, 2]),
        ("task in ['close the  cabinet ', 'other']", [0, 2]),
        ("'close the  cabinet ' not in task", [1]),
        ("'nothing = this' not in task and task != ''", [0, 1, 2]),
    ],
)
def test_conditions(root, condition, kept):
    assert [episode.index for episode in edited(root, {"filter": condition}).episodes] == kept


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"filter": "lenght > 4"}, "edits.filter: episode 0: .*Did you mean 'length'"),
        ({"filter": "length >"}, "is no condition"),
        ({"filter": "print(1)"}, "not understood"),
        ({"filter": "task > 3"}, "not both text"),
        ({"filter": "action[99, 0]"}, "episode 0: .*cannot be worked out"),
        ({"resampel": 5}, "Did you mean 'resample'"),
        ({"resample": {"fps": 5, "delta": "action"}}, "edits.resample.*Did you mean 'deltas'"),
        ({"trim": 2}, "expected a mapping"),
    ],
)
def test_a_wrong_edit_is_named(root, edit, message):
    with pytest.raises(UsageError, match=message):
        edited(root, edit)


def test_a_file_of_edits_serves_every_command(root, tmp_path):
    edits = [
        {"filter": "length > 4"},
        {"trim": {"start": 1}},
        {"resample": 5},
        {"with_feature": {"key": "grip", "of": STATE, "dimensions": [-1]}},
        {"select": ["grip", FRONT]},
    ]
    (file := tmp_path / "edits.yaml").write_text(yaml.safe_dump({"edits": edits}))
    grip = state([5, 7, 9, 12, 14, 16])[:, -1]
    assert json.loads(run("inspect", root, "-c", file, "--json"))["frames"] == 6
    assert json.loads(run("check", root, "-c", file, "--json"))["frames"] == 6
    found = json.loads(run("stats", root, "-c", file, "--json"))
    assert found["grip"]["mean"] == pytest.approx([grip.mean()])
    run("convert", root, tmp_path / "out", "-c", file)
    np.testing.assert_array_equal(everything(tmp_path / "out")["grip"], grip)


def test_flags_merge_datasets_that_differ(root, tmp_path):
    other = build(tmp_path / "other", [3, 9], cameras=[TOP], fps=20)
    old = roboreel.open(root).tasks[1].strip()
    flags = ["--where", "length > 3", "--drop", "0", "--fps", "10", "--deltas", "action=0"]
    flags += ["--rename", f"{TOP}={FRONT}", "--task", f"{old}=tidy", "--trim-idle", STATE]
    run("convert", root, other, tmp_path / "out", *flags)
    batch = everything(tmp_path / "out")
    assert_rows(batch, [*range(4, 17), 3, 5, 7, 9, 11])
    assert batch["action"][-5:, 0].tolist() == [-7, -11, -15, -19, -11]
    assert batch["task"][0] == batch["task"][-1] == "tidy"


def test_a_config_edits_its_groups_and_validates_on_other_folders(root, tmp_path):
    held = build(tmp_path / "held", [20, 9])
    group = {"dataset_dirs": [str(root)], "val_dirs": [str(held)], "edits": [{"resample": 5}]}
    robot = embodiment(dataset_groups=[group], edits=[{"filter": "length > 4"}])
    path = write_yaml(tmp_path, {"Robot": robot, "processor": {"norm_default_mode": "z-score"}})
    train, val = (roboreel.from_config(path, split) for split in ("train", "val"))
    assert (len(train), len(val)) == (4 + 3, 10 + 5)
    np.testing.assert_equal(val.processor.statistics, train.processor.statistics)
    group["val_dirs"] = [str(root)]
    with pytest.raises(UsageError, match="in both splits"):
        roboreel.from_config(write_yaml(tmp_path, {"Robot": robot}))


def test_the_example_format_is_short_and_works_in_every_command(npz, tmp_path):
    assert len((EXAMPLE / "npz_format.py").read_text().splitlines()) < 60
    assert "npz" in run("inspect", npz).lower()
    with pytest.raises(UsageError, match=r"does not state its rate.*usually has 30"):
        roboreel.open(npz)
    (file := tmp_path / "options.yaml").write_text("fps: 10")
    for command in "inspect", "sample", "check", "stats", "bench":
        assert json.loads(run(command, npz, "-c", file, "--json"))
    run("cache", "warm", npz, "-c", file)
    run("convert", npz, tmp_path / "out", "-c", file)
    assert_rows(everything(tmp_path / "out"), ROWS)
    group = {"dataset_dirs": [str(npz)], "options": {"fps": 10}}
    config = write_yaml(tmp_path, {"Robot": embodiment(dataset_groups=[group])})
    assert len(roboreel.from_config(config)) == len(ROWS)


def test_views_of_different_formats_are_joined(root, npz):
    other = roboreel.open(npz, format="npz", options={"fps": 10}).trim(lambda e: slice(1))
    joined = roboreel.concatenate([roboreel.open(root, episodes=[2]), other])
    batch = everything(joined)
    assert_rows(batch, [*range(11, 17), 0, 8, 21])
    assert batch["episode_index"].tolist() == [0] * 6 + [1, 2, 3]


def test_no_match_and_two_matches_are_errors(npz, tmp_path):
    class Greedy:
        name = "greedy"

        def detect(self, root):
            return True

        def open(self, roots, options):
            return []

    (empty := tmp_path / "empty").mkdir()
    with pytest.raises(roboreel.DataError, match="npz"):
        roboreel.open(empty)
    with pytest.raises(UsageError, match="Did you mean 'npz'"):
        roboreel.open(npz, format="np")
    roboreel.formats.register(Greedy)
    with pytest.raises(UsageError, match="could be 'npz' or 'greedy'"):
        roboreel.open(npz)
    with pytest.raises(roboreel.DataError, match="holds no greedy dataset"):
        roboreel.open(empty)
