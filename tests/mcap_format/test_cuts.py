"""One long recording as many episodes."""

import json
import pickle

import numpy as np
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning, UsageError
from tests.fixtures import long_recording as long
from tests.fixtures.bags import write_bag, write_db3
from tests.fixtures.long_recording import JOINTS, MARKS, arm, at, said, seconds_of
from tests.fixtures.mcap import START, TOP, compressed, joints, ros, write_mcap
from tests.fixtures.reading import everything
from tests.fixtures.video import numbered, shown

TWO = {1: "start", 2: "success", 3: "start", 4.5: "failure"}


def opened(path, entries, in_time_order=True, **mapping):
    file = write_mcap(path / "day.mcap", entries, in_time_order=in_time_order, chunk_size=4096)
    return roboreel.open(file, mcap=JOINTS | mapping)


def spans(source):
    return [
        (*((time - START) / 1e9 for time in e.metadata["span"]), e.metadata["stop"])
        for e in source.episodes
    ]


def assert_true_to_stamps(source):
    for episode in source.episodes:
        assert episode.stamps.dtype == np.int64
        assert np.allclose(episode["observation.state"][:, 1], -seconds_of(episode), atol=1e-5)


def test_marked_episodes_equal_the_same_as_files(tmp_path):
    mapping = {"images": ["/top/image"], "actions": ["/commands.position"]}
    entries = arm(0, 6) + arm(0, 6, 50, "/commands") + long.camera(0, 6)
    marks = {1.013: "start", 2: "success", 2.5: "note", 3.02: "start", 4.5: "failure"}
    source = opened(tmp_path, entries + said("/episode", marks), episodes=MARKS, **mapping)
    assert spans(source) == [(1.013, 2, "success"), (3.02, 4.5, "failure")]
    assert source.episodes[1].metadata["file"] == str(tmp_path / "day.mcap")
    for number, (start, end, _) in enumerate(spans(source)):
        own = [entry for entry in entries if at(start) <= entry.time < at(end)]
        write_mcap(tmp_path / f"files/{number}.mcap", own)
    files = roboreel.open(tmp_path / "files", mcap=JOINTS | mapping)
    np.testing.assert_equal(everything(pickle.loads(pickle.dumps(source))), everything(files))
    assert shown(source.episodes[1][TOP]) == list(range(31, 45))
    assert_true_to_stamps(source)
    named = roboreel.open(
        tmp_path / "day.mcap", mcap=JOINTS | {"episodes": MARKS}, episodes=["day#1"]
    )
    assert spans(named) == [(3.02, 4.5, "failure")]


def test_only_some_stop_marks_may_be_kept(tmp_path):
    entries = arm(0, 5) + said("/episode", TWO)
    assert spans(opened(tmp_path, entries, episodes=MARKS | {"keep": "failure"})) == [
        (3, 4.5, "failure")
    ]
    with pytest.raises(DataError, match="Did you mean 'success'"):
        opened(tmp_path, entries, episodes=MARKS | {"keep": "sucess"})


def test_every_container_gives_the_same_samples(tmp_path):
    entries = arm(0, 5) + long.slide(0, 5) + long.wrench(0, 5, 200) + long.camera(0, 5)
    entries += said("/episode", TWO) + said("/task", {0: "pick", 4: "place"})
    mapping = JOINTS | {"episodes": MARKS, "task": {"topic": "/task"}, "images": ["/top/image"]}
    mapping["features"] = {
        "ee": {"tf": "tool", "in": "base"},
        "force": {"topic": "/wrench", "last": 9},
    }
    write_mcap(tmp_path / "a.mcap", entries)
    write_bag(tmp_path / "a.bag", entries)
    write_db3(tmp_path / "a", entries, definitions=False)
    first, *others = (
        everything(roboreel.open(tmp_path / n, mcap=mapping)) for n in ("a.mcap", "a.bag", "a")
    )
    assert first["task"] == ["pick"] * 20 + ["place"] * 5
    np.testing.assert_equal(others, [first, first])


def test_marks_without_a_partner_are_reported_on_every_opening(tmp_path):
    marks = {0.5: "failure", 1: "start", 2: "start", 3: "success", 4: "start"}
    write_mcap(tmp_path / "day.mcap", arm(0, 5) + said("/episode", marks))
    for _ in range(2):
        with pytest.warns(
            RoboreelWarning, match=r"without a start.*1.000 s.*another.*without a stop"
        ):
            source = roboreel.open(tmp_path, mcap=JOINTS | {"episodes": MARKS})
        assert spans(source) == [(2, 3, "success")]


def test_a_stop_may_have_the_time_of_a_start(tmp_path):
    marks = said("/episode", {0.5: "start", 1: "start", 2: "success"})
    marks += said("/episode", {0.5: "failure", 2: "start", 3: "failure"})
    with pytest.warns(RoboreelWarning, match=r"0.500 s .* at the same time"):
        source = opened(tmp_path, arm(0, 5) + marks, episodes=MARKS)
    assert spans(source) == [(1, 2, "success"), (2, 3, "failure")]


def test_a_misspelt_mark_shows_those_that_are_there(tmp_path):
    with pytest.raises(DataError, match=r"never says 'begin'. It has .*'start'"):
        opened(tmp_path, arm(0, 5) + said("/episode", TWO), episodes=MARKS | {"start": "begin"})


@pytest.mark.parametrize("times", [[0, 1, 2, 3, 4.5], long.ticks(0, 5, 10)])
def test_a_boolean_sent_on_change_or_all_the_time(tmp_path, times):
    flags = [
        long.plain("/on", at(t), "std_msgs/msg/Bool", 1 <= t < 2 or 3 <= t < 4.5) for t in times
    ]
    source = opened(tmp_path, arm(0, 5) + flags, episodes={"topic": "/on"})
    assert spans(source) == [(1, 2, False), (3, 4.5, False)]


@pytest.mark.parametrize(
    ("cuts", "expected"),
    [
        ({"start": 0, "stop": {"good": 1, "bad": "buttons[2]"}}, [(1, 2, "good"), (3, 4, "bad")]),
        ({"start": 0, "stop": 0}, [(1, 3, 0)]),
        ({"field": "buttons[0]"}, [(1, 1.3, False), (3, 3.3, False)]),
    ],
)
def test_buttons(tmp_path, cuts, expected):
    def joy(tenth):
        down = [tenth // 10 in seconds and tenth % 10 < 3 for seconds in ((1, 3), (2,), (4,))]
        arrays = np.zeros(2, np.float32), np.array(down, np.int32)
        return ros("/joy", at(tenth / 10), "sensor_msgs/msg/Joy", *arrays)

    entries = arm(0, 5) + [joy(tenth) for tenth in range(50)]
    assert spans(opened(tmp_path, entries, episodes={"topic": "/joy"} | cuts)) == expected


@pytest.mark.parametrize("cuts", [{"gap": 0.5}, {"gap": 0.5, "topic": "/commands"}])
def test_gaps(tmp_path, cuts):
    entries = arm(0, 5) + arm(1, 2, 10, "/commands") + arm(3, 4.5, 10, "/commands")
    source = opened(tmp_path, entries, episodes=cuts, actions=["/commands.position"], fps=None)
    assert source.fps == 10
    assert [seconds_of(e)[[0, -1]].tolist() for e in source.episodes] == [[1, 1.9], [3, 4.4]]
    assert_true_to_stamps(source)


def test_what_was_published_before_the_start_counts_across_splits(tmp_path):
    entries = arm(0, 6) + long.slide(0, 6) + said("/episode", TWO) + arm(0, 7, 1, "/slow")
    entries += [joints("/gripper", at(0.2), [7]), joints("/gripper", at(3.5), [8])]
    entries += said("/task", {0.1: "pick", 3.55: "place", 4.05: "pick"})
    for split, (start, end) in enumerate([(0, 1.5), (1.5, 4), (4, 7)]):
        own = [entry for entry in entries if at(start) <= entry.time < at(end)]
        write_mcap(tmp_path / f"bag/bag_{split}.mcap", own)
    listed = [f"bag_{split}.mcap" for split in range(3)]
    (tmp_path / "bag/metadata.yaml").write_text(
        json.dumps({"rosbag2_bagfile_information": {"relative_file_paths": listed}})
    )
    features = {
        "gripper": {"topic": "/gripper.position", "hold": True},
        "slow": "/slow.position[0]",
        "tool": {"tf": "tool", "in": "base"},
    }
    mapping = JOINTS | {"episodes": MARKS, "task": {"topic": "/task"}, "features": features}
    source = roboreel.open(tmp_path / "bag", mcap=mapping)
    first, second = source.episodes
    assert (first.length, second.length) == (10, 15)
    assert second["gripper"].tolist() == [7] * 5 + [8] * 10
    assert second["slow"].tolist() == [3] * 10 + [4] * 5
    assert np.allclose(second["tool"], [long.along(t, 0, 1) for t in seconds_of(second)])
    assert everything(source)["task"] == ["pick"] * 16 + ["place"] * 5 + ["pick"] * 4
    assert source.tasks == {0: "pick", 1: "place"}


def test_a_task_that_comes_late_needs_an_initial(tmp_path):
    entries = arm(0, 1) + said("/task", {0.25: "pick"})
    with pytest.raises(DataError, match=r"/task first speaks 0\.250 s after"):
        opened(tmp_path, entries, task={"topic": "/task"})
    source = opened(tmp_path, entries, task={"topic": "/task", "initial": "wait"})
    assert source.episodes[0]["task"].tolist() == ["wait"] * 3 + ["pick"] * 7


def test_a_task_that_follows_the_start_mark_warns(tmp_path):
    entries = arm(0, 5) + said("/episode", TWO) + said("/task", {0: "pick", 3.02: "place"})
    with pytest.warns(RoboreelWarning, match=r"0\.020 s after.*'pick'.*offset: -0\.1\."):
        late = opened(tmp_path, entries, episodes=MARKS, task={"topic": "/task"})
    assert late.episodes[1]["task"].tolist()[:2] == ["pick", "place"]
    source = opened(tmp_path, entries, episodes=MARKS, task={"topic": "/task", "offset": -0.1})
    assert [episode.tasks for episode in source.episodes] == [["pick"], ["place"]]


def test_marks_without_a_header_are_put_on_the_header_clock(tmp_path):
    entries = [
        joints("/joint_states", at(t), [t, -t], stamp=at(t - 50)) for t in long.ticks(0, 5, 100)
    ]
    source = opened(tmp_path, entries + said("/episode", TWO), episodes=MARKS, clock="header")
    assert spans(source) == [(-49, -48, "success"), (-47, -45.5, "failure")]
    assert source.episodes[1]["observation.state"][0, 0] == 3


def simulated(start, stop, wall=0):
    """Joints whose headers are on a simulator's clock, which starts at 1,000 s."""
    return [
        joints("/joint_states", at(wall + t), [t, -t], stamp=at(1000 + t) - START)
        for t in long.ticks(start, stop, 100)
    ]


GRIPS = {0: 1.0, 1.45: 2.0, 3.45: 3.0}
GRIPPERS = {
    "/grip.data": [long.plain("/grip", at(t), "std_msgs/msg/Float64", x) for t, x in GRIPS.items()],
    "/grip.position": [joints("/grip", at(t), [x], stamp=0) for t, x in GRIPS.items()],
}


@pytest.mark.parametrize("selector", GRIPPERS)
def test_held_values_without_stamps_are_put_on_the_header_clock(tmp_path, selector):
    entries = simulated(0, 5) + GRIPPERS[selector] + said("/episode", TWO)
    features = {"grip": {"topic": selector, "hold": True}}
    source = opened(tmp_path, entries, episodes=MARKS, clock="header", features=features)
    assert everything(source)["grip"].ravel().tolist() == [1] * 5 + [2] * 10 + [3] * 10


@pytest.mark.parametrize(("ours", "theirs"), [("header", "log"), ("log", "header")])
def test_held_values_on_another_clock_are_refused(tmp_path, ours, theirs):
    grip = {"topic": "/grip.position", "hold": True, "initial": 0, "clock": theirs}
    entries = simulated(0, 5) + GRIPPERS["/grip.position"]
    with pytest.raises(DataError, match="Give them one clock"):
        everything(opened(tmp_path, entries, clock=ours, features={"grip": grip}))


def test_a_latched_value_may_be_stamped_long_ago(tmp_path):
    latched = [joints("/grip", at(t), [7], stamp=at(-9000)) for t in (0, 3)]
    features = {"grip": {"topic": "/grip.position", "hold": True}}
    source = opened(tmp_path, arm(0, 5) + latched, clock="header", features=features)
    assert (source.episodes[0]["grip"] == 7).all()


def test_resets_in_the_headers_alone_are_not_passed_over(tmp_path):
    entries, cuts = simulated(0, 2) + simulated(0, 2, wall=2), {"clock_reset": True}
    with pytest.raises(DataError, match="Set clock: header"):
        opened(tmp_path, entries, episodes=cuts)
    assert len(opened(tmp_path, entries, episodes=cuts, clock="header").episodes) == 2


def video_packets(count):
    import av

    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width, encoder.pix_fmt, encoder.framerate = 64, 96, "yuv420p", 10
    encoder.options = {"x264-params": "keyint=250:scenecut=0:bframes=0"}
    frames = [av.VideoFrame.from_ndarray(numbered(n), format="rgb24") for n in range(count)]
    return [bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame)]


def test_a_video_is_decoded_from_a_keyframe_before_the_start(tmp_path):
    video = [compressed("/top", at(n / 10), d, "h264") for n, d in enumerate(video_packets(50))]
    entries = arm(0, 5) + video + said("/episode", TWO)
    source = opened(tmp_path, entries, episodes=MARKS, images=["/top"])
    assert shown(everything(source)[TOP]) == [*range(10, 20), *range(30, 45)]


@pytest.mark.parametrize("clock", ["log", "header"])
def test_a_clock_that_steps_back(tmp_path, clock):
    entries, packets = [], iter(video_packets(60))
    for run, seconds in enumerate((2, 1, 3)):
        own = arm(0, seconds, first=100 * run) + long.slide(0, seconds)[run > 0 :]
        own += [
            compressed("/top", at(t), next(packets), "h264") for t in long.ticks(0, seconds, 10)
        ]
        own += said("/task", {0: f"run {run}"} if run < 2 else {})
        wall = 10**9 * (0, 2, 3)[run] * (clock == "header")
        entries += [e._replace(time=e.time + wall) for e in sorted(own, key=lambda e: e.time)]
    mapping = {"images": ["/top"], "task": {"topic": "/task"}, "clock": clock}
    mapping["features"] = {"tool": {"tf": "tool", "in": "base"}}
    with pytest.raises(DataError, match="clock_reset: true"):
        opened(tmp_path, entries, in_time_order=False, **mapping)
    source = opened(tmp_path, entries, False, episodes={"clock_reset": True}, **mapping)
    assert [episode.length for episode in source.episodes] == [20, 10, 30]
    assert [episode.tasks for episode in source.episodes] == [["run 0"], ["run 1"], ["run 1"]]
    assert shown(everything(source)[TOP]) == list(range(60))
    assert_true_to_stamps(source)
    for run, episode in enumerate(source.episodes):
        assert episode["observation.state"][0, 0] == 100 * run
        assert np.allclose(episode["tool"], [long.along(t, 0, 1) for t in seconds_of(episode)])


ROWS = [("day.mcap", 1, 2, "success", "pick", 0.5), ("day", 3, 4.5, "failure", "place", 2)]
COLUMNS = ("file", "start", "end", "stop", "task", "score")


def as_table(delimiter, time):
    rows = [COLUMNS, *((file, time(start), time(end), *rest) for file, start, end, *rest in ROWS)]
    return "\n".join(delimiter.join(map(str, row)) for row in rows)


TABLES = {
    "plain.csv": as_table(",", str),
    "nanoseconds.tsv": as_table("\t", at),
    "excel.csv": "\ufeff\r\nStart; End;stop;task;score;\r\n1;2,0;success;pick;0,5\r\n;;\r\n"
    "3;4,5;failure;place;2",
    "named.csv": "sep=;\n" + as_table(";", str).replace("0.5", "5e-01"),
    "lines.jsonl": "".join(
        json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\r\n" for row in ROWS
    ),
    "seconds.json": json.dumps(
        [dict(zip(COLUMNS, (f, at(a) / 1e9, at(b) / 1e9, *r), strict=True)) for f, a, b, *r in ROWS]
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(tmp_path, name):
    (tmp_path / name).write_text(TABLES[name], encoding="utf-8")
    (tmp_path / "m.yaml").write_text(json.dumps(JOINTS | {"episodes": {"table": name}}))
    source = roboreel.open(write_mcap(tmp_path / "day.mcap", arm(0, 5)), mcap=tmp_path / "m.yaml")
    assert spans(source) == [(1, 2, "success"), (3, 4.5, "failure")]
    assert [(e.tasks, e.metadata["score"]) for e in source.episodes] == [
        (["pick"], 0.5),
        (["place"], 2),
    ]
    assert_true_to_stamps(source)


@pytest.mark.parametrize("name", ["day", "monday/day/day.db3", "day.db3", "bags/monday/day"])
def test_a_row_may_name_a_bag_as_it_is_seen_on_disk(tmp_path, name):
    write_db3(tmp_path / "bags/monday/day", arm(0, 2, 10))
    write_db3(tmp_path / "bags/other", arm(0, 2, 10, first=100))
    (table := tmp_path / "spans.csv").write_text(f"file,start,end\n{name},1,2\nother,0,1\n")
    source = roboreel.open(tmp_path / "bags", mcap=JOINTS | {"episodes": {"table": table}})
    assert [episode["observation.state"][0, 0] for episode in source.episodes] == [1, 100]


def test_a_span_that_is_too_long_or_too_short_is_blamed(tmp_path):
    (table := tmp_path / "spans.csv").write_text("start,end\n1,30\n")
    with pytest.warns(RoboreelWarning, match="25.01 s early, and no stream fills"):
        everything(opened(tmp_path, arm(0, 5), episodes={"table": table}))
    table.write_text("start,end\n1.002,1.005\n")
    with pytest.raises(DataError, match="lasts only 3 ms, and messages come every 10 ms"):
        opened(tmp_path, arm(0, 5), episodes={"table": table})


def test_a_spreadsheet_is_refused_by_name(tmp_path):
    (table := tmp_path / "spans.xlsx").write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(DataError, match="CSV UTF-8"):
        opened(tmp_path, arm(0, 1), episodes={"table": table})


def test_an_edited_table_is_read_again(tmp_path):
    file, table = write_mcap(tmp_path / "day.mcap", arm(0, 5)), tmp_path / "spans.csv"
    for start in (1, 2):
        table.write_text(f"start,stop\n{start},{start + 1}\n")
        source = roboreel.open(file, mcap=JOINTS | {"episodes": {"table": table}})
        assert roboreel.statistics(source)["observation.state"]["min"][0] == start


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("from,to\n1,2", "line 1 should name the columns start and end"),
        ("start,end\n1,2\n3,", "line 3: end should be a number"),
        ("start,end\n2,1", "not after its start"),
        ("start,end\n1,5,2,5", "has 4 cells"),
        ("start,end\n1.7E+18,1.8E+18", "spreadsheet"),
        ("start,end\n1,2\n60,70", "line 3: the span from 60 to 70 lies in no recording"),
        ("start,end,file\n1,2,dai", "Did you mean 'day'"),
        ("start,end\n", "lists no span"),
    ],
)
def test_bad_tables(tmp_path, text, fault):
    (tmp_path / "spans.csv").write_text(text)
    with pytest.raises(DataError, match=fault):
        opened(tmp_path, arm(0, 5), episodes={"table": tmp_path / "spans.csv"})


def test_spans_that_overlap_warn(tmp_path):
    (tmp_path / "spans.csv").write_text("start,end\n1,3\n3,4\n3.5,5\n")
    with pytest.warns(RoboreelWarning, match=r"line 4 overlaps .*line 3"):
        opened(tmp_path, arm(0, 5), episodes={"table": tmp_path / "spans.csv"})


def test_times_that_fit_in_two_ways_are_not_guessed(tmp_path):
    entries = [entry._replace(time=entry.time - START) for entry in arm(1, 5)]
    cuts = {"table": tmp_path / "spans.csv"}
    cuts["table"].write_text("start,end\n2,3\n")
    with pytest.raises(DataError, match="both as elapsed and as seconds"):
        opened(tmp_path, entries, episodes=cuts)
    for times, first in (("elapsed", 3), ("seconds", 2)):
        source = opened(tmp_path, entries, episodes=cuts | {"times": times})
        assert source.episodes[0]["observation.state"][0, 0] == first


@pytest.mark.parametrize(
    "cuts", [{}, {"topic": "/episode", "start": "start"}, {"table": "a.csv", "gap": 1}, {"gap": 0}]
)
def test_settings_that_do_not_fit(tmp_path, cuts):
    with pytest.raises(UsageError, match=r"mcap\.episodes"):
        opened(tmp_path, arm(0, 1), episodes=cuts)
