import numpy as np

from roboreel.compat.mcap_data_loader import (
    McapFlatBuffersEpisodeDataset,
    McapFlatBuffersEpisodeDatasetConfig,
)
from tests.fixtures.mcap import START, airbot_folder
from tests.fixtures.video import shown

JOINTS, CAMERA = "/follow/arm/joint_state/position", "/env_camera/color/image_raw"


def test_the_quickstarts_classes(tmp_path):
    config = McapFlatBuffersEpisodeDatasetConfig(
        data_root=str(airbot_folder(tmp_path, 5)), keys=[JOINTS, CAMERA, "log_stamps"]
    )
    dataset = McapFlatBuffersEpisodeDataset(config)
    assert [path.name for path in dataset.all_files] == ["0.mcap", "2.mcap", "10.mcap"]
    values = [100 * episode + step for episode in range(3) for step in range(5)]
    np.testing.assert_allclose(dataset.statistics()[JOINTS]["std"], np.std(values, ddof=1))

    episode = dataset[1]
    sample = list(episode)[3]
    assert (len(episode), episode.statistics()[JOINTS]["n"]) == (5, 5)
    assert episode.reader.all_attachment_names() == {CAMERA, "log_stamps"}
    assert (sample[JOINTS]["data"][0], sample["step"]["data"]) == (103, 3)
    assert sample["log_stamps"] == START + 777 + 3 * 33_333_333 == sample[JOINTS]["t"] + 2_000_000
    assert shown(sample[CAMERA]["data"].transpose(2, 0, 1)) == 103
    assert sample[CAMERA]["data"][-1, 0].argmax() == 2
