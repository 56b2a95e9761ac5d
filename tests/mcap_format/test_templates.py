"""Protobuf and JSON read in batches, against Google's decoder and `json.loads`."""

import json
import random

import numpy as np
import pytest

import roboreel
from roboreel._formats.messages import templates
from roboreel._formats.messages.columns import read_runs
from roboreel._formats.messages.fields import parse_path
from roboreel._formats.messages.topic import Topic
from tests.fixtures.mcap import JSON, START, Entry, write_mcap
from tests.fixtures.protobufs import protobuf_type

COUNT = 96
SIGNED = [0, 0, 1, -1, 127, 128, 300, 2**31 - 1, -(2**31)]
SAMPLES = {
    **dict.fromkeys(["double", "float"], [0.0, 0.0, -0.0, 0.1, 1e30, float("nan")]),  # noqa: RUF024
    **dict.fromkeys(["int32", "sint32", "sfixed32"], SIGNED),
    **dict.fromkeys(["int64", "sint64", "sfixed64"], (*SIGNED, 2**63 - 1, -(2**63))),
    **dict.fromkeys(["uint32", "fixed32"], (0, 1, 200, 2**32 - 1)),
    **dict.fromkeys(["uint64", "fixed64"], (0, 1, 200, 2**63 - 1)),
    "bool": [False, True],
    "Mode": [0, 1, 2],
}


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Require both paths to agree bit for bit, and count the messages that were decoded singly."""

    def rows(runs):
        return {
            int(message): (row.dtype, row.tobytes(), run.shape)
            for run in runs
            for message, row in zip(run.messages, run.values, strict=True)
        }

    def outcome(topic, path, **options):
        try:
            return rows(read_runs(topic, parse_path(path) if path else (), **options))
        except roboreel.DataError as error:
            return str(error)

    def run(kind, payloads, *paths):
        entries = [Entry("t", kind, START + n, data) for n, data in enumerate(payloads)]
        file = write_mcap(
            tmp_path / f"{len(list(tmp_path.iterdir()))}.mcap", entries, chunk_size=999
        )
        topic = roboreel.mcap.episodes(file)[0].topics["t"]
        expected = [outcome(topic, path, trace=False) for path in paths]
        decoded, decode = [], Topic.decode
        with monkeypatch.context() as patch:
            patch.setattr(Topic, "decode", lambda *a: decoded.append(a[1]) or decode(*a))
            assert [outcome(topic, path) for path in paths] == expected
        return len(set(decoded))

    return run


@pytest.mark.parametrize("syntax", ["proto2", "proto3"])
def test_every_protobuf_number_left_out_or_of_any_length(compare, syntax):
    rng, forms = random.Random(0), {"one": "", "many": "repeated", "loose": "unpacked"}
    fields = [f"{word} {kind} {name}_{kind}" for kind in SAMPLES for name, word in forms.items()]
    make, kind = protobuf_type({"T": fields}, syntax)

    def message():
        values = {}
        for name, samples in SAMPLES.items():
            values |= {f"one_{name}": rng.choice(samples)} if rng.random() < 0.8 else {}
            values |= {f"{form}_{name}": rng.choices(samples, k=2) for form in ("many", "loose")}
        return make(**values).SerializeToString()

    paths = [line.split()[-1] for line in fields[::3] + fields[1::3]]
    assert compare(kind, [message() for _ in range(24)], "", "loose_sint64[1]", *paths) == 0


@pytest.mark.parametrize("form", ["repeated", "unpacked"])
@pytest.mark.parametrize("number", ["double", "sint32"])
def test_protobuf_lists_of_several_lengths(compare, form, number):
    make, kind = protobuf_type({"T": [f"{form} {number} values", "int32 last"]})
    messages = [make(values=[n, -n, 1][n % 4 :], last=n) for n in range(COUNT)]
    assert compare(kind, [each.SerializeToString() for each in messages], "values", "last") == 0


def test_protobuf_of_several_layouts(compare):
    make, kind = protobuf_type(
        {
            "T": [
                "repeated Joint joints",
                "map double gains",
                "bytes raw",
                "T next",
                "Joint tip",
                "oneof double a",
                "oneof Joint b",
            ],
            "Joint": ["string name", "double position", "float speed=1.1"],
        },
        "proto2",
    )

    def message(n):
        joints = [{"name": name, "position": n % 5 or None} for name in ("ab", "ba")[n % 2]]
        choice = [{"a": n}, {"b": {"speed": n}}, {"next": {"a": 0}}][n % 3]
        tip = {"position": n} if n % 7 else None
        made = make(joints=joints, gains={"p": n, "d": 1}, raw=bytes([n, 2]), tip=tip, **choice)
        return made.SerializeToString(deterministic=True)

    paths = "", "joints.position", "joints[1]", "gains.p", "raw", "tip", "a"
    assert compare(kind, list(map(message, range(COUNT))), *paths[:-1]) == 0
    compare(kind, list(map(message, range(COUNT))), paths[-1])


@pytest.mark.parametrize("place", [0, 50, COUNT - 1])
@pytest.mark.parametrize(
    "odd",
    [
        b"\x10\x01\x08\x05",  # Out of order.
        b"\x08\x05\x08\x06",  # Twice.
        b"\x08\x05\x78\x01",  # An unknown field.
        b"\x08" + b"\xff" * 9 + b"\x01",  # Beyond an int64.
        b"\x08" + b"\x80" * 10 + b"\x01",
        b"\x08\x85",
        b"\x10\x07",  # Not a Mode.
        b"\x28\x01\x50\x02",  # Both of a oneof.
        b"\x8a\x01\xff\xff\xff\xff\x07",
        b"",
    ],
)
def test_an_odd_protobuf_message_is_decoded_singly(compare, odd, place):
    fields = ["uint64 n", "Mode mode", "oneof int32 a", "oneof int32 b", "string text"]
    make, kind = protobuf_type({"T": fields}, "proto2")
    payloads = [make(n=n**4, a=n).SerializeToString() for n in range(COUNT)]
    payloads[place] = odd
    assert compare(kind, payloads, "", "n") <= 1


def test_json_numbers_in_every_spelling(compare):
    spellings = ["0", "-3", "0.1", "-0.0", "1E+5", "2e-07", "9007199254740993", "0." + "3" * 40]
    rng = random.Random(0)

    def message(n):
        a, b, c = rng.choices(spellings, k=3)
        return (
            f'{{"t": {START + n}, "é,1\\"": "2,3", "v": [{a},{b} ], "p": [{{"x":{c}}}], "e": []}}\n'
        )

    payloads = [message(n).encode() for n in range(4 * COUNT)]
    assert compare(JSON, payloads, "t", "e") == 0
    assert compare(JSON, payloads, "", "v", "v[1]", "p.x") < 2 * COUNT


def test_json_of_several_layouts(compare):
    def message(n):
        fields = {"name": ["a", "b"][:: n % 2 or -1], "position": [n, n / 3], "on": n % 3 == 0}
        fields |= {"effort": [1.5, -n]} if n % 4 else {}
        return json.dumps(dict(sorted(fields.items())) if n % 2 else fields).encode()

    payloads = list(map(message, range(4 * COUNT)))
    assert compare(JSON, payloads, "position", "effort", "on", "position[0]") == 0


@pytest.mark.parametrize("place", [0, 50])
@pytest.mark.parametrize(
    "odd",
    [
        *[
            "-0",
            "1.0",
            "NaN",
            "-Infinity",
            "1e999",
            "1e-320",
            str(2**63),
            str(2**64),
            str(-(2**63)),
        ],
        *["null", "true", '"1"', "[1]", "01", "+1", "1.", ".5", "", '1], "v": [7, 8'],
    ],
)
def test_an_odd_json_number_is_decoded_singly(compare, odd, place):
    payloads = [f'{{"v": [{n}, {-n}], "w": 0.5}}'.encode() for n in range(COUNT)]
    payloads[place] = f'{{"v": [1, {odd}], "w": 0.5}}'.encode()
    assert compare(JSON, payloads, "", "v", "v[0]", "w") <= 1


def test_texts_that_always_differ_and_large_messages_are_decoded_singly(compare):
    assert (
        compare(JSON, [json.dumps({"id": f"{n}", "x": n}).encode() for n in range(COUNT)], "x") > 80
    )
    payloads = [
        json.dumps({"x": n, "pad": " " * 20_000 * (n % 9 == 0)}).encode() for n in range(90)
    ]
    assert compare(JSON, payloads, "x") == 10


def test_json_with_very_many_numbers_is_decoded_singly(compare):
    payloads = [json.dumps(list(range(n, n + 400))).encode() for n in range(20)]
    assert compare(JSON, payloads, "") == 20


def test_batches_on_threads_keep_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(templates, "_BATCH_BYTES", 5000)
    values = np.random.default_rng(0).normal(size=(500, 3)) * 10.0 ** np.arange(-30, 60, 30)
    entries = [
        Entry("t", JSON, START + n, json.dumps(v).encode()) for n, v in enumerate(values.tolist())
    ]
    episode = roboreel.mcap.episodes(write_mcap(tmp_path / "a.mcap", entries, chunk_size=999))[0]
    np.testing.assert_array_equal(episode.column("t").values, values)


def test_protobuf_messages_of_defaults_alone_have_no_bytes(compare):
    _, kind = protobuf_type({"T": ["double speed", "int32 mode"]}, "proto3")
    assert compare(kind, [b""] * COUNT, "speed", "mode") == 0
