import pickle

import numpy as np
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning, UsageError
from tests.fixtures.mcap import (
    AIRBOT,
    ENV_CAMERA,
    MS,
    START,
    TELEOP,
    TOP,
    airbot,
    airbot_folder,
    as_json,
    compressed,
    joints,
    raw_image,
    teleop,
    write_mcap,
)
from tests.fixtures.reading import everything
from tests.fixtures.video import numbered, shown, still

STATE = "observation.state"


def ramp(topic, times, value=lambda time: time):
    """A topic that holds its own time in milliseconds."""
    return [as_json(topic, START + time * MS, [value(time)]) for time in times]


@pytest.fixture
def read(tmp_path):
    def read(entries, **mapping):
        return everything(roboreel.open(write_mcap(tmp_path / "a.mcap", entries), mcap=mapping))

    return read


def test_a_dropped_frame_repeats_and_shifts_nothing(tmp_path):
    write_mcap(tmp_path / "0.mcap", teleop())
    write_mcap(tmp_path / "1.mcap", teleop(missing=[5]))
    with pytest.warns(
        RoboreelWarning,
        match=r"episode 1 .*/top/image/compressed has a gap of 80 ms.*1 frames are repeated",
    ):
        source = roboreel.open(tmp_path, mcap=TELEOP)
    batch = everything(pickle.loads(pickle.dumps(source)), cache=True)
    assert source.fps == 25
    assert shown(batch[TOP]) == [*range(50), *range(5), 4, *range(6, 50)]
    np.testing.assert_array_equal(
        batch[STATE][:50], (4 * np.arange(50)[:, None] + np.arange(3) / 16).astype("f"), strict=True
    )
    np.testing.assert_array_equal(batch["timestamp"][50:], (np.arange(50) / 25).astype("f"))
    assert everything(roboreel.open(tmp_path, mcap=TELEOP, episodes=[0]))["index"].tolist() == list(
        range(50)
    )


@pytest.mark.parametrize("base", [True, False])
def test_lock_step_is_paired_step_for_step(tmp_path, base):
    stamps = [START + 999 + s * 33_333_333 + (s % 3) * 4 * MS for s in range(40)]
    source = roboreel.open(airbot(tmp_path / "0.mcap", stamps=stamps, base=base), mcap=AIRBOT)
    batch = everything(source)
    assert (source.fps, batch["task"][0]) == (30, "stack block 0")
    assert shown(batch[ENV_CAMERA]) == batch[STATE][:, 0].tolist() == list(range(40))
    np.testing.assert_allclose(batch["timestamp"], (np.array(stamps) - stamps[0]) / 1e9, atol=1e-6)


def test_lock_step_only_at_its_own_rate(tmp_path):
    airbot_folder(tmp_path)
    assert roboreel.open(tmp_path, mcap=AIRBOT | {"fps": 30}).num_frames == 120
    slower = everything(roboreel.open(tmp_path, mcap=AIRBOT | {"fps": 10}, episodes=[2]))
    assert shown(slower[ENV_CAMERA]) == slower[STATE][:, 0].tolist() == list(range(200, 239, 3))


def test_a_stall_is_reported_and_so_is_the_rate_it_spoils(tmp_path):
    stamps = [START + s * 33_333_333 + (s > 20) * 1000 * MS for s in range(40)]
    with pytest.warns(RoboreelWarning) as caught:
        assert (
            roboreel.open(airbot(tmp_path / "0.mcap", stamps=stamps), mcap=AIRBOT).num_frames == 40
        )
    assert "set fps: 30" in str(caught[0].message)
    assert "stalls" in str(caught[1].message)


def test_one_fps_whatever_is_selected(tmp_path):
    write_mcap(tmp_path / "0.mcap", ramp("a", range(0, 1001, 50)))
    write_mcap(tmp_path / "1.mcap", ramp("a", range(0, 1001, 40)))
    sources = [
        roboreel.open(tmp_path, mcap={"actions": ["a"]}, episodes=e) for e in (None, [0], [1])
    ]
    assert [source.fps for source in sources] == [22] * 3
    assert sources[2].episodes[0]["index"][0] == 23


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 90, 180, 300]),
        ({"align": "nearest"}, [0, 90, 210, 300]),
        ({"align": "linear"}, [0, 100, 200, 300]),
        ({"offset": -0.01}, [0, 90, 210, 300]),
    ],
)
def test_align_and_offset(read, options, expected):
    entries = ramp("s", range(0, 400, 30)) + ramp("a", range(0, 301, 100))
    assert read(entries, states=[{"topic": "s", **options}], actions=["a"])[
        STATE
    ].tolist() == pytest.approx(expected)


def test_anchor(read):
    entries = ramp("s", range(5, 400, 10)) + ramp("a", [0, 90, 200, 310, 400])
    batch = read(entries, states=["s"], actions=["a"], anchor="a")
    assert (batch["action"].tolist(), batch[STATE].tolist()) == ([90, 200, 310], [85, 195, 305])
    np.testing.assert_allclose(batch["timestamp"], [0, 0.11, 0.22], rtol=1e-6)


def test_hold_and_initial(read):
    entries = ramp("a", range(0, 3001, 500)) + ramp("grip", [1200, 2000])
    held = {"topic": "grip", "hold": True}
    batch = read(entries, actions=["a"], states=[held | {"initial": -1}], max_age=0.1)
    assert batch[STATE].tolist() == [-1, -1, -1, 1200, 2000, 2000, 2000]
    misspelt = {"topic": "grup", "hold": True, "initial": [5]}
    with pytest.warns(RoboreelWarning, match="no message in any episode.*Did you mean 'grip'"):
        assert read(entries, actions=["a"], states=[misspelt])[STATE].tolist() == [5] * 7
    with pytest.raises(DataError, match="Give it initial"):
        read(entries, actions=["a"], states=[held])
    with pytest.warns(RoboreelWarning, match="grip starts 1.20 s late"):
        read(entries, actions=["a"], states=["grip"])


def test_max_age(read):
    entries = ramp("a", range(0, 1001, 100)) + ramp(
        "s", [*range(0, 300, 10), *range(700, 1001, 10)]
    )
    with pytest.warns(RoboreelWarning, match="s has a gap of 410 ms"):
        assert read(entries, actions=["a"], states=["s"])[STATE][6] == 290
    with pytest.raises(DataError, match=r"at step 6, s is 0.310 s old"):
        read(entries, actions=["a"], states=["s"], max_age=0.2)


def test_values_are_matched_by_name(read):
    orders = [("ab", [1, 2]), ("ba", [2, 1])] * 5
    entries = [
        joints("/j", START + 100 * MS * n, values, names)
        for n, (names, values) in enumerate(orders)
    ]
    assert read(entries, states=["/j.position"])[STATE].tolist() == [[1, 2]] * 10
    assert read(entries, states=["/j.position[1]"])[STATE].tolist() == [2] * 10
    chosen = [{"topic": "/j", "field": "position", "names": ["b", "a"]}]
    other_publisher = joints("/j", START + 150 * MS, [9], ["gripper"])
    assert read([*entries, other_publisher], states=chosen, fps=10)[STATE].tolist() == [[2, 1]] * 10
    for states in (["/j.position"], chosen):
        with pytest.raises(DataError, match=r"episode 0 .*message 10 of /j .*no value named 'b'"):
            read([*entries, joints("/j", START + 1000 * MS, [1], "a")], states=states)


def test_names_follow_the_datasets_first_message(tmp_path):
    for episode, (names, values) in enumerate([("ab", [1, 2]), ("ba", [2, 1])]):
        write_mcap(
            tmp_path / f"{episode}.mcap",
            [joints("/j", START + n * 100 * MS, values, names) for n in range(3)],
        )
    source = roboreel.open(tmp_path, mcap={"actions": "/j.position"}, episodes=[1])
    assert (source.episodes[0]["action"].tolist(), source.features["action"].names) == (
        [[1, 2]] * 3,
        ["a", "b"],
    )


def test_clocks(read):
    def stamped(topic, stamp):
        return [joints(topic, START + n * 100 * MS, [n], stamp=stamp(n)) for n in range(30)]

    simulated = stamped("/s", lambda n: n * 100 * MS)
    late = stamped("/a", lambda n: (n + 2) * 100 * MS)
    mapping = {"states": ["/s.position"], "actions": ["/a.position"]}
    batch = read(simulated + late, **mapping, clock="header")
    assert (batch[STATE] - batch["action"]).tolist() == [2] * 28
    with pytest.raises(
        DataError, match=r"/s runs from 0.000 .* header clock, but /a runs .* log clock"
    ):
        read(
            simulated + late, **mapping | {"states": [{"topic": "/s.position", "clock": "header"}]}
        )
    unset = stamped("/a", lambda n: 0 if n == 7 else START + n * 100 * MS)
    with pytest.raises(
        DataError, match=r"1 of the 30 stamps of /a are zero on the header clock.*log or publish"
    ):
        read(unset, actions=["/a.position"], clock="header")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda entries: [e for e in entries if e.topic != "/commands"],
            "no topic or video for '/commands.position'",
        ),
        (
            lambda entries: [*entries, joints("/commands", START, [1, 2, 3, 4])],
            "has 4 values, but the dataset's first has 3",
        ),
        (
            lambda e: [compressed("/top/image/compressed", START, still(numbered(0, 32, 48))), *e],
            "images of 32x48",
        ),
    ],
)
def test_an_episode_that_differs_is_named_and_can_be_left_out(tmp_path, change, message):
    for episode in range(3):
        write_mcap(tmp_path / f"e{episode}.mcap", change(teleop()) if episode == 1 else teleop())
    with pytest.raises(DataError, match=f"episode 1 .*e1.mcap.*{message}"):
        roboreel.open(tmp_path, mcap=TELEOP)
    assert (
        everything(roboreel.open(tmp_path, mcap=TELEOP, episodes=[0, 2]))["episode_index"][-1] == 2
    )


def test_roots_concatenate_or_join(tmp_path):
    for name, base in (("2", 20), ("10", 100)):
        write_mcap(tmp_path / f"a/{name}.mcap", ramp("x", [0, 100], lambda t, base=base: base))
        write_mcap(tmp_path / f"b/{name}.mcap", ramp("y", [0, 100], lambda t, base=base: -base))
    first, second, mapping = tmp_path / "a", tmp_path / "b", {"states": ["x", "y"]}
    assert everything(roboreel.open(first, join=[second], mcap=mapping))[STATE][::2].tolist() == [
        [20, -20],
        [100, -100],
    ]
    assert everything(roboreel.open([first, first / "2.mcap"], mcap={"states": ["x"]}))[STATE][
        ::2
    ].tolist() == [20, 100, 20]
    with pytest.raises(DataError, match="x is in both"):
        roboreel.open(first, join=[first], mcap={"states": ["x"]})
    (second / "10.mcap").unlink()
    for main, joined in ((first, second), (second, first)):
        with pytest.raises(DataError, match="no partner named '10'"):
            roboreel.open(main, join=joined, mcap=mapping)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (" 打开 lid ", {}, "打开 lid"),
        ("", {"task": "fallback"}, "fallback"),
        ("lid", {"task_field": "other"}, ""),
        ("lid", {"task_source": "config", "task": "given"}, "given"),
        ("lid", {"task_source": "none"}, ""),
    ],
)
def test_tasks(tmp_path, stored, options, expected):
    source = roboreel.open(airbot(tmp_path / "0.mcap", steps=3, task=stored), mcap=AIRBOT | options)
    assert source.episodes[0].tasks == [expected]


@pytest.mark.parametrize(
    "images", [{"left": "/top/image/compressed"}, [{"left": {"topic": "/top/image/compressed"}}]]
)
def test_named_cameras(read, images):
    assert shown(read(teleop(5), images=images)["observation.images.left"]) == list(range(5))


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (None, "roboreel inspect"),
        ({"stats": ["a"]}, "no setting 'stats'. Did you mean 'states'"),
        (
            {"states": [{"topic": "a", "align": "cubic"}]},
            r"mcap.states\[0\].align: expected 'previous'",
        ),
        ({"images": ["/a/left", "/a/right"]}, "would both be observation.images.a"),
        ({"states": ["a"], "fps": 0}, "mcap.fps"),
        ({}, "names no stream"),
    ],
)
def test_wrong_mappings(tmp_path, mapping, message):
    with pytest.raises(UsageError, match=message):
        roboreel.open(write_mcap(tmp_path / "a.mcap", ramp("a", [0, 1])), mcap=mapping)


def test_a_value_beyond_float32_is_an_error_and_not_infinity(tmp_path):
    entries = [joints("/j", START + 10 * n * MS, [n, 1e300]) for n in range(10)]
    path = write_mcap(tmp_path / "a.mcap", entries)
    with pytest.raises(DataError, match=r"/j.position: .*float32, but holds 1e\+300"):
        roboreel.open(path, mcap={"actions": ["/j.position"]})
    source = roboreel.open(path, mcap={"actions": ["/j.position[0]"]})
    assert source.episodes[0]["action"].tolist() == list(range(10))


@pytest.mark.parametrize("selector", ["/arm.values", "/arm", "/arm[0:2]"])
def test_names_count_however_the_vector_is_selected(read, selector):
    messages = [{"names": ["a", "b"], "values": [1, 2]}, {"names": ["b", "a"], "values": [2, 1]}]
    entries = [as_json("/arm", START + 100 * MS * n, each) for n, each in enumerate(messages)]
    assert read(entries, states=[selector])[STATE].tolist() == [[1, 2]] * 2


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (
            "/t.transforms[0].at",
            lambda name: {"transforms": [{"child_frame_id": name, "at": [1, 2]}]},
        ),
        ("/t.values", lambda name: {"names": [name, "b", "c"], "values": [1, 2]}),
    ],
)
def test_names_that_change_but_cannot_be_matched_warn(read, selector, message):
    entries = [as_json("/t", START + 100 * MS * n, message(name)) for n, name in enumerate("llr")]
    with pytest.warns(RoboreelWarning, match=r"\['l'.* at first, but of \['r'.* in message 2"):
        read(entries, states=[selector])


@pytest.mark.parametrize(("names", "fps"), [("ab", 100), ("g", 10)])
def test_the_rate_is_that_of_the_chosen_publisher(tmp_path, names, fps):
    entries = [joints("/j", START + 10 * MS * n, [1, 2], "ab") for n in range(200)]
    entries += [joints("/j", START + MS + 100 * MS * n, [7], "g") for n in range(20)]
    mapping = {"actions": [{"topic": "/j.position", "names": list(names)}]}
    assert roboreel.open(write_mcap(tmp_path / "a.mcap", entries), mcap=mapping).fps == fps


def test_a_lock_step_episode_at_another_rate(tmp_path):
    for episode, times in enumerate([range(0, 20_001, 100)] * 2 + [range(0, 1001, 125)]):
        write_mcap(tmp_path / f"{episode}.mcap", ramp("a", times) + ramp("s", times))
    mapping = {"actions": ["a"], "states": ["s"]}
    with pytest.warns(RoboreelWarning, match="runs at 8.0 Hz, but the dataset at 10"):
        assert roboreel.open(tmp_path, mcap=mapping).episodes[2].length == 9
    resampled = roboreel.open(tmp_path, mcap=mapping | {"fps": 10}).episodes[2]
    assert resampled["action"].tolist() == [time // 125 * 125 for time in range(0, 1001, 100)]


def test_a_header_clock_that_goes_back_is_an_error(read):
    stamps = [START + 40 * MS * (n if n < 10 else n - 6) + n for n in range(20)]
    entries = [joints("/j", START + 40 * MS * n, [n], stamp=s) for n, s in enumerate(stamps)]
    with pytest.raises(DataError, match=r"header clock goes back by 0.200 s.*message 10 of /j"):
        read(entries, states=["/j.position"], clock="header", fps=25)


def test_depth_keeps_its_unit_when_the_encoding_changes(read):
    entries = [
        raw_image("/z", START, np.full((2, 2), 1500, np.uint16), "16UC1"),
        raw_image("/z", START + 100 * MS, np.full((2, 2), 1.5, np.float32), "32FC1"),
    ]
    assert np.unique(read(entries, images=["/z"])["observation.images.z"]).tolist() == [1500]


def test_a_trajectory_keeps_its_names_however_many_points_it_has(read):
    def trajectory(step, names, positions, count):
        message = {"joint_names": list(names), "points": [{"positions": positions}] * count}
        return as_json("/t", START + 100 * MS * step, message)

    entries = [trajectory(0, "ab", [1, 2], 3), trajectory(1, "ba", [2, 1], 2)]
    assert read(entries, states=["/t.points[0].positions"])[STATE].tolist() == [[1, 2]] * 2
