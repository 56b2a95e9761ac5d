import multiprocessing
import pickle

import numpy as np
import pyarrow as pa
import pytest

import roboreel
from roboreel import UsageError
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._sampling import table
from tests.fixtures.lerobot import FRONT, TASKS, build, set_columns, state, write_table
from tests.fixtures.reading import assert_rows
from tests.fixtures.video import shown

STANDARD = {"timestamp", "frame_index", "episode_index", "index", "task_index", "task"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return build(tmp_path_factory.mktemp("data"))


def test_a_sample(root):
    sample = roboreel.Dataset(roboreel.open(root))[-7]
    assert sample.keys() == STANDARD | {"observation.state", "action", FRONT}
    assert (sample["index"], sample["episode_index"], sample["frame_index"], sample["task"]) == (
        5,
        1,
        1,
        TASKS[1],
    )
    assert (sample["timestamp"].shape, sample["timestamp"].dtype) == ((), np.float32)
    assert (sample[FRONT].shape, sample[FRONT].dtype) == ((3, 64, 96), np.uint8)
    assert roboreel.Dataset(roboreel.open(root), keys=["action"])[0].keys() == STANDARD | {"action"}


@pytest.mark.parametrize(("episodes", "position"), [(None, 5), ([1], 1), ([2, 1], 1)])
def test_windows_clamp_to_the_episode(root, episodes, position):
    windows = {"action": range(4), FRONT: [-2, 0], "observation.state": [0]}
    sample = roboreel.Dataset(roboreel.open(root, episodes=episodes), windows=windows)[position]
    np.testing.assert_array_equal(sample["action"], -state([5, 6, 6, 6]))
    assert sample["action_is_pad"].tolist() == [False, False, True, True]
    assert (shown(sample[FRONT]), sample[f"{FRONT}_is_pad"].tolist()) == ([4, 5], [True, False])
    assert (sample["observation.state"].shape, sample["index"]) == ((1, 3), 5)


@pytest.mark.parametrize("cache", [False, True])
def test_the_caller_owns_what_it_gets(root, cache):
    dataset = roboreel.Dataset(roboreel.open(root), cache=cache)
    kept = dataset.batch(range(12))[FRONT][3:5]
    for _ in range(6):
        batch = dataset.batch(range(11, -1, -1))
        assert_rows(batch, range(11, -1, -1))
        for value in batch.values():
            value[:] = [0] * 12 if isinstance(value, list) else 0
    assert shown(kept) == [3, 4]


@pytest.mark.parametrize("index", [12, -13, 2**70])
def test_out_of_range(root, index):
    with pytest.raises(IndexError, match=f"no sample {index}") as caught:
        roboreel.Dataset(roboreel.open(root))[index]
    assert isinstance(caught.value, roboreel.RoboreelError)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": ["state"]}, "no feature 'state'"),
        ({"keys": "action"}, "must be a list"),
        ({"windows": {"action": [0.1]}}, "whole offsets"),
        ({"windows": {"action": 16}}, r"such as range\(16\)"),
        ({"windows": {"action": []}}, "empty"),
        ({"windows": {"action": [0]}, "keys": []}, "not among keys"),
        ({"image_size": (3, 224, 224)}, r"\(height, width\)"),
        ({"windows": range(3)}, "windows must be like"),
        ({"keys": 3}, "must be a list"),
        ({"image_size": {"front": (8, 8)}}, "no camera"),
        ({"resize": "fit"}, "'stretch' or 'pad' or 'crop'"),
    ],
)
def test_wrong_options(root, options, message):
    with pytest.raises(UsageError, match=message):
        roboreel.Dataset(roboreel.open(root), **options)


def test_a_pickle_holds_no_columns(tmp_path):
    dataset = roboreel.Dataset(roboreel.open(build(tmp_path, [50_000], cameras=[])))
    pickled = pickle.dumps(dataset)
    assert len(pickled) < 20_000
    assert_rows(pickle.loads(pickled).batch([49_999]), [49_999])


def send_all(dataset, pipe):
    pipe.send(dataset.batch(range(len(dataset))))


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_share_the_columns_and_see_the_same_pixels(tmp_path, method, cache):
    dataset = roboreel.Dataset(
        roboreel.open(build(tmp_path, codec="av1")), image_size=(32, 48), cache=cache
    )
    dataset[3]
    next(tmp_path.glob("data/*/*")).unlink()
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    worker = context.Process(target=send_all, args=(dataset, theirs))
    worker.start()
    assert ours.poll(60)
    np.testing.assert_equal(ours.recv(), dataset.batch(range(12)))
    worker.join()


@pytest.fixture
def large(tmp_path, monkeypatch):
    """60 episodes of 100 rows that count as too many to read at once, and the episodes read."""
    monkeypatch.setattr(table, "_READ_AT_ONCE", 0)
    build(tmp_path, [100] * 60, cameras=[], per_file=30)
    read, original = [], LeRobotReader.columns

    def note(source, positions, keys):
        read.extend(positions if "action" in keys else [])
        return original(source, positions, keys)

    monkeypatch.setattr(LeRobotReader, "columns", note)
    return tmp_path, read


@pytest.mark.parametrize(("group_rows", "first_read"), [(100, 3), (1000, 10), (3000, 30)])
def test_a_large_table_is_read_as_it_is_used_and_once(large, group_rows, first_read):
    root, read = large
    for path in root.glob("data/*/*"):
        set_columns(path, {}, row_group_size=group_rows)
    dataset = roboreel.Dataset(roboreel.open(root), windows={"observation.state": [0, 99]})
    np.testing.assert_array_equal(dataset[4150]["observation.state"], state([4150, 4199]))
    assert len(read) == first_read
    for batch in roboreel.Loader(dataset, 7, threads=3):
        np.testing.assert_array_equal(batch["action"], -state(batch["index"]))
        np.testing.assert_array_equal(batch["episode_index"], batch["index"] // 100)
    assert sorted(read) == list(range(60))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_what_a_worker_has_read_is_there_for_all(large, method):
    root, read = large
    dataset = roboreel.Dataset(roboreel.open(root))
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    worker = context.Process(target=send_all, args=(dataset, theirs))
    worker.start()
    assert ours.poll(60)
    assert_rows(ours.recv(), range(6000))
    worker.join()
    assert_rows(dataset.batch(range(6000)), range(6000))
    assert not read


def test_a_task_that_only_its_episode_lists_is_known_before_its_rows_are_read(large):
    root, read = large
    write_table(root / "meta/tasks.parquet", pa.table({"task_index": [0], "task": TASKS[:1]}))
    source = roboreel.open(root)
    with pytest.warns(roboreel.RoboreelWarning, match="not in the task table"):
        roboreel.Dataset(source)
    assert (source.tasks, read) == (dict(enumerate(TASKS)), [])


def test_one_number_is_a_square(tmp_path):
    dataset = roboreel.Dataset(roboreel.open(build(tmp_path)), image_size=16)
    assert dataset[0][FRONT].shape == (3, 16, 16)
