import json
import os
import re

import numpy as np
import pytest

import roboreel
from roboreel._tools.check.findings import REMEDIES
from roboreel._tools.check.targets import check_path
from tests.fixtures.arrays import write_hdf5
from tests.fixtures.browser import drawn, needs_browser
from tests.fixtures.configs import write_config
from tests.fixtures.lerobot import (
    DATA,
    FRONT,
    TASKS,
    add_column,
    build,
    set_columns,
    set_info,
    state,
    vectors,
    write_lines,
)
from tests.fixtures.mcap import AIRBOT, MS, START, TELEOP, airbot, joints, teleop, write_mcap
from tests.fixtures.reading import command, everything
from tests.fixtures.video import numbered, write_video


def findings(path, mcap=None, **options):
    report = check_path(str(path), mcap, None, None, lambda *_: None, **options)
    assert {finding.code for finding in report.findings} <= REMEDIES.keys()
    return {(finding.code, finding.episode) for finding in report.findings}


def test_healthy_data_gives_no_noise(tmp_path):
    assert findings(build(tmp_path / "a", [30, 40], gop=5)) == set()
    assert findings(write_mcap(tmp_path / "b.mcap", teleop()), TELEOP) == set()
    assert findings(airbot(tmp_path / "c.mcap"), AIRBOT) == {("constant-dimension", None)}


def test_real_recordings_give_no_false_alarms(shared):
    for root in (shared / "lerobot").iterdir():
        report = check_path(str(root), None, None, None, lambda *_: None)
        errors = [finding.code for finding in report.findings if finding.severity == "error"]
        lacks_a_camera = root.name in ("v20-gr00t-gr1-sim", "v30-rerun-apple-novideo")
        assert errors == ["absent-feature"] * lacks_a_camera
        assert not {finding.code for finding in report.findings} & {
            "frozen-camera",
            "black-frames",
            "quaternion-flip",
            "jump",
        }, report.findings


def test_every_finding_is_reported_and_the_rest_loads(tmp_path):
    build(tmp_path, [20] * 8, "v2.1")
    rows, videos = sorted(tmp_path.glob("data/*/*")), sorted(tmp_path.rglob("*.mp4"))
    values = state(range(20))
    write_video(videos[0], range(19), 10)
    videos[1].write_bytes(b"junk" * 500)
    set_columns(rows[2], {"action": vectors(np.where(values == 3, np.nan, values))})
    set_columns(rows[3], {"action": vectors(np.where(values == 9, 900, values))})
    write_video(videos[4], [0 * numbered(0)] * 20, 10)
    write_video(videos[5], [7] * 20, 10)
    set_columns(
        rows[7],
        {
            "observation.state": vectors(state(range(120, 140))),
            "action": vectors(-state(range(120, 140))),
            "task_index": [2] * 20,
        },
    )
    write_lines(
        tmp_path / "meta/tasks.jsonl",
        [{"task_index": n, "task": text} for n, text in enumerate([*TASKS, " "])],
    )
    write_lines(
        tmp_path / "meta/episodes.jsonl", [{"episode_index": n, "length": 20} for n in range(8)]
    )
    (tmp_path / "meta/stats.json").write_text(json.dumps({"action": {"q99": [1, 2, 3]}}))
    set_info(tmp_path, total_frames=1)
    codes = ["frame-count", "undecodable", "non-finite", "jump", "black-frames", "frozen-camera"]
    others = {
        ("duplicate-episode", 7),
        ("empty-task", 7),
        ("stored-statistics", None),
        ("stale-totals", None),
    }
    assert findings(tmp_path) == {*zip(codes, range(6), strict=True), *others}
    assert findings(tmp_path, quick=True) == {
        ("frame-count", 0),
        ("undecodable", 1),
        ("stale-totals", None),
    }

    result = command("check", tmp_path)
    assert (result.returncode, result.stderr) == (1, "")
    assert "--drop 0,1,2" in result.stdout
    with pytest.warns(roboreel.RoboreelWarning):
        kept = roboreel.open(
            tmp_path, episodes=json.loads(command("check", tmp_path, "--json").stdout)["keep"]
        )
    assert len(everything(kept)["index"]) == 100
    assert command("check", tmp_path, "--episodes", "3-7").returncode == 0


def test_quaternion_flips(tmp_path):
    half = np.linspace(0.1, 1, 30)
    pose = np.c_[half, np.outer(np.sin(half), [0.48, 0.6, 0.64]), np.cos(half)]
    pose[17:, 1:] *= -1
    add_column(build(tmp_path, [30], cameras=[]), "pose", "float32", [5], pose.tolist())
    assert findings(tmp_path) == {("quaternion-flip", 0)}


def test_mcap_timing(tmp_path):
    def episode(number, times=range(0, 3000, 10), lag=0, value=lambda time: time):
        entries = [
            joints("/j", START + t * MS, [number + value(t) / 1000], stamp=START + (t - lag) * MS)
            for t in times
        ]
        return write_mcap(tmp_path / f"{number}.mcap", entries, chunk_size=5000)

    episode(0)
    episode(1, [*range(0, 1000, 10), *range(1200, 3000, 10)])
    episode(2, [*range(0, 2000, 10), *range(2000, 4000, 14)])
    episode(3, lag=700)
    episode(4, value=lambda time: 1000 if 1000 < time < 1600 else time)
    os.truncate(path := episode(5), path.stat().st_size // 2)
    write_mcap(tmp_path / "6.mcap", [joints("/other", START, [1])])
    expected = {
        ("gap", 1),
        ("rate-drift", 2),
        ("clock-skew", 3),
        ("stale-values", 4),
        ("cut-off", 5),
        ("missing-topic", 6),
    }
    assert findings(tmp_path, {"actions": ["/j.position"], "fps": 25}) - {("jump", 4)} == expected


def test_configs_and_datasets_that_do_not_open(tmp_path):
    assert (
        command("check", write_config(tmp_path, {"norm_default_mode": "z-score"})).returncode == 0
    )
    (tmp_path / "data" / DATA).write_bytes(b"")
    assert "empty-file" in command("check", tmp_path / "robot.yaml").stdout
    (tmp_path / "data/meta/info.json").write_text("{")
    assert findings(tmp_path / "data") == {("bad-metadata", None)}


HOSTILE = "</script><img src=x onerror=\"document.title='run'\">\x1b[2J[bold]"


@needs_browser
def test_the_report_draws_itself_and_text_stays_text(tmp_path):
    root, page = build(tmp_path / "data", version="v2.1"), tmp_path / "report.html"
    write_lines(
        root / "meta/tasks.jsonl", [{"task_index": n, "task": HOSTILE + "!" * n} for n in (0, 1)]
    )
    write_lines(root / "meta/episodes.jsonl", [{"episode_index": n} for n in range(3)])
    assert command("check", root, "--html", page).returncode == 0
    shown = drawn(page)
    assert "<title>roboreel check</title>" in shown
    assert shown.count("&lt;/script&gt;&lt;img src=x") == 3
    assert len(re.findall(r"<h3>Episode \d", shown)) == 3
    assert f'alt="{FRONT}"' in shown
    for result in (command("inspect", root), command("sample", root)):
        assert "\x1b" not in result.stdout
        assert "[bold]" in result.stdout


def test_many_like_warnings_are_counted_and_every_error_is_printed(tmp_path):
    arrays = {}
    for n in range(8):
        arrays[f"data/demo_{n}/actions"] = np.array([[n], [np.nan], [1.0]])
        arrays[f"data/demo_{n}/obs/front"] = np.zeros((3, 16, 16, 3), np.uint8)
    write_hdf5(tmp_path / "data.hdf5", arrays)
    (tmp_path / "options.yaml").write_text("fps: 20")
    said = command("check", tmp_path / "data.hdf5", "-c", tmp_path / "options.yaml").stdout
    assert said.count("error [non-finite]") == 8
    assert said.count("is black in") == 5
    assert "And 3 more for observation.images.front." in said
    report = roboreel.check(roboreel.open(tmp_path / "data.hdf5", options={"fps": 20}))
    assert sum(finding.code == "black-frames" for finding in report.findings) == 8
    assert re.fullmatch(r"<Report on \S+: episodes 8, errors 8, warnings \d+>", repr(report))
