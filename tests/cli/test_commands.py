import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.fixtures.configs import write_config
from tests.fixtures.lerobot import FRONT, TASKS, WRIST, build
from tests.fixtures.mcap import teleop, write_mcap
from tests.fixtures.reading import command, snapshot
from tests.fixtures.video import shown

PROJECT = Path(__file__).parents[2]


@pytest.mark.xdist_group("demo")
def test_the_two_robot_example(user_folder):
    output = subprocess.check_output(
        [sys.executable, PROJECT / "examples/two_robots/run.py"], cwd=user_folder, text=True
    )
    assert "commands: {'arm': (16, 2), 'gripper': (16, 1)}" in output


@pytest.mark.xdist_group("demo")
def test_stats_writes_the_file_that_a_config_names(user_folder):
    example = PROJECT / "examples/two_robots/robots.yaml"
    (config := user_folder / "named.yaml").write_text(
        example.read_text() + "dataset_stats: dataset_stats.json\n"
    )
    assert "dataset_stats.json" in command("sample", config, cwd=user_folder).stderr
    assert command("stats", config, "--write", cwd=user_folder).returncode == 0
    last = command("sample", config, "--index=-1", "--cameras", "wrist", "--json", cwd=user_folder)
    assert list(json.loads(last.stdout)["camera_keys_present"].values()) == [False]
    assert command("stats", config, "--cameras", cwd=user_folder).returncode == 2
    assert command("convert", config, "out", "--trim", cwd=user_folder).returncode == 2


def test_sample(tmp_path):
    root = build(tmp_path / "data", cameras=[FRONT, WRIST])
    result = command(
        "sample",
        root,
        "--index",
        5,
        "--chunk",
        16,
        "--cameras",
        WRIST,
        "observation.images.base",
        "--json",
        "--png",
        tmp_path / "a.png",
    )
    report = json.loads(result.stdout)
    assert list(report) == [
        "camera_keys_present",
        "camera_order",
        "keys",
        "sample_index",
        "task",
        "task_index",
        "values",
    ]
    assert report["camera_keys_present"] == {WRIST: True, "observation.images.base": False}
    assert (report["task"], report["task_index"]) == (TASKS[1], {"preview": [1], "shape": []})
    preview = {"preview": [-5, -5.125, -5.25, -6, -6.125], "shape": [16, 3]}
    assert report["values"]["action"] == {
        "dtype": "torch.float32",
        "preview": preview,
        "shape": [16, 3],
        "type": "Tensor",
    }
    assert report["values"][FRONT]["preview"]["preview"][0] == pytest.approx(1, abs=0.05)
    assert shown(np.asarray(Image.open(tmp_path / "a.png"))[16:].transpose(2, 0, 1)) == 1005
    assert "images/head" in command("sample", write_config(tmp_path)).stdout


def test_inspect_prints_a_mapping_that_the_other_commands_take(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", teleop(10))
    mapping = tmp_path / "map.yaml"
    mapping.write_text(command("inspect", path, "--mapping").stdout)
    assert command("inspect", path).stdout.endswith(mapping.read_text())
    found = json.loads(command("inspect", path, "-c", mapping, "--json").stdout)
    assert (found["fps"], found["frames"], found["features"]["action"]["shape"]) == (25, 10, [3])
    _, second = json.loads(command("bench", path, "-c", mapping, "--json").stdout)["passes"]
    assert second["samples"] == 10


def test_cache(tmp_path):
    def listed():
        return [
            (each["dataset"], each["pictures"])
            for each in json.loads(command("cache", "list", "--json").stdout)["datasets"]
        ]

    command("cache", "warm", build(tmp_path), "--image-size", "32x48")
    assert listed() == [(str(tmp_path), "32x48 stretch")]
    command("cache", "clear")
    assert listed() == []


def test_view_saves_a_recording(tmp_path):
    pytest.importorskip("rerun")
    assert (
        command(
            "view", build(tmp_path / "data"), "--episode", 1, "--save", tmp_path / "a.rrd"
        ).returncode
        == 0
    )
    printed = subprocess.check_output(
        [sys.executable, "-m", "rerun", "rrd", "print", tmp_path / "a.rrd"], text=True
    )
    assert all(f"/{name}" in printed for name in ("action", "task", FRONT))
    assert "Scalars:scalars" in printed


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["stats", "nowhere"], 2),
        (["sample", ".", "--index", "99"], 2),
        (["convert", "."], 2),
        (["train"], 2),
        (["bench", "meta"], 1),
    ],
)
def test_mistakes_show_no_traceback(tmp_path, arguments, code):
    result = command(*arguments, cwd=build(tmp_path))
    assert (result.returncode, result.stdout, result.stderr[:7]) == (code, "", "error: ")


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "roboreel", "--help"],
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert not re.search(r"\| +(numpy|av|pyarrow|pydantic)$", imports, re.MULTILINE)


@pytest.mark.parametrize(
    ("path", "remedy"),
    [
        ("sets", "Give one dataset, such as {}/sets/a."),
        ("sets/a/meta", "give {}/sets/a."),
        ("sets/a/meta/info.json", "give {}/sets/a."),
        ("bags", "a.db3 is empty"),
    ],
)
def test_a_near_miss_of_a_path_is_pointed_on(tmp_path, path, remedy):
    build(tmp_path / "sets/a", cameras=[])
    (tmp_path / "bags").mkdir()
    (tmp_path / "bags/a.db3").touch()
    result = command("inspect", tmp_path / path)
    assert (result.returncode, remedy.format(tmp_path) in result.stderr) == (1, True)


def test_convert_gives_its_remedies_as_options(tmp_path):
    root = build(tmp_path / "data", version="v2.1")
    split = command("convert", root, tmp_path / "a", "--split", "train=2", "--split", "val=1")
    assert "leave out 1 of the 3 episodes" in split.stderr
    assert "1 episode, 5 frames" in split.stdout
    assert "share as 0.8" in command("convert", root, tmp_path / "b", "--split", "train=80").stderr
    next(root.rglob("episode_000001.mp4")).write_bytes(b"")
    assert "out with --drop" in command("convert", root, tmp_path / "c").stderr


@pytest.mark.xdist_group("demo")
def test_each_guide_may_ask_for_the_demo_again(user_folder):
    before = snapshot(user_folder / "demo")
    again = command("demo", "--keep", "demo")
    assert (again.returncode, "holds the demo already" in again.stdout) == (0, True)
    assert snapshot(user_folder / "demo") == before
    assert "is not empty" in command("demo", "--keep", "demo/mcap").stderr
