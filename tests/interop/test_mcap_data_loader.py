import numpy as np
import pytest
from mcap_data_loader.datasets import mcap_dataset as peer

from roboreel._tools.poses import derive_poses
from roboreel.compat import mcap_data_loader as compat
from tests.fixtures.mcap import airbot_folder

KEYS = ["/follow/arm/joint_state/position", "/env_camera/color/image_raw", "log_stamps"]


@pytest.mark.parametrize("origin", ["generated", "recorded"])
def test_the_drop_in_gives_the_peers_samples_and_statistics(request, tmp_path, origin):
    root = (
        airbot_folder(tmp_path)
        if origin == "generated"
        else request.getfixturevalue("shared") / "made/airbot/example"
    )
    ours, theirs = (
        m.McapFlatBuffersEpisodeDataset(
            m.McapFlatBuffersEpisodeDatasetConfig(data_root=root, keys=KEYS)
        )
        for m in (compat, peer)
    )
    assert sorted(ours.all_files) == sorted(theirs.all_files)
    for name, value in theirs.statistics()[KEYS[0]].items():
        np.testing.assert_allclose(ours.statistics()[KEYS[0]][name], value, 1e-4)
    for other in theirs:
        mine = ours[ours.all_files.index(other.config.data_root)]
        assert (len(mine), mine.reader.all_topic_names()) == (
            len(other),
            other.reader.all_topic_names(),
        )
        np.testing.assert_equal(list(mine), list(other))


def test_derived_poses_open_in_the_peer(tmp_path):
    out, _ = derive_poses(
        str(airbot_folder(tmp_path / "data", 5)), [], ["rela"], None, lambda *_: None
    )
    key = "/lead/arm/pose/position_rela"
    dataset = peer.McapFlatBuffersEpisodeDataset(
        peer.McapFlatBuffersEpisodeDatasetConfig(data_root=out, keys=[key, "log_stamps"])
    )
    assert [sample[key]["data"][0] for sample in dataset[0]] == [0, 0.25, 0.5, 0.75, 1]
    assert dataset.statistics()[key]["mean"][0] == 0.5
