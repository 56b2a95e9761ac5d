"""What `inspect` and `check` show of one long recording."""

import json
import re

import numpy as np
import pytest

import roboreel
from tests.fixtures import long_recording as long
from tests.fixtures.browser import drawn, needs_browser
from tests.fixtures.long_recording import JOINTS, MARKS, arm, at, said
from tests.fixtures.mcap import ros, write_mcap
from tests.fixtures.reading import command


def joy(tenth):
    down = np.array([tenth in (20, 45), tenth in (10, 30), tenth == 12], np.int32)
    return ros("/joy", at(tenth / 10), "sensor_msgs/msg/Joy", np.zeros(2, np.float32), down)


MARKED = {
    "texts": said("/episode", {1: "start", 2: "success", 3: "start", 4.5: "failure"}),
    "boolean": [
        long.plain("/recording", at(t), "std_msgs/msg/Bool", t in (1, 3)) for t in (1, 2, 3, 4.5)
    ],
    "buttons": [joy(tenth) for tenth in range(50)],
}


@pytest.mark.parametrize("marks", MARKED)
def test_the_suggested_mapping_uses_the_marks_the_task_and_the_tree(tmp_path, marks):
    entries = arm(0, 5) + long.slide(0, 5) + said("/task", {0: "stop the ball"}) + MARKED[marks]
    file = write_mcap(tmp_path / "day.mcap", entries)
    shown = command("inspect", file).stdout
    assert "TF tree:\n  base\n    hand\n      tool (static)\nlikely episode marks" in shown
    (tmp_path / "m.yaml").write_text(shown[shown.index("mcap:") :])
    source = roboreel.open(file, mcap=tmp_path / "m.yaml")
    assert [e.metadata["span"] for e in source.episodes] == [(at(1), at(2)), (at(3), at(4.5))]
    assert source.episodes[1]["ee"][0].tolist() == long.along(3, 0, 1)
    assert source.tasks == {0: "stop the ball"}


def test_no_feature_is_suggested_that_would_cut_most_of_the_recording_away(tmp_path):
    file = write_mcap(tmp_path / "day.mcap", arm(0, 5) + long.slide(0, 1) + long.wrench(2, 3, 250))
    (tmp_path / "m.yaml").write_text(command("inspect", file, "--mapping").stdout)
    assert roboreel.open(file, mcap=tmp_path / "m.yaml").episodes[0].length == 500


def test_a_mark_is_suggested_once(tmp_path):
    marks = said("/episode", {1: "start", 2: "success", 3: "start ", 4: "success "})
    shown = command("inspect", write_mcap(tmp_path / "day.mcap", arm(0, 5) + marks), "--mapping")
    assert "start: start\n    stop: [success]\n" in shown.stdout


@needs_browser
def test_the_report_draws_topics_gaps_and_cuts(tmp_path):
    entries = arm(0, 2.2) + arm(2.8, 5) + MARKED["texts"] + said("/episode", {4.8: "start"})
    file, page = write_mcap(tmp_path / "day.mcap", entries), tmp_path / "report.html"
    (tmp_path / "m.yaml").write_text(json.dumps(JOINTS | {"episodes": MARKS}))
    result = command("check", file, "-c", tmp_path / "m.yaml", "--html", page, "--json")
    assert [finding["code"] for finding in json.loads(result.stdout)["findings"]] == [
        "unpaired-mark"
    ]
    text = drawn(page)
    assert 'title="episode 1, failure: 3 to 4.5 s"' in text
    assert ">1, failure</a>" in text
    assert re.findall(r'<span style="left: [\d.]+%">([\d.]+)<', text)[:3] == ["0", "0.5", "1"]
    for tip in ("gap: 2.19 to 2.8 s", "messages: 4.8 to 4.8 s"):
        assert f"<title>{tip}</title>" in text
