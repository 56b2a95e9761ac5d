"""RLDS beside TFDS, which describes, encodes and parses examples without TensorFlow."""

import json

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.example_parser import ExampleParserNp

import roboreel
from tests.fixtures.rlds import payloads, write_rlds
from tests.fixtures.video import numbered, still

F = tfds.features
TENSORS = {
    "bool": F.Scalar(np.bool_),
    "int8": F.Tensor(shape=(2,), dtype=np.int8),
    "int64": F.Tensor(shape=(2, 3), dtype=np.int64),
    "uint64": F.Tensor(shape=(2,), dtype=np.uint64),
    "float16": F.Tensor(shape=(3,), dtype=np.float16),
    "float32": F.Tensor(shape=(7,), dtype=np.float32),
    "bytes": F.Tensor(shape=(2, 3), dtype=np.int16, encoding="bytes"),
    "zlib": F.Tensor(shape=(4,), dtype=np.float64, encoding="zlib"),
}


def written(folder, step_features, episodes):
    features = F.FeaturesDict({"steps": F.Dataset(step_features)})
    records = [features.serialize_example({"steps": steps}) for steps in episodes]
    write_rlds(folder, {}, {"train": [records]})
    features.save_config(folder)
    return roboreel.open(folder, options={"fps": 5})


def random_value(rng, feature):
    dtype = np.dtype(feature.np_dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, feature.shape, dtype, endpoint=True)
    return (rng.normal(size=feature.shape) * 100 if feature.shape else rng.integers(2)).astype(
        dtype
    )


def test_tensors_that_tfds_encodes_come_back(tmp_path):
    rng = np.random.default_rng(0)
    episodes = [
        [{name: random_value(rng, each) for name, each in TENSORS.items()} for _ in range(length)]
        for length in (3, 1, 6)
    ]
    source = written(tmp_path, TENSORS, episodes)
    for episode, steps in zip(source.episodes, episodes, strict=True):
        for name in TENSORS:
            expected = np.array([step[name] for step in steps])
            np.testing.assert_array_equal(episode[name], expected, strict=True)


def test_labels_and_open_shapes_that_tfds_encodes_come_back(tmp_path):
    features = {
        "grid": F.Tensor(shape=(None, None), dtype=np.int16, encoding="zlib"),
        "label": F.ClassLabel(names=["no", "yes"]),
        "observation": {"top": F.Image(shape=(None, None, 3)), "instruction": F.Text()},
    }
    steps = [
        {
            "grid": np.full((n + 1, 3 - n), n + 1, np.int16),
            "label": ["no", "yes"][n % 2],
            "observation": {"top": still(numbered(n)), "instruction": f"größer {n}"},
        }
        for n in range(3)
    ]
    (episode,) = written(tmp_path, features, [steps]).episodes
    for n, step in enumerate(steps):
        grid = episode["grid"][n][tuple(map(slice, episode["grid_shape"][n]))]
        np.testing.assert_array_equal(grid, step["grid"], strict=True)
        assert episode["label"][n] == n % 2
        assert episode["task"][n] == step["observation"]["instruction"]
        image = episode["observation.images.top"][n].transpose(1, 2, 0)
        np.testing.assert_array_equal(image, numbered(n))


@pytest.mark.filterwarnings("ignore:.*black placeholders")
@pytest.mark.parametrize("split", ["train", "val"])
def test_bridge_equals_what_tfds_parses(shared, split):
    folder = shared / "rlds/octo-bridge/1.0.0"
    features = F.FeatureConnector.from_json(json.loads((folder / "features.json").read_text()))
    parser, cameras = ExampleParserNp(features.get_serialized_info()), features["steps"].feature
    (shard,) = folder.glob(f"*-{split}.tfrecord-*")
    source = roboreel.open(folder, options={"fps": 5, "split": split})
    for episode, record in zip(source.episodes, payloads(shard), strict=True):
        parsed = parser.parse_example(record)
        steps, observation = parsed["steps"], parsed["steps"].pop("observation")
        assert episode["task"].tolist() == [t.decode() for t in steps.pop("language_instruction")]
        for key, values in (steps | {"observation.state": observation.pop("state")}).items():
            np.testing.assert_array_equal(episode[key], values)
        for name, images in observation.items():
            decoded = [cameras["observation"][name].decode_example_np(each) for each in images]
            ours = episode[f"observation.images.{name}"].transpose(0, 2, 3, 1)
            np.testing.assert_allclose(ours, decoded, atol=1)
        assert episode.metadata["episode_id"] == parsed["episode_metadata"]["episode_id"]
