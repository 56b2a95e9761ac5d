"""Other people's datasets, against a plain pyarrow read and a plain sequential decode."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel._formats.lerobot.info import parse_info
from roboreel._media.container import VideoFile
from roboreel._storage.files import File
from tests.fixtures.reading import everything
from tests.fixtures.video import decode_all, largest_difference

pytestmark = pytest.mark.filterwarnings("ignore::roboreel.RoboreelWarning")

DATASETS = [
    "made/lerobot-v3",
    "lerobot/v20-gr00t-gr1-sim",
    "lerobot/v21-dobot-cr5",
    "lerobot/v21-ioai-image",
    "lerobot/v21-ioai-video",
    "lerobot/v30-ioai-video",
    "lerobot/v30-rerun-apple-novideo",
]


@pytest.mark.parametrize("name", DATASETS)
def test_values_and_frames(shared, name):
    root = shared / name
    source = roboreel.open(root)
    table = pa.concat_tables(pq.read_table(path) for path in sorted(root.glob("data/*/*.parquet")))
    numeric = [key for key in table.column_names if source.features[key].is_numeric]
    batch = everything(source, keys=numeric)
    for key in numeric:
        expected = np.array(table[key].to_pylist()).astype(source.features[key].dtype)
        np.testing.assert_array_equal(batch[key], expected, strict=True)
    for key in source.camera_keys:
        dataset = roboreel.Dataset(source, keys=[key], cache=False)
        row = 0
        for path in sorted(path for path in root.rglob("*.mp4") if key in path.parts):
            for expected in decode_all(path):
                assert largest_difference(dataset[row][key], expected) <= 3
                row += 1
        assert row == (source.num_frames if source.features[key].dtype == "video" else 0)


def test_our_mp4_index_equals_ffmpegs(shared):
    for path in shared.rglob("*.mp4"):
        video = VideoFile.whole(File.at(str(path)))
        ours, theirs = video.index, video.demux()
        for name in ("offsets", "sizes", "is_key", "frame_of", "seconds"):
            np.testing.assert_array_equal(
                getattr(ours, name), getattr(theirs, name), f"{path} {name}"
            )
        assert ours.codec.extradata == theirs.codec.extradata


def test_lone_info_files_parse(shared):
    for path in shared.glob("info-json/*.json"):
        raw = json.loads(path.read_text())
        info = parse_info(raw)
        assert info.features.keys() >= raw["features"].keys()
        assert all(f.shape[2] == 3 for f in info.features.values() if f.is_camera)
