"""The column path against the general decoder, and that against rosbags, on random schemas."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import roboreel
from roboreel._formats.messages.columns import read_runs
from roboreel._formats.messages.topic import Topic
from tests.fixtures.mcap import START, Entry, Kind, joints, write_mcap

NUMBERS = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "float32",
    "float64",
]
repeats = st.sampled_from(["", "", "[]", "[2]"])
structs = st.recursive(
    st.lists(
        st.tuples(st.sampled_from([*NUMBERS, "string", "string"]), repeats), min_size=1, max_size=4
    ),
    lambda inner: st.lists(
        st.tuples(inner | st.sampled_from([*NUMBERS, "string"]), repeats), min_size=1, max_size=3
    ),
    max_leaves=3,
)


def definitions(fields, name):
    lines, nested = [], []
    for number, (kind, repeat) in enumerate(fields):
        inner = f"{name}x{number}"
        lines.append(f"{kind if isinstance(kind, str) else inner}{repeat} f{number}")
        if not isinstance(kind, str):
            nested.append(f"{'=' * 80}\nMSG: pkg/{inner}\n{definitions(kind, inner)}")
    return "\n".join(lines + nested)


def build(store, fields, name, layout, rng, flat):
    """A message whose lengths `layout` draws. Its numbers are appended to `flat`."""

    def one(kind, inner):
        if kind == "string":
            return "ab"[: layout.integers(3)]
        if not isinstance(kind, str):
            return build(store, kind, inner, layout, rng, flat)
        flat.append(np.dtype(kind).type(rng.integers(100)).item())
        return flat[-1]

    values = []
    for number, (kind, repeat) in enumerate(fields):
        count = {"": 1, "[2]": 2, "[]": layout.integers(3)}[repeat]
        items = [one(kind, f"{name}x{number}") for _ in range(count)]
        values.append(
            items[0] if not repeat else np.array(items, kind) if kind in NUMBERS else items
        )
    return store.types[f"pkg/msg/{name}"](*values)


def by_message(runs):
    return {
        int(m): (row.tolist(), run.shape)
        for run in runs
        for m, row in zip(run.messages, run.values, strict=True)
    }


@settings(max_examples=120)
@given(
    structs,
    st.lists(st.integers(0, 12), min_size=1, max_size=5),
    st.sampled_from(["little", "big", "ros1"]),
)
def test_columns_equal_the_general_decoder_and_rosbags(tmp_path_factory, fields, layouts, dialect):
    text = definitions(fields, "Root")
    store = get_typestore(Stores.EMPTY)
    rng = np.random.default_rng(0)
    store.register(get_types_from_msg(text, "pkg/msg/Root"))
    kind = Kind(
        "pkg/Root",
        *(
            ("ros1msg", text.encode(), "ros1")
            if dialect == "ros1"
            else ("ros2msg", text.encode(), "cdr")
        ),
    )
    entries, expected = [], []
    for number, seed in enumerate(layouts * 6):
        expected.append([])
        message = build(store, fields, "Root", np.random.default_rng(seed), rng, expected[-1])
        if dialect == "ros1":
            data = store.serialize_ros1(message, "pkg/msg/Root")
        else:
            data = store.serialize_cdr(message, "pkg/msg/Root", little_endian=dialect == "little")
        entries.append(Entry("t", kind, START + number, bytes(data)))
    path = write_mcap(tmp_path_factory.mktemp("random") / "a.mcap", entries, chunk_size=2000)
    topic = roboreel.mcap.episodes(path)[0].topics["t"]
    columns = by_message(read_runs(topic, ()))
    assert columns == by_message(read_runs(topic, (), trace=False))
    assert [columns[number][0] for number in range(len(entries))] == expected


def test_strings_that_trade_lengths_do_not_fool_it(tmp_path):
    def message(number):
        first, second = (b"abc\0", b"abcdefg\0")[:: 1 if number % 3 else -1]
        return b"\0\1\0\0" + struct.pack(
            f"<I{len(first)}sfI{len(second)}s", len(first), first, number, len(second), second
        )

    kind = Kind("pkg/T", "ros2msg", b"string a\nfloat32 x\nstring b", "cdr")
    assert len(message(0)) == len(message(1))
    path = write_mcap(
        tmp_path / "a.mcap", [Entry("t", kind, START + n, message(n)) for n in range(100)]
    )
    assert roboreel.mcap.episodes(path)[0].column("t.x").values.ravel().tolist() == list(range(100))


@pytest.mark.parametrize("ids", [1, 1000])
def test_only_a_varying_layout_is_decoded_by_message(tmp_path, monkeypatch, ids):
    entries = [joints("/j", START + n, [n, 1], frame_id=f"{n % ids:04d}") for n in range(1000)]
    episode = roboreel.mcap.episodes(write_mcap(tmp_path / "a.mcap", entries, chunk_size=20_000))[0]
    decoded, decode = [], Topic.decode
    monkeypatch.setattr(Topic, "decode", lambda *a: decoded.append(1) or decode(*a))
    assert episode.column("/j.position").values[:, 0].tolist() == list(range(1000))
    assert len(decoded) == 1 if ids == 1 else len(decoded) > 900
