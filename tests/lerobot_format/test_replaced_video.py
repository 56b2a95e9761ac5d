import shutil

import pyarrow.parquet as pq
import pytest

import roboreel
from tests.fixtures.lerobot import EPISODES, FRONT, build, set_info
from tests.fixtures.reading import everything
from tests.fixtures.video import shown


@pytest.mark.parametrize("replaced", [0, 2])
def test_a_longer_video_in_the_place_of_a_shared_one_warns(tmp_path, replaced):
    videos = sorted(build(tmp_path, [4, 4, 6, 6, 5, 4], per_file=2).rglob("*.mp4"))
    shutil.copy(videos[1], videos[replaced])
    with pytest.warns(roboreel.RoboreelWarning, match=f"after the last .*{videos[replaced].name}"):
        everything(tmp_path)


@pytest.mark.filterwarnings("ignore:.*(rows of episode|dataset_from_index)")
@pytest.mark.filterwarnings("error:.*after the last episode")
@pytest.mark.parametrize(
    ("kept", "rows"), [([0, 2, 3], [*range(4), *range(8, 20)]), ([0, 1, 2], range(14))]
)
def test_the_frames_of_an_episode_that_was_taken_off_the_list_are_no_fault(tmp_path, kept, rows):
    build(tmp_path, [4, 4, 6, 6], per_file=2)
    pq.write_table(pq.read_table(tmp_path / EPISODES).take(kept), tmp_path / EPISODES)
    set_info(tmp_path, total_episodes=3, total_frames=len(rows))
    source = roboreel.open(tmp_path)
    dataset = roboreel.Dataset(source, keys=[FRONT])
    assert shown(dataset.batch(range(len(dataset)))[FRONT]) == list(rows)
