"""Arguments mean what was typed, and a command always ends in a line and a true status."""

import os
import pickle
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel._integrations.lerobot.arguments import parse_arguments
from roboreel._storage.yaml import parse_value
from roboreel._tools.check.targets import check_path
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from tests.fixtures.configs import write_config
from tests.fixtures.lerobot import build
from tests.fixtures.mcap import TELEOP, teleop, write_mcap
from tests.fixtures.reading import assert_rows, command, everything


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("000012", 12),
        ("000009", 9),
        ("-010", -10),
        ("1.10", 1.1),
        ("1e-4", 1e-4),
        ("0x1F", 31),
        ("2024_01_05", 20240105),
        ("12:30", "12:30"),
        ("1.2.3", "1.2.3"),
    ],
)
def test_a_yaml_value_is_decimal_and_keeps_its_spelling(text, value):
    found = pickle.loads(pickle.dumps(parse_value(text)))
    assert (found, str(found)) == (value, text)


def test_a_config_names_folders_and_episodes_as_they_are_named(tmp_path):
    for name, episodes in (("1.10", 13), ("1.1", 2), ("007", 1)):
        build(tmp_path / name, [1] * episodes, cameras=())
    groups = (
        "[{dataset_dirs: [1.10, 1.1, 007], exclude_episodes: {1.10: [000009, 000012], 1.1: [0]}}]"
    )
    dataset = roboreel.from_config(
        write_config(tmp_path),
        overrides=[f"Robot.dataset_groups={groups}", "Robot.shape_meta.images=[]"],
    )
    found = dataset.batch(range(len(dataset)))["episode_index"].tolist()
    assert found == [*range(9), 10, 11, 1, 0]


@pytest.mark.parametrize("setting", ["fps=yes", "max_age=false"])
def test_a_flag_is_no_number(tmp_path, setting):
    key, value = setting.split("=")
    path = write_mcap(tmp_path / "a.mcap", teleop(3))
    with pytest.raises(roboreel.UsageError, match=f"{key}: expected a number"):
        roboreel.open(path, mcap=TELEOP | {key: parse_value(value)})


def test_lerobots_parser_gets_values_that_it_cannot_misread(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    (config := tmp_path / "c.yaml").write_text(
        "{steps: 000012, job_name: 007, output_dir: ~/run, dataset: {repo_id: [1.10, b]}}"
    )
    words = ["--dataset.root=1.10", "--dataset.episodes=[000010]", "--dataset.episodes=[3, 10]"]
    assert parse_arguments(["-c", str(config), *words, "--seed=010"]).argv() == [
        "--steps=12",
        '--job_name="007"',
        "--output_dir=/home/me/run",
        '--dataset.repo_id=["1.10", "b"]',
        '--dataset.root="1.10"',
        "--dataset.episodes=[10, 3]",
        "--seed=10",
    ]


def test_repeated_options_add_up(tmp_path):
    build(tmp_path / "data", [1] * 6, cameras=())

    def kept(folder):
        return [
            int(e["observation.state"][0, 0]) for e in roboreel.open(tmp_path / folder).episodes
        ]

    words = "--episodes 0-2 --episodes 2,5 --drop 0 --drop 2 --to v3.0 --to v2.1"
    assert (
        "--to takes one value"
        in command("convert", "data", "a", *words.split(), cwd=tmp_path).stderr
    )
    command("convert", "data", "b", "--split=val=1", "--split=val=4", cwd=tmp_path)
    assert (kept("a"), kept("b/val")) == ([1, 5], [1, 4])


@pytest.mark.parametrize(
    "words",
    [
        ["check", "missing", "--html", "."],
        ["check", "missing", "--html", "file/report.html"],
        ["sample", "missing", "--png", "file/a.png"],
        ["view", "missing", "--save", "."],
        ["convert", "missing", "file/copy"],
        ["convert", "missing", ""],
        ["poses", "missing", "--out-dir", "file/poses"],
        ["train", "--output_dir=file/run"],
        ["cache", "warm", "missing"],
    ],
)
def test_outputs_are_checked_before_the_data_is_opened(tmp_path, monkeypatch, words):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ROBOREEL_CACHE_DIR", str(tmp_path / "file/cache"))
    result = command(*words, cwd=tmp_path)
    assert result.returncode == 2
    assert "cannot be written" in result.stderr or "must be a path" in result.stderr


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["view", "--save"], "a.MCAP"),
        (["check", "--html"], "info.json"),
        (["sample", "--png"], "c.yaml"),
    ],
)
def test_a_report_never_replaces_a_recording(tmp_path, words, name):
    """As when a shell expands `--save *.mcap`."""
    build(tmp_path / "data")
    (tmp_path / name).write_text("precious")
    result = command(*words, name, "data", cwd=tmp_path)
    assert (result.returncode, (tmp_path / name).read_text()) == (2, "precious")
    assert "is kept" in result.stderr


def test_tildes_empty_lists_and_a_narrow_terminal(tmp_path, tmp_path_factory, monkeypatch):
    build(tmp_path / "data")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("compiled")))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command("check", "~/data", "--html=~/a.html", cwd=tmp_path)
    command("sample", "~/data", "--png=~/a.png", cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["a.html", "a.png", "data"]
    assert r"\xf6ffne" in command("inspect", "~/data").stdout
    assert command("check", "~/data", "--episodes", "").returncode == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_are_read_but_not_written(tmp_path):
    odd = os.fsdecode("数据".encode("gbk"))
    assert_rows(everything(build(tmp_path / "data").rename(tmp_path / odd)), range(12))
    write_mcap(tmp_path / f"{odd}.mcap", teleop(3))
    convert(Conversion(tmp_path / f"{odd}.mcap", mcap=TELEOP), tmp_path / "copy")
    assert roboreel.open(tmp_path / "copy").num_frames == 3
    with pytest.raises(roboreel.UsageError, match="not valid UTF-8"):
        roboreel.Writer(tmp_path / odd)


def test_check_does_not_blame_the_data_for_a_lack_of_memory(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise pa.ArrowMemoryError("malloc of size 64 failed")

    root = build(tmp_path, version="v2.1")
    monkeypatch.setattr(pq, "read_metadata", fail)
    with pytest.raises(MemoryError):
        check_path(str(root), None, None, None, lambda *_: None)


DISTURBED = """
import os, signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)

def press():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(1)

def swallow(then=lambda: None):
    try:
        press()
    except KeyboardInterrupt:
        then()

class Hook:
    def find_spec(self, name, *_):
        if name == "typer":
            {}

sys.meta_path.insert(0, Hook())
from roboreel._cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("event", "status"),
    [
        ("press()", 128 + signal.SIGINT),
        ("swallow()", 130),
        ("swallow(lambda: 1 / 0)", 130),
        ("swallow(threading.Event().wait)", 130),
        ("bytearray(1 << 60)", 1),
    ],
)
def test_ctrl_c_and_a_lack_of_memory_at_start_up(event, status):
    argv = [sys.executable, "-c", DISTURBED.format(event), "--version"]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == status
    assert result.stderr.count("\n") == result.stderr.count("not enough memory") == (status == 1)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_result_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        argv = [sys.executable, "-m", "roboreel", "cache", "--json"]
        result = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (result.returncode, result.stderr) == (1, "error: No space left on device.\n")


def test_episodes_with_a_space_between_them_name_no_folder(tmp_path):
    first, second = build(tmp_path / "a"), build(tmp_path / "b")
    result = command("convert", first, second, "--drop", 0, 1, cwd=tmp_path)
    assert (result.returncode, "with commas" in result.stderr) == (2, True)
    assert not (tmp_path / "1").exists()
