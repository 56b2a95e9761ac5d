"""Each planted defect gets its own hint, and the sound episodes none."""

import json
import re

import numpy as np
import pytest

from roboreel._tools.check.targets import check_path
from tests.fixtures.browser import drawn, needs_browser
from tests.fixtures.lerobot import FRONT, build, set_columns, vectors
from tests.fixtures.reading import command
from tests.fixtures.video import numbered, write_video

FPS, LENGTH = 20, 100
PLANTED = {
    1: "idle_share",
    3: "jerk_ratio",
    5: "largest_jump",
    6: "frozen_share",
    8: "dark_share",
    9: "length_ratio",
    11: "lag_seconds",
    12: "duplicate_of",
    13: "duplicate_of",
}


def reach(episode):
    """Three joints in different units, a gripper that snaps, and a sensor that only has noise."""
    random, time = np.random.default_rng(episode), np.arange(LENGTH)[:, None] / FPS
    joints = np.sin(random.uniform(1.5, 3, 3) * time + random.uniform(0, 6, 3)) * [1, 90, 0.02]
    return np.hstack([joints, time > 2, random.normal(0, 1e-3, time.shape)])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    actions, noise = [reach(n) for n in range(16)], np.random.default_rng(0).normal
    actions[1][40:, :3] = actions[1][40, :3]
    actions[3][:, 1] += noise(0, 2, LENGTH)
    actions[5][50:, 2] += 0.04
    actions[9] = actions[9][:30]
    actions[12] = actions[0] * noise(1, 1e-5, (LENGTH, 5))
    actions[13] = actions[2][8:]
    lengths = list(map(len, actions))
    root = build(tmp_path_factory.mktemp("planted"), lengths, "v2.1", fps=FPS, width=5)
    for n, path in enumerate(sorted(root.glob("data/*/*"))):
        state = actions[n][(np.arange(lengths[n]) - (7 if n == 11 else 2)).clip(0)]
        columns = {"action": actions[n], "observation.state": state}
        set_columns(path, {key: vectors(each.astype("f4")) for key, each in columns.items()})
    videos = sorted(root.rglob("*.mp4"))
    write_video(videos[6], [min(n, 60) for n in range(LENGTH)], FPS)
    write_video(videos[8], [numbered(n) // (16 if n < 30 else 1) for n in range(LENGTH)], FPS)
    return root


def test_planted_defects_are_measured_and_named(root):
    result = command("check", root, "--json")
    summary = json.loads(result.stdout)
    scores = summary["scores"]
    assert (result.returncode, summary["leave_out"]) == (0, [])
    assert sorted(summary["consider_dropping"]) == list(PLANTED)
    assert all(name in scores[episode]["hints"] for episode, name in PLANTED.items())
    assert not {finding["episode"] for finding in summary["findings"]} & {1, 3, 8, 9, 11, 12, 13}
    known = {1: 0.55, 6: 0.4, 8: 0.3, 9: 0.3, 11: 0.35, 12: 0, 13: 2}
    assert {n: scores[n][PLANTED[n]] for n in known} == pytest.approx(known, abs=0.03)
    assert scores[0]["lag_seconds"] == 0.1
    printed = re.findall(r"hint: episode (\d+)", command("check", root).stdout)
    assert list(map(int, printed)) == summary["consider_dropping"][:5]


def test_episodes_too_short_to_measure_have_no_motion_scores(tmp_path):
    report = check_path(str(build(tmp_path, [1, 2, 2])), None, None, None, lambda *_: None)
    assert [each.idle_share for each in report.scores] == [None] * 3


@needs_browser
def test_the_page_sorts_and_lists_what_is_ticked(root, tmp_path):
    page = tmp_path / "report.html"
    assert command("check", root, "--html", page).returncode == 0
    clicks = ['[data-key="dark_share"]', *(f'[aria-label="drop episode {n}"]' for n in (1, 4))]
    script = "".join(f"document.querySelector('{each}').click();" for each in clicks)
    page.write_text(f"{page.read_text('utf-8')}<script>{script}</script>", "utf-8")
    shown = drawn(page)
    assert "<code>--drop 3,4,5,6,8,9,11,12,13</code>" in shown
    assert re.search(r'aria-label="drop episode (\d+)"', shown)[1] == "8"
    worst = shown.partition('class="worst"')[2].partition("<h2>")[0]
    assert "a camera is dark 30% of the time" in worst
    assert worst.count(f'alt="{FRONT}"') == 3
