"""Every type of feature."""

import av
import numpy as np
import pytest

import roboreel
from roboreel import DataError
from roboreel._formats.lerobot import images
from roboreel._storage.lru import LRUCache
from tests.fixtures.lerobot import (
    DATA,
    FRONT,
    WRIST,
    add_column,
    build,
    set_columns,
    set_info,
    state,
    video_file,
)
from tests.fixtures.reading import everything
from tests.fixtures.video import numbered, shown, still


@pytest.fixture
def root(tmp_path):
    return build(tmp_path, [2, 2], cameras=[])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint64", "bool"])
@pytest.mark.parametrize("shape", [[1], [5], [2, 3], [1, 1], [2, 1, 3, 2, 2], [0]])
def test_numbers_of_any_rank(root, dtype, shape):
    values = (np.arange(4 * np.prod(shape)) % 7).reshape(4, *shape).astype(dtype)
    add_column(root, "x", dtype, shape, (values[:, 0] if shape == [1] else values).tolist())
    expected = values[:, 0] if shape == [1] else values
    np.testing.assert_array_equal(everything(root)["x"], expected, strict=True)
    np.testing.assert_array_equal(roboreel.open(root).episodes[1]["x"], expected[2:], strict=True)


def test_text(root):
    call = {"type": "function", "function": {"name": "say"}}
    row = {
        "role": "user",
        "content": "héllo",
        "tool_calls": ['{"type": "function", "function": {"name": "say"}}'],
    }
    add_column(root, "note", "string", [1], ["a", "", "ü\n", "a"])
    add_column(root, "language_events", "language", [1], [[row], [], None, []])
    batch = everything(root, windows={"note": [0, 1]})
    assert batch["note"] == [["a", ""], ["", ""], ["ü\n", "a"], ["a", "a"]]
    assert batch["language_events"] == [[row | {"tool_calls": [call]}], [], [], []]


def test_a_key_that_prefixes_another(root):
    add_column(root, "action.left", "int64", [1], [1, 2, 3, 4])
    np.testing.assert_array_equal(everything(root, keys=["action"])["action"], -state(range(4)))
    assert everything(root)["action.left"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("dtype", "shape", "values", "message"),
    [
        ("float32", [2], [[1, 2], [1, 2], [1, 2], [1]], "from 1 to 2 values"),
        ("float32", [2], [[1, 2], [1, 2], [1, 2, 3], [1, 2, 3]], r"stored with shape \[3\]"),
        ("float32", [2], [[1, 2], [1, 2], None, [1, 2]], "null"),
        ("int64", [1], [1.0, 2.0, 2.5, 3.0], "holds 2.5"),
        ("uint8", [1], [1, 2, 300, 3], "holds 300"),
    ],
)
def test_values_that_do_not_fit_name_episode_and_key(root, dtype, shape, values, message):
    add_column(root, "x", dtype, shape, values)
    with pytest.raises(DataError, match=f"episode 1: x in .*{message}"):
        everything(root)
    assert len(everything(roboreel.open(root, episodes=[0]))["x"]) == 2


@pytest.mark.parametrize("form", ["struct", "binary", "jpeg", "path"])
def test_images_in_parquet(root, form):
    cells = [still(numbered(n), "JPEG" if form == "jpeg" else "PNG") for n in range(4)]
    if form == "path":
        for number, cell in enumerate(cells):
            (root / f"{number}.png").write_bytes(cell)
        cells = [{"bytes": None, "path": f"{number}.png"} for number in range(4)]
    elif form != "binary":
        cells = [{"bytes": cell, "path": None} for cell in cells]
    add_column(root, FRONT, "image", [64, 96, 3], cells)
    assert shown(everything(root, cache=True)[FRONT]) == [0, 1, 2, 3]
    assert shown(roboreel.open(root).episodes[1][FRONT]) == [2, 3]
    if form == "path":
        (root / "3.png").write_bytes(still(numbered(9)))
        assert shown(everything(root, cache=True)[FRONT]) == [0, 1, 2, 9]


@pytest.mark.parametrize(
    ("dtype", "shape", "values", "message"),
    [
        ("language", [1], ["abc"] * 4, "declared as language, but stored as string"),
        ("language", [1], [1, 2, 3, 4], "declared as language, but stored as int64"),
        ("string", [1], [["a", "b"], ["c"]] * 2, r"stored with shape \[2\]"),
        ("string", [2], ["a"] * 4, r"stored with shape \[1\]"),
    ],
)
def test_text_is_checked_against_its_declaration(root, dtype, shape, values, message):
    add_column(root, "x", dtype, shape, values)
    with pytest.raises(DataError, match=message):
        everything(root)


def test_a_column_named_task_does_not_vanish_in_silence(root):
    add_column(root, "task", "string", [1], ["other"] * 4)
    with pytest.warns(roboreel.RoboreelWarning, match='declared as "task"'):
        assert everything(root)["task"][0] != "other"


def test_a_sample_decodes_only_its_own_images(tmp_path, monkeypatch):
    build(tmp_path, [120], cameras=[])
    for key in (FRONT, WRIST):
        add_column(tmp_path, key, "image", [64, 96, 3], [still(numbered(n)) for n in range(120)])
    dataset = roboreel.Dataset(roboreel.open(tmp_path), windows={"action": range(100)})
    decoded, decode = [], images.decode_still
    monkeypatch.setattr(
        images, "decode_still", lambda *a, **k: decoded.append(1) or decode(*a, **k)
    )
    assert shown(dataset[7][WRIST]) == 7
    assert len(decoded) == 2


def test_row_groups_beyond_memory_are_read_once(tmp_path, monkeypatch):
    build(tmp_path, [30, 30], cameras=[])
    add_column(tmp_path, FRONT, "image", [64, 96, 3], [still(numbered(n)) for n in range(60)])
    set_columns(tmp_path / DATA, {}, row_group_size=10)
    monkeypatch.setattr(images, "_row_groups", LRUCache(1))
    reads, read = [], images.ImageClip._read_group
    monkeypatch.setattr(images.ImageClip, "_read_group", lambda *a: reads.append(1) or read(*a))
    for batch in roboreel.Loader(roboreel.Dataset(roboreel.open(tmp_path)), 1, threads=0):
        assert shown(batch[FRONT]) == batch["index"].tolist()
    assert len(reads) <= 6 + 3


@pytest.mark.parametrize("info", [{"is_depth_map": True}, {"video.is_depth_map": True}, {}])
def test_sixteen_bit_depth_images(root, info):
    depth = np.tile(np.array([0, 1, 65535, 300], np.uint16), (4, 2))
    add_column(root, "depth", "image", [4, 8, 1], [still(depth)] * 4, info=info)
    source = roboreel.open(root)
    np.testing.assert_array_equal(
        everything(source, cache=True)["depth"][0], depth[None].astype("f"), strict=True
    )
    assert source.features["depth"].unit == "mm"
    assert set(np.unique(everything(source, image_size=(3, 5))["depth"])) <= {0, 1, 300, 65535}
    metres = everything(roboreel.open(root, depth_unit="m"), cache=True)["depth"]
    np.testing.assert_allclose(metres[0, 0], depth / 1000, rtol=1e-6)


@pytest.mark.parametrize("logarithmic", [True, False])
def test_twelve_bit_depth_video(tmp_path, logarithmic):
    build(tmp_path, [3])
    codes = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    with av.open(video_file(tmp_path), "w") as container:
        stream = container.add_stream("libx265", 10, {"x265-params": "lossless=1:log-level=none"})
        coder = stream.codec_context
        coder.height, coder.width, coder.pix_fmt = 64, 64, "gray12le"
        for _ in range(3):
            frame = av.VideoFrame(64, 64, "gray12le")
            frame.planes[0].update(codes.tobytes())
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    info = {
        "is_depth_map": True,
        "video.depth_min": 0.1,
        "video.depth_max": 5,
        "video.use_log": logarithmic,
    }
    set_info(tmp_path, {FRONT: {"dtype": "video", "shape": [64, 64, 1], "info": info}})
    metres = 3.6 * (8.5 / 3.6) ** (codes / 4095) - 3.5 if logarithmic else 0.1 + 4.9 * codes / 4095
    found = everything(tmp_path, cache=True)[FRONT]
    assert (found.shape, found.dtype) == ((3, 1, 64, 64), np.float32)
    np.testing.assert_allclose(found[2, 0], metres * 1000, atol=0.501)
    np.testing.assert_allclose(
        everything(roboreel.open(tmp_path, depth_unit="m"))[FRONT][0, 0], metres, atol=1e-5
    )


@pytest.mark.parametrize("group_rows", [1, 3, 4, 7, 100])
@pytest.mark.parametrize("episodes", [[0, 5], [1, 2, 4], [5, 0, 3], [2, 2], [3]])
def test_episodes_that_lie_apart_in_a_file(tmp_path, group_rows, episodes):
    build(tmp_path, [4] * 6, cameras=(), per_file=6)
    set_columns(tmp_path / DATA, {}, row_group_size=group_rows)
    rows = [4 * episode + step for episode in episodes for step in range(4)]
    found = roboreel.open(tmp_path).read(episodes, ["action"])["action"]
    np.testing.assert_array_equal(found, -state(rows))
