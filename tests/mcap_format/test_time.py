"""Clocks that jump, and frames that the grid repeats or skips."""

import numpy as np
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning
from roboreel._formats.messages.jumps import steps_back
from roboreel._formats.messages.overview import describe_recordings
from roboreel._tools.check.targets import check_path
from tests.fixtures.mcap import (
    JSON,
    MS,
    START,
    TOP,
    as_json,
    compressed,
    joints,
    write_mcap,
)
from tests.fixtures.video import numbered, shown, still

COUNTING = {"actions": ["/n"]}
FILMED = {"states": ["/n"], "images": ["/top/image/compressed"]}


def counted(path, times):
    """Message n holds n, and is logged at the n-th of these milliseconds."""
    entries = [as_json("/n", START + int(time) * MS, n) for n, time in enumerate(times)]
    return write_mcap(path, entries, in_time_order=False)


def stepping(by, count=200, at=100):
    return [10 * n + by * (n >= at) for n in range(count)]


@pytest.mark.parametrize("back", [15, 35, 60, 995, 1000, 1500, 3_600_000])
def test_a_clock_that_steps_back_is_an_error_that_names_the_place(tmp_path, back):
    with pytest.raises(DataError, match=r"log clock goes back by .* message 100 of /n in .*a.mcap"):
        roboreel.open(counted(tmp_path / "a.mcap", stepping(-back)), mcap=COUNTING)


def test_a_simulator_that_resets_does_not_spoil_the_rate_of_the_others(tmp_path):
    counted(tmp_path / "resets.mcap", [100 * n for run in range(58) for n in range(9 + run % 7)])
    counted(tmp_path / "steady.mcap", range(0, 3000, 100))
    with pytest.raises(DataError, match="57 times"):
        roboreel.open(tmp_path, mcap=COUNTING)
    assert roboreel.open(tmp_path, mcap=COUNTING, exclude_episodes=["resets"]).fps == 10
    with pytest.warns(RoboreelWarning, match="mixes its runs"):
        roboreel.mcap.episodes(tmp_path)[0].column("/n")


def test_a_second_run_on_a_channel_of_its_own(tmp_path):
    entries = [
        as_json("/n", START + 10 * n * MS, n)._replace(kind=JSON._replace(name=name))
        for name in ("First", "Second")
        for n in range(50)
    ]
    with pytest.raises(DataError, match=r"goes back by 0.490 s"):
        roboreel.open(write_mcap(tmp_path / "a.mcap", entries, in_time_order=False), mcap=COUNTING)


def test_a_clock_that_runs_on_reads_the_same_file(tmp_path):
    entries = [
        joints("/j", START + time * MS, [n], stamp=START + 10 * n * MS)
        for n, time in enumerate(stepping(-995))
    ]
    path = write_mcap(tmp_path / "a.mcap", entries, in_time_order=False)
    source = roboreel.open(path, mcap={"actions": ["/j.position"], "clock": "header"})
    assert source.episodes[0]["action"].tolist() == list(range(200))


@pytest.mark.parametrize(
    "order",
    [
        [*range(100, 200), *range(100)],
        [*range(20), *range(70, 200), *range(20, 70)],
        [*range(5), *range(6, 90), 5, *range(90, 200)],
        [n ^ 1 for n in range(200)],
        list(range(199, -1, -1)),
        np.random.default_rng(0).permutation(200).tolist(),
    ],
)
def test_messages_that_only_lie_out_of_order_are_sorted(tmp_path, order):
    entries = [as_json("/n", START + 10 * n * MS, n) for n in order]
    source = roboreel.open(
        write_mcap(tmp_path / "a.mcap", entries, in_time_order=False), mcap=COUNTING
    )
    assert source.episodes[0]["action"].tolist() == list(range(200))


@pytest.mark.parametrize("jitter", [0.2, 0.3, 0.7, 2, 10])
def test_jitter_is_no_step(jitter):
    times = np.arange(20_000) + np.random.default_rng(0).normal(0, jitter, 20_000)
    assert not steps_back((times * MS).astype(np.int64)).size


@pytest.mark.parametrize("settings", [{}, {"fps": 100}, {"anchor": "/n"}])
@pytest.mark.parametrize("seconds", [3600, 4 * 86_400, 10**9])
def test_a_leap_forward_is_refused(tmp_path, settings, seconds):
    with pytest.raises(DataError, match=f"jumps forward by {seconds:,} s .* after 100 messages"):
        roboreel.open(
            counted(tmp_path / "a.mcap", stepping(1000 * seconds)), mcap=COUNTING | settings
        )


def test_a_pause_only_warns(tmp_path):
    with pytest.warns(RoboreelWarning, match="a gap of 60,010 ms"):
        source = roboreel.open(
            counted(tmp_path / "a.mcap", stepping(60_000)), mcap=COUNTING | {"fps": 100}
        )
    assert source.num_frames == 6200


@pytest.fixture
def out_of_phase(tmp_path):
    """A complete 25 Hz camera with jitter, whose numbers start half a frame later."""
    jitter = np.random.default_rng(0).integers(-4 * MS, 4 * MS, 60).tolist()
    entries = [
        compressed("/top/image/compressed", START + 40 * k * MS + late, still(numbered(k), "PNG"))
        for k, late in enumerate(jitter)
    ]
    entries += [as_json("/n", START + (20 + 10 * n) * MS, n) for n in range(240)]
    return write_mcap(tmp_path / "a.mcap", entries)


def test_repeated_and_skipped_frames_warn_and_the_steps_stay(out_of_phase):
    with pytest.warns(RoboreelWarning, match="Set phase: camera") as caught:
        episode = roboreel.open(out_of_phase, mcap=FILMED).episodes[0]
    moves = np.diff(shown(episode[TOP]))
    counts = f"{sum(moves == 0)} frames repeated and {sum(moves == 2)} skipped"
    assert counts in str(caught[0].message)
    assert episode["observation.state"].tolist() == list(range(0, 236, 4))
    report = check_path(str(out_of_phase), FILMED, None, None, lambda *_: None)
    assert any(counts in finding.message for finding in report.findings)


def test_the_suggested_phase_shows_each_frame_once(out_of_phase):
    described = describe_recordings(roboreel.mcap.episodes(out_of_phase), lambda *_: None)
    mapping = described["mcap"]
    assert mapping["phase"] == "camera"
    frames = shown(roboreel.open(out_of_phase, mcap=mapping).episodes[0][TOP])
    assert frames[:58] == list(range(1, 59))
