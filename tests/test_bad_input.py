"""Damaged and hostile input is refused quickly, clearly, and in little memory."""

import random
import struct
import subprocess
import sys
import zlib

import pytest
import zstandard

import roboreel
from tests.fixtures import mutating
from tests.fixtures.lerobot import EPISODES, build, set_columns, set_info
from tests.fixtures.mcap import JSON, START, Entry, Kind, as_json, compressed, write_mcap
from tests.fixtures.video import numbered, still


@pytest.mark.parametrize(
    "name",
    [
        "container",
        "rosbag1",
        "sqlite",
        "cdr",
        "idl",
        "rvl",
        "flatbuffers",
        "protobuf_batch",
        "json_batch",
        "metadata",
        "selectors",
        "tfrecord",
        "spans",
        "sensors",
    ],
)
def test_mutations_end_in_a_result_or_our_error(name):
    target, rng, outcomes = getattr(mutating, name), random.Random(0), set()
    seeds = mutating.seeds()[target]
    for _ in range(200 if name == "tfrecord" else 1500):  # That opens a whole dataset each time.
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 1, 1, 4])] = rng.choice(
                [b"", b"\0", b"\xff" * 4, rng.randbytes(1), b"["]
            )
        outcomes.add(mutating.attempt(target, data))
    assert outcomes == {True, False}


def chunk_bomb(path):
    packed = zstandard.compress(b"")
    chunk = struct.pack("<QQQII4sQ", 0, 0, 2**40, 0, 4, b"zstd", len(packed)) + packed
    path.write_bytes(b"\x89MCAP0\r\n" + struct.pack("<BQ", 6, len(chunk)) + chunk)


def huge_image(path):
    png = bytearray(still(numbered(0)))
    png[16:24] = struct.pack(">II", 12_000, 12_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    write_mcap(path, [compressed("t", START, bytes(png), "png")])
    return "{images: [t], fps: 1}"


def one_message(kind, data):
    return lambda path: write_mcap(path, [Entry("t", kind, START, data)]) and None


def ros(text, data=bytes(4)):
    return one_message(Kind("p/T", "ros2msg", text.encode(), "cdr"), b"\0\1\0\0" + data)


def aliases(path):
    write_mcap(path, [as_json("t", START, 1)])
    return "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))


CASES = {
    "a chunk of a terabyte": (chunk_bomb, "over the limit"),
    "an image of 144 megapixels": (huge_image, "over the limit"),
    "four billion strings": (ros("string[] s", b"\xff" * 4), "claim to hold far more"),
    "a type that holds itself": (ros("T next"), "nesting"),
    "deep JSON": (one_message(JSON, b"[" * 100_000), "not valid JSON"),
    "a grid of fifty years": (
        lambda path: write_mcap(path, [as_json("t", time, 1) for time in (1, START)]) and None,
        "over the limit",
    ),
    "YAML aliases": (aliases, "with its aliases"),
    "an episode of a trillion rows": (
        lambda path: set_columns(build(path, [1]) / EPISODES, {"length": [10**12]}),
        "over the limit",
    ),
    "a feature of a trillion values": (
        lambda path: set_info(build(path), {"action": {"dtype": "float32", "shape": [10**6] * 2}}),
        "over the limit",
    ),
}
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from roboreel._cli.main import main
main()
"""


@pytest.mark.parametrize("case", CASES)
def test_limits(tmp_path, case, monkeypatch):
    make, message = CASES[case]
    (tmp_path / "map.yaml").write_text(
        make(path := tmp_path / "a.mcap") or "{actions: [t], fps: 100}"
    )
    options = ["-c", tmp_path / "map.yaml"] if path.is_file() else []
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    arguments = [sys.executable, "-c", CAPPED, "stats", path, "--keys", "action", *options]
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert result.returncode in (1, 2)
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('\ufeffmcap:\r\n\r\n  actions: [t]\r\n  fps: "10"\r\n', None),
        ("mcap:\n\tactions: [t]\n", "line 2: YAML allows no tab"),
        ("actions:\xa0[t]\nfps: 10\n", "line 1: .* no-break space"),
        ("mcap:\n  actions: [t]\nfps: 5\n", "found fps beside it. Indent"),
        ("actions: [t[0:1]]\n", "line 1: .* needs quotes"),
        ("actions: [t]\nactions: [u]\n", "line 2: 'actions' is given twice"),
    ],
)
def test_a_mapping_as_people_save_it(tmp_path, text, cause):
    path = write_mcap(tmp_path / "a.mcap", [as_json("t", START + n * 10**8, n) for n in range(3)])
    (mapping := tmp_path / "ma clé.yaml").write_bytes(text.encode())
    if cause is None:
        assert roboreel.open(path, mcap=mapping).episodes[0]["action"].tolist() == [0, 1, 2]
    else:
        with pytest.raises(roboreel.UsageError, match=cause):
            roboreel.open(path, mcap=mapping)
