"""Each encoding and each known habit of public datasets gives the values that were stored."""

import io
import json
import zlib

import numpy as np
import pytest
from PIL import Image

import roboreel
from tests.fixtures import rlds
from tests.fixtures.reading import command, everything
from tests.fixtures.rlds import TEXT, episode_of, image, sequence, tensor, write_rlds
from tests.fixtures.video import still

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 16, 24, 3), np.uint8)
DEPTH = np.random.default_rng(1).uniform(0.1, 3, (2, 16, 24, 1)).astype("f")
MILLIMETRES = (DEPTH * 1000).astype(np.uint16)
CAMERA = "observation.images."


def png(array):
    Image.fromarray(array[..., 0] if array.shape[2] == 1 else array).save(
        out := io.BytesIO(), "PNG"
    )
    return out.getvalue()


@pytest.fixture
def opened(tmp_path):
    """A dataset of one episode with two steps. Each step field is a feature and its values."""

    def opened(fields, name="lab", metadata=(), more=(), packed=True, **options):
        fields, metadata = {"reward": (tensor("float32"), [0.0, 1.0])} | fields, dict(metadata)
        features = episode_of(
            {key: feature for key, (feature, _) in fields.items()},
            **{key: feature for key, (feature, _) in metadata.items()},
        )
        values = {f"steps/{key}": v for key, (_, v) in fields.items() if v is not None}
        values |= {f"episode_metadata/{key}": v for key, (_, v) in metadata.items()}
        record = rlds.example(values | dict(more), packed)
        write_rlds(tmp_path, features, {"train": [[record]]}, name)
        return roboreel.open(tmp_path, options={"fps": 5} | options)

    return opened


def notes(folder):
    return " ".join(json.loads(command("inspect", folder, "--json").stdout)["notes"])


@pytest.mark.parametrize("packed", [True, False])
def test_numbers(opened, packed):
    integers = np.array([[0, 127, 128], [-1, -(2**63), 2**63 - 1]])
    exact = np.array([[1.7e9 + 0.5], [0.1]])
    (episode,) = opened(
        {
            "count": (tensor("int64", 3), integers),
            "huge": (tensor("uint64", 3), integers),
            "open": (tensor("bool"), [1, 0]),
            "action": (tensor("float32", 2), [0.5, 1.5, 2.5, 3.5]),
            "exact": (tensor("float64", 1, encoding="zlib"), list(map(zlib.compress, exact))),
            "raw": (tensor("int64", 3, encoding="bytes"), list(map(bytes, integers))),
            "timestamp": (tensor("int32"), [7, 8]),
        },
        packed=packed,
    ).episodes
    for key, expected in {
        "count": integers,
        "huge": integers.view(np.uint64),
        "open": np.array([True, False]),
        "action": np.array([[0.5, 1.5], [2.5, 3.5]], "f"),
        "exact": exact[:, 0],
        "raw": integers,
        "source.timestamp": np.array([7, 8], np.int32),
    }.items():
        np.testing.assert_array_equal(episode[key], expected, strict=True)


@pytest.mark.parametrize(
    ("feature", "stored", "expected", "unit"),
    [
        (image(16, 24, 3), list(map(png, PIXELS)), PIXELS, None),
        (image(-1, -1, 3), list(map(png, PIXELS)), PIXELS, None),
        (image(16, 24, 1), list(map(png, PIXELS[..., :1])), PIXELS[..., [0, 0, 0]], None),
        (image(16, 24, 1, dtype="uint16"), list(map(png, MILLIMETRES)), MILLIMETRES, "mm"),
        (image(16, 24, 1, dtype="float32"), list(map(png, DEPTH.view(np.uint8))), DEPTH, "m"),
        (tensor("uint8", 16, 24, 3), PIXELS, PIXELS, None),
        (
            tensor("uint8", 16, 24, 3, encoding="zlib"),
            list(map(zlib.compress, PIXELS)),
            PIXELS,
            None,
        ),
        (tensor("float32", 16, 24), DEPTH, DEPTH, "m"),
        (tensor("int32", 16, 24, 1), MILLIMETRES, MILLIMETRES, "mm"),
    ],
    ids=range(9),
)
def test_cameras(opened, feature, stored, expected, unit):
    name = "depth" if unit else "top"
    source = opened({f"observation/{name}": (feature, stored)})
    found = roboreel.Dataset(source).batch([1, 0])[CAMERA + name]
    np.testing.assert_array_equal(found.transpose(0, 2, 3, 1), expected[::-1])
    assert (source.features[CAMERA + name].unit, found.dtype) == (unit, "f" if unit else "uint8")


def test_depth_comes_in_the_unit_that_is_asked_for(opened, tmp_path):
    opened({"depth": (image(16, 24, 1, dtype="uint16"), list(map(png, MILLIMETRES)))})
    for unit, scale in ("mm", 1), ("m", 1e-3):
        source = roboreel.open(tmp_path, options={"fps": 5}, depth_unit=unit)
        found = everything(source, cache=True)[CAMERA + "depth"]
        np.testing.assert_allclose(found[:, 0], MILLIMETRES[..., 0] * scale, rtol=1e-6)


def test_values_that_vary_in_size_are_padded(opened):
    grids = [np.ones((1, 3), np.int16), np.full((2, 1), 2, np.int16)]
    (episode,) = opened(
        {
            "list": (sequence(tensor("int32")), None),
            "grid": (tensor("int16", -1, -1, encoding="bytes"), None),
            "row": (tensor("int16", -1, encoding="bytes"), list(map(bytes, grids))),
        },
        more={
            "steps/list/ragged_flat_values": [4, 5],
            "steps/list/ragged_row_lengths_0": [0, 2],
            "steps/grid/value": list(map(bytes, grids)),
            "steps/grid/shape": [1, 3, 2, 1],
        },
    ).episodes
    assert {key: episode[key].tolist() for key in episode if key[:3] in ("lis", "gri", "row")} == {
        "list": [[0, 0], [4, 5]],
        "list_length": [0, 2],
        "grid": [[[1, 1, 1], [0, 0, 0]], [[2, 0, 0], [2, 0, 0]]],
        "grid_shape": [[1, 3], [2, 1]],
        "row": [[1, 1, 1], [2, 2, 0]],
        "row_length": [3, 2],
    }


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        ((tensor("float32"), None), "no record holds it"),
        ((TEXT, [b"\xff\xd8", b""]), "not text"),
        ((sequence(sequence(tensor("int32"))), None), "vary in size"),
        ((image(4, 4, 3, dtype="uint16"), None), "colour image of uint16"),
        ((image(4, 4, 2), None), "image of two channels"),
    ],
)
def test_what_no_sample_can_hold_is_left_out_with_the_reason(opened, field, reason):
    with pytest.warns(roboreel.RoboreelWarning, match=reason):
        source = opened({"odd": field})
    assert everything(source)["reward"].tolist() == [0, 1]
    with pytest.raises(roboreel.DataError, match=reason):
        source.episodes[0]["odd"]


def test_the_task_may_change_be_empty_or_be_chosen(opened):
    fields = {
        "language_instruction": (TEXT, ["", "b"]),
        "language_instruction_2": (TEXT, ["c"] * 2),
    }
    batch = everything(opened(fields))
    assert (batch["task"], list(batch["language_instruction_2"])) == (["", "b"], ["c", "c"])
    assert everything(opened(fields, task="language_instruction_2"))["task"] == ["c", "c"]
    assert everything(opened({}, metadata={"task": (TEXT, ["d"])}))["task"] == ["d", "d"]


def test_language_table_spells_its_task_with_integers(opened):
    codes = [*b"push", 0, 0, *b"pull", 0, 0]
    source = opened({"observation/instruction": (tensor("int32", 6), codes)}, "language_table")
    assert everything(source)["task"] == ["push", "pull"]


@pytest.mark.parametrize("declared", [TEXT, tensor("float32", 7)])
def test_kuka_hides_floats_in_strings(opened, declared):
    poses, name = (
        np.arange(14, dtype="f").reshape(2, 7),
        "clip_function_input/base_pose_tool_reached",
    )
    source = opened({f"observation/{name}": (declared, list(map(zlib.compress, poses)))}, "kuka")
    found = source.episodes[0][f"observation.{name.replace('/', '.')}"]
    np.testing.assert_array_equal(found, poses, strict=True)


def test_droid_tells_success_by_its_path(opened):
    for outcome in "success", "failure":
        path = f"/nfs/IRIS/{outcome}/2023/trajectory.h5"
        source = opened({}, "droid_101", {"file_path": (TEXT, [path])})
        assert source.episodes[0].metadata == {"file_path": path, "success": outcome == "success"}


def test_parts_are_joined_in_the_order_given(opened, tmp_path):
    parts = {
        "action/grip": (tensor("bool"), [1, 0]),
        "action/xy": (tensor("float32", 2), [2.0] * 4),
    }
    source = opened(parts, actions=["action/xy", "action.grip"], states=["steps/reward"])
    assert source.episodes[0]["action"].tolist() == [[2, 2, 1], [2, 2, 0]]
    assert source.features["action"].names == ["xy_0", "xy_1", "grip"]
    assert source.episodes[0]["observation.state"].tolist() == [0, 1]
    assert "actions: [action/grip, action/xy]" in notes(tmp_path)
    with pytest.raises(roboreel.UsageError, match="Did you mean 'action/xy'"):
        opened(parts, actions=["action/xz"])


def test_cameras_are_as_stored_until_an_option_says_otherwise(opened, tmp_path):
    camera = image(16, 24, 3), list(map(png, PIXELS))
    fields = {"observation/image": camera, "observation/hand_image": camera}

    def seen(key, **options):
        batch = everything(opened(fields, "berkeley_autolab_ur5", **options), cache=True)
        return batch[CAMERA + key].transpose(0, 2, 3, 1).tolist()

    assert seen("hand_image") == seen("top", images={"top": "observation/image"}) == PIXELS.tolist()
    assert "channel_order: {hand_image: bgr}" in notes(tmp_path)
    assert seen("hand_image", channel_order={"hand_image": "bgr"}) == PIXELS[..., ::-1].tolist()
    assert seen("image", rotate=90) == np.rot90(PIXELS, axes=(1, 2)).tolist()
    assert opened(fields, images=["observation/image"]).camera_keys == [CAMERA + "image"]
    assert opened(fields, images=["hand_image"]).camera_keys == [CAMERA + "hand_image"]


def test_a_black_placeholder_is_told_by_its_flag_and_its_pixels(opened):
    black, real = ([still(pixels, "JPEG")] * 2 for pixels in (0 * PIXELS[0], PIXELS[0]))
    fields = {"image_0": (image(16, 24, 3), real), "image_1": (image(16, 24, 3), black)}
    flags = {f"has_{name}": (tensor("bool"), [0]) for name in fields}
    (episode,) = opened(fields, metadata=flags).episodes
    assert episode[CAMERA + "image_0"].any()
    with pytest.warns(roboreel.RoboreelWarning, match="image_1: the episode lacks this camera"):
        assert not episode[CAMERA + "image_1"].any()


def test_a_rate_comes_from_metadata_or_from_times_that_are_usable(opened):
    assert opened({}, metadata={"control_freq": (tensor("int32"), [20])}, fps=None).fps == 20
    assert opened({"timestamp": (tensor("float32"), [3.0, 3.1])}, fps=None).fps == 10
    nanoseconds = [17 * 10**17, 17 * 10**17 + 4 * 10**7]
    assert opened({"timestamp": (tensor("int64"), nanoseconds)}, fps=None).fps == 25
    for dtype, times in ("float64", [1.7e9, 1.7e9 + 0.1]), ("float32", [0.0, 1]), ("int32", [0, 1]):
        with pytest.raises(roboreel.UsageError, match="usually has 15"):
            opened({"timestamp": (tensor(dtype), times)}, "droid", fps=None)


def test_a_pause_does_not_lower_the_rate(tmp_path):
    times = np.r_[0:25, 30:55] / 10
    features = episode_of({"timestamp": tensor("float32")})
    write_rlds(tmp_path, features, {"train": [[{"steps/timestamp": times}]]})
    assert roboreel.open(tmp_path).fps == 10


def test_a_late_episode_that_states_another_rate_is_not_overruled(tmp_path):
    features = episode_of({"timestamp": tensor("float32")}, fps=tensor("int32"))
    rates = [10] * 40 + [30]
    episodes = [{"steps/timestamp": [0, 1 / fps], "episode_metadata/fps": [fps]} for fps in rates]
    write_rlds(tmp_path, features, {"train": [episodes]})
    assert roboreel.open(tmp_path, options={"split": "train[40:]"}).fps == 30
    with pytest.raises(roboreel.UsageError, match="fps"):
        roboreel.open(tmp_path)


def test_the_features_of_an_old_tfds(tmp_path):
    def old(name, **content):
        return {"type": f"tensorflow_datasets.core.features.x.{name}", "content": content}

    step = old("FeaturesDict", action=old("Tensor", shape=[2], dtype="float32"), task=old("Text"))
    features = old("FeaturesDict", steps=old("Dataset", feature=step, length=None))
    write_rlds(tmp_path, features, {"train": [[{"steps/action": [1.0, 2], "steps/task": ["a"]}]]})
    batch = everything(roboreel.open(tmp_path, options={"fps": 1}))
    assert (batch["action"].tolist(), batch["task"]) == ([[1, 2]], ["a"])


def test_every_encoding_as_tfds_wrote_it(shared):
    source = roboreel.open(shared / "rlds/made-encodings", options={"fps": 5})
    batch = everything(source)
    steps = batch["frame_index"]
    r = (10 * batch["episode_index"] + steps)[:, None]
    for key, expected in {
        "action.world_vector": -(r + np.arange(3) / 8),
        "action.open_gripper": steps % 2,
        "observation.state": r + np.arange(4) / 8,
        "observation.exact": np.c_[1.7e9 + r + 0.5, 0 * r + 0.1],
        "observation.pose": (r - np.arange(6)).reshape(-1, 2, 3),
        "observation.count": -r[:, 0] - 2**40,
        "observation.tool.width": r[:, 0] / 4,
        "observation.contacts": np.arange(4) * (np.arange(4) < steps[:, None]),
        "observation.contacts_length": steps,
        "task": [f"task {episode}" for episode in batch["episode_index"]],
    }.items():
        np.testing.assert_array_equal(batch[key], expected)
    colour = np.c_[0 * r + 200, r, 0 * r]
    for name, pixel in {"image": colour, "depth": 1 + r / 8, "depth_mm": 1000 + r}.items():
        assert (batch[CAMERA + name] == pixel[..., None, None]).all()
    np.testing.assert_allclose(batch[CAMERA + "wrist"][..., 0, 0], colour, atol=3)
    assert source.lengths.tolist() == [3, 1, 5, 2]
