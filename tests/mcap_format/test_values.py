"""Several publishers on one topic, dtypes, quaternions and XCDR2."""

import struct

import numpy as np
import pytest

import roboreel
from roboreel import DataError, RoboreelWarning, UsageError
from roboreel._formats.messages.overview import describe_recordings
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from tests.fixtures.mcap import MS, START, Entry, Kind, as_json, joints, write_mcap

STATE = "observation.state"
STAMP = 1_700_000_000_123_456_789


@pytest.fixture
def episode(tmp_path):
    def episode(entries, **mapping):
        return roboreel.open(write_mcap(tmp_path / "a.mcap", entries), mcap=mapping).episodes[0]

    return episode


def suggested(path):
    return describe_recordings(roboreel.mcap.episodes(path), lambda *_: None)["mcap"]


def two_arms():
    """Each joint holds its time in milliseconds, the second of an arm negated."""
    return [
        joints("/j", START + time * MS, [time, -time], names)
        for names, times in ((["l1", "l2"], range(0, 201, 10)), (["r1", "r2"], range(0, 201, 20)))
        for time in times
    ]


@pytest.mark.parametrize(("align", "period"), [("previous", 20), ("linear", 10)])
def test_each_joint_comes_from_its_own_publisher(episode, align, period):
    stream = {"topic": "/j.position", "names": ["l1", "r2", "r1", "l2"], "align": align}
    left = np.arange(0, 201, 10)
    right = left // period * period
    found = episode(two_arms(), states=[stream])[STATE]
    np.testing.assert_array_equal(found, np.c_[left, -right, right, -left])


def test_two_arms_need_their_names(episode, tmp_path):
    with pytest.raises(DataError, match=r"names: \['l1', 'l2', 'r1', 'r2'\]"):
        episode(two_arms(), states=["/j.position"], fps=100)
    with pytest.raises(DataError, match="no value named 'r3'"):
        episode(two_arms(), states=[{"topic": "/j.position", "names": ["l1", "r1", "r3"]}])
    with pytest.raises(DataError, match="a column for each publisher"):
        roboreel.mcap.episodes(tmp_path)[0].column("/j.position", names=["l1", "r1"])
    assert episode(two_arms(), **suggested(tmp_path))[STATE][3].tolist() == [30, -30, 20, -20]


@pytest.mark.parametrize("second", ["bc", "cba"])
def test_publishers_may_share_some_joints(episode, tmp_path, second):
    entries = [
        joints("/j", START + time * MS, [time + ord(name) for name in names], names)
        for names, times in (("ab", range(0, 201, 20)), (second, range(10, 201, 20)))
        for time in times
    ]
    stream = {"topic": "/j.position", "names": list("cba")}
    with pytest.warns(RoboreelWarning, match="'b'.* from several publishers"):
        found = episode(entries, states=[stream], fps=100)[STATE]
    steps = np.arange(10, 191, 10)
    a = steps if "a" in second else steps // 20 * 20
    np.testing.assert_array_equal(
        found, np.c_[(steps - 10) // 20 * 20 + 10 + 99, steps + 98, a + 97]
    )
    assert suggested(tmp_path)["states"][0]["names"] == list("abc")


@pytest.mark.parametrize("lacking", [[4], range(5, 10), range(5)])
def test_a_joint_that_one_publisher_leaves_out_is_an_error(episode, lacking):
    names = ["a" if n in lacking else "ab" for n in range(10)]
    entries = [
        joints("/j", START + 10 * n * MS, [n] * len(each), each) for n, each in enumerate(names)
    ]
    with pytest.raises(DataError, match="no value named 'b'"):
        episode(entries, states=[{"topic": "/j.position", "names": ["a", "b"]}])


def test_an_arm_that_falls_silent_is_not_hidden_by_the_other(episode):
    entries = two_arms()
    del entries[-8:-3]
    with pytest.warns(RoboreelWarning, match="gap of 120 ms"):
        episode(entries, states=[{"topic": "/j.position", "names": ["l1", "r1"]}])


@pytest.mark.parametrize("others", [["wheel"], ["a", "b"], []])
@pytest.mark.parametrize(
    "stream", ["/j.position", "/j.position[0:2]", {"topic": "/j.position", "names": ["a", "b"]}]
)
def test_a_publisher_without_positions_is_skipped(episode, stream, others):
    entries = [joints("/j", START + 10 * n * MS, [], others) for n in range(30)]
    entries += [joints("/j", START + (5 + 100 * n) * MS, [n, -n], "ab") for n in range(3)]
    assert episode(entries, states=[stream])[STATE].tolist() == [[0, 0], [1, -1], [2, -2]]


def test_json_may_leave_the_positions_out(episode):
    messages = [{"name": ["wheel"], "velocity": [3]}, {"name": ["a", "b"], "position": [1, 2]}]
    entries = [as_json("/j", START + 50 * n * MS, messages[n % 2]) for n in range(6)]
    assert episode(entries, states=["/j.position"])[STATE].tolist() == [[1, 2]] * 3


def test_a_suggested_mapping_fixes_the_order_of_joints(tmp_path):
    for folder, step in (("train", 1), ("val", -1)):
        entries = [
            joints(topic, START + 100 * n * MS, [1, 2][::order], "ab"[::order])
            for topic, order in (("/joint_states", step), ("/commands", -step))
            for n in range(5)
        ]
        write_mcap(tmp_path / folder / "0.mcap", entries)
    val = roboreel.open(tmp_path / "val", mcap=suggested(tmp_path / "train")).episodes[0]
    assert val[STATE][0].tolist() == val["action"][0].tolist() == [1, 2]


def ticking():
    return [
        as_json("/t", START + 100 * n * MS, {"ns": STAMP + n, "x": n / 7, "on": n > 1})
        for n in range(5)
    ]


@pytest.mark.parametrize(
    ("field", "dtype", "expected"),
    [
        ("ns", "int64", [STAMP + n for n in range(5)]),
        ("x", "float64", [n / 7 for n in range(5)]),
        ("on", "bool", [False, False, True, True, True]),
    ],
)
def test_a_feature_keeps_its_dtype(episode, tmp_path, field, dtype, expected):
    stream = {"topic": "/t", "field": field, "dtype": dtype}
    mapping = {"actions": ["/t.x"], "features": {"f": stream}}
    source = episode(ticking(), **mapping).source
    convert(Conversion(tmp_path / "a.mcap", mcap=mapping), tmp_path / "copy")
    for each in (source, roboreel.open(tmp_path / "copy")):
        found = roboreel.Dataset(each).batch(range(5))["f"]
        assert (found.dtype, found.tolist()) == (dtype, expected)


def test_a_held_integer_stays_exact_beside_its_initial(episode):
    entries = [*ticking(), as_json("/late", START + 250 * MS, STAMP)]
    stream = {"topic": "/late", "hold": True, "initial": -1, "dtype": "int64"}
    found = episode(entries, actions=["/t.x"], features={"f": stream})["f"]
    assert found.tolist() == [-1, -1, -1, STAMP, STAMP]


@pytest.mark.parametrize(
    "mapping",
    [
        {"states": ["/t"]},
        {"features": {"f": "/t.ns"}},
        {"features": {"f": {"topic": "/t.ns", "dtype": "float64"}}},
    ],
)
def test_a_cast_that_loses_integers_warns(episode, mapping):
    with pytest.warns(RoboreelWarning, match=r"rounds: ns is 1700000000123.*dtype: int64"):
        episode(ticking(), **mapping)


@pytest.mark.parametrize(
    ("mapping", "error", "message"),
    [
        ({"features": {"f": {"topic": "/t.x", "dtype": "int64"}}}, DataError, "holds 0.14"),
        ({"features": {"f": {"topic": "/t.ns", "dtype": "int32"}}}, DataError, "int32, but"),
        ({"states": {"topic": "/t.ns", "dtype": "int64"}}, UsageError, "always float32"),
        (
            {"features": {"f": {"topic": "/t.ns", "dtype": "int64", "align": "linear"}}},
            UsageError,
            "cannot hold",
        ),
    ],
)
def test_a_dtype_that_does_not_fit(episode, mapping, error, message):
    with pytest.raises(error, match=message):
        episode(ticking(), **mapping)


def about_z(degrees):
    half = np.radians(degrees) / 2
    return np.array([0, 0, np.sin(half), np.cos(half)])


@pytest.mark.parametrize(
    "message",
    [
        lambda t, q: [t, 2, 3, *q],
        lambda t, q: {
            "position": dict(zip("xyz", [t, 2, 3], strict=True)),
            "orientation": dict(zip("xyzw", q, strict=True)),
        },
    ],
)
def test_linear_alignment_turns_quaternions_the_short_way(episode, message):
    entries = [
        as_json("/p", START + 400 * n * MS, message(4 * n, (-1) ** n * about_z(80 * n)))
        for n in range(4)
    ]
    found = episode(entries, states=[{"topic": "/p", "align": "linear"}], fps=10)[STATE]
    assert found[:, :3].tolist() == [[step, 2, 3] for step in range(13)]
    expected = [(-1) ** (step // 4) * about_z(20 * step) for step in range(13)]
    np.testing.assert_allclose(found[:, 3:], expected, atol=1e-6)


@pytest.mark.parametrize("ends", [([1, 2, 3, 4], [3, 0, -3, 0]), ([1, 0, 0, 0], [0, 1, 0, 0])])
def test_four_values_that_are_no_quaternion_stay_linear(episode, ends):
    entries = [as_json("/v", START + 200 * n * MS, end) for n, end in enumerate(ends)]
    found = episode(entries, states=[{"topic": "/v", "align": "linear"}], fps=10)[STATE]
    assert found[1].tolist() == np.mean(ends, axis=0).tolist()


def xcdr2(tmp_path, idl, body):
    kind = Kind("p::T", "omgidl", f"module p {{ {idl} }};".encode(), "cdr")
    entries = [Entry("/t", kind, START + n, b"\0\7\0\0" + body) for n in range(5)]
    return roboreel.mcap.episodes(write_mcap(tmp_path / "a.mcap", entries))[0]


POINT = "struct P { double x; double y; };"


@pytest.mark.parametrize(
    ("fields", "body"),
    [
        ("P v[2];", struct.pack("<I4d", 32, 1, 2, 3, 4)),
        ("sequence<P> v;", struct.pack("<II4d", 36, 2, 1, 2, 3, 4)),
        ("sequence<double> v;", struct.pack("<I4d", 4, 1, 2, 3, 4)),
        ("sequence<string> s; double v[4];", struct.pack("<III4s4d", 10, 1, 2, b"a", 1, 2, 3, 4)),
    ],
)
def test_xcdr2_lists_start_with_their_size_unless_they_hold_numbers(tmp_path, fields, body):
    recording = xcdr2(tmp_path, f"{POINT} struct T {{ {fields} }};", body)
    assert recording.column("/t.v").values.tolist() == [[1, 2, 3, 4]] * 5


@pytest.mark.parametrize(
    ("idl", "body"),
    [
        (f"@appendable {POINT} @final struct T {{ P v; }};", struct.pack("<I2d", 16, 1, 2)),
        (f"{POINT} @final struct T {{ P v; }};", struct.pack("<I2d", 16, 1, 0)),
        ("struct T { octet a; @optional octet v; };", b"\5\1\7\0"),
        (f"{POINT} struct T {{ P v[1]; }};", struct.pack("<II2d", 20, 16, 1, 2)),
    ],
)
def test_other_xcdr2_is_refused(tmp_path, idl, body):
    with pytest.raises(DataError, match=r"/t in .*a.mcap"):
        xcdr2(tmp_path, idl, body).column("/t.v")
