"""What holds for every format, through public calls only."""

import json
import pickle
import shutil

import numpy as np
import pytest

import roboreel
from tests.conformance.formats import (
    ACTION,
    CAMERA,
    EPISODES,
    FPS,
    LENGTHS,
    ROWS,
    STATE,
    TASKS,
)
from tests.fixtures import servers
from tests.fixtures.lerobot import state
from tests.fixtures.reading import assert_rows, command, everything, snapshot
from tests.fixtures.video import HEIGHT, WIDTH, shown

EPISODE_OF = np.repeat(range(len(LENGTHS)), LENGTHS)
STEP_OF = np.concatenate([np.arange(length) for length in LENGTHS])


def assert_samples(batch, rows):
    """Every key of the batch holds these global rows."""
    rows = list(rows)
    assert_rows(batch, rows)
    np.testing.assert_array_equal(batch[ACTION], -state(rows), strict=True)
    np.testing.assert_array_equal(batch["index"], np.array(rows), strict=True)
    np.testing.assert_array_equal(batch["episode_index"], EPISODE_OF[rows], strict=True)
    np.testing.assert_array_equal(batch["frame_index"], STEP_OF[rows], strict=True)
    np.testing.assert_allclose(batch["timestamp"], STEP_OF[rows] / FPS, atol=1e-5)
    assert [task.strip() for task in batch["task"]] == [
        TASKS[episode] for episode in EPISODE_OF[rows]
    ]
    assert (batch[CAMERA].dtype, batch[CAMERA].shape[:2]) == (np.uint8, (len(rows), 3))


def flags(format, folder):
    """The format's options, as a command takes them."""
    if not format.options:
        return []
    (folder / "options.yaml").write_text(json.dumps(format.options))
    return ["-c", folder / "options.yaml"]


def test_the_source_describes_the_recording(source):
    assert (source.fps, source.num_frames, source.camera_keys) == (FPS, len(ROWS), [CAMERA])
    described = [
        (episode.index, episode.length, *map(str.strip, episode.tasks))
        for episode in source.episodes
    ]
    assert described == [(n, LENGTHS[n], TASKS[n]) for n in range(len(LENGTHS))]
    assert (source.features[STATE].dtype, source.features[STATE].shape) == ("float32", (3,))


def test_an_episode_gives_whole_columns(source):
    for episode, rows in zip(source.episodes, EPISODES, strict=True):
        np.testing.assert_array_equal(episode[STATE], state(rows), strict=True)
        assert shown(episode[CAMERA]) == list(rows)


@pytest.mark.parametrize("cache", [False, True])
def test_any_batch_holds_its_rows(source, cache):
    dataset = roboreel.Dataset(source, cache=cache)
    for rows in np.random.default_rng(0).integers(len(ROWS), size=(4, 7)), [ROWS[::-1], ROWS]:
        for each in rows:
            assert_samples(dataset.batch(each), each)


def test_a_sample_is_a_batch_of_one_and_belongs_to_the_caller(source):
    dataset = roboreel.Dataset(source)
    sample = dataset[9]
    np.testing.assert_equal(sample, {key: values[0] for key, values in dataset.batch([9]).items()})
    assert sample[CAMERA].shape == (3, HEIGHT, WIDTH)
    assert sample[CAMERA][:, -1, 0].tolist() == pytest.approx([255, 0, 0], abs=6)
    sample[CAMERA][:] = sample[STATE][:] = 0
    assert_samples(dataset.batch([9]), [9])
    with pytest.raises(IndexError):
        dataset[len(ROWS)]


def test_windows_stay_within_the_episode(source):
    offsets = np.array([-2, 0, 3])
    batch = everything(source, windows={ACTION: offsets, CAMERA: offsets})
    wanted = np.array(ROWS)[:, None] + offsets
    ends = np.array([(rows[0], rows[-1]) for rows in EPISODES])[EPISODE_OF]
    clamped = wanted.clip(ends[:, :1], ends[:, 1:])
    np.testing.assert_array_equal(batch[ACTION], -state(clamped))
    assert shown(batch[CAMERA]) == clamped.tolist()
    for key in ACTION, CAMERA:
        np.testing.assert_array_equal(batch[f"{key}_is_pad"], wanted != clamped)


@pytest.mark.parametrize("image_size", [None, (32, 48)])
def test_cached_samples_are_the_same_bytes(source, image_size):
    uncached = everything(source, image_size=image_size)
    assert_samples(uncached, ROWS)
    for _ in "written", "read":
        np.testing.assert_equal(everything(source, image_size=image_size, cache=True), uncached)


def test_keys_narrow_the_features(source):
    standard = {"timestamp", "frame_index", "episode_index", "index", "task_index", "task"}
    assert everything(source, keys=[ACTION]).keys() == {ACTION, *standard}


def test_chosen_episodes_keep_their_numbers(format, root):
    rows = [*EPISODES[0], *EPISODES[2]]
    assert_samples(everything(format.open(root, episodes=[2, 0])), rows)
    assert_samples(everything(format.open(root, exclude_episodes=[1])), rows)
    with pytest.raises(roboreel.UsageError):
        format.open(root, episodes=[3])


def test_a_list_of_folders_is_concatenated(format, root, tmp_path):
    batch = everything(format.open([root, shutil.copytree(root, tmp_path / "copy")]))
    assert_rows(batch, [*ROWS, *ROWS])
    assert batch["episode_index"].tolist() == [*EPISODE_OF, *EPISODE_OF + len(LENGTHS)]


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_an_epoch_has_each_sample_once_and_resumes(source, shuffle):
    def loader():
        return roboreel.Loader(roboreel.Dataset(source), 4, shuffle, seed=3, threads=2)

    first = loader()
    batches = [next(iter(first))]
    (second := loader()).load_state_dict(first.state_dict())
    batches += second
    for batch in batches:
        assert_samples(batch, batch["index"])
    assert sorted(np.concatenate([batch["index"] for batch in batches])) == list(ROWS)


def test_sources_and_datasets_pickle(source):
    assert_samples(everything(pickle.loads(pickle.dumps(source))), ROWS)
    assert_samples(pickle.loads(pickle.dumps(roboreel.Dataset(source))).batch(ROWS), ROWS)


def test_statistics_are_those_of_numpy(source):
    found, values = roboreel.statistics(source)[ACTION], -state(ROWS).astype(float)
    expected = {"mean": values.mean(0), "std": values.std(0), "min": values.min(0)}
    for name, value in (expected | {"q99": np.quantile(values, 0.99, axis=0)}).items():
        np.testing.assert_allclose(found[name], value, rtol=1e-6)


def test_reading_writes_nothing_and_a_moved_dataset_resumes(format, root, tmp_path):
    before = snapshot(copy := shutil.copytree(root, tmp_path / "ein Ordner, größer [1]"))
    loaders = [roboreel.Loader(roboreel.Dataset(format.open(path)), 8) for path in (root, copy)]
    next(iter(loaders[0]))
    loaders[1].load_state_dict(loaders[0].state_dict())
    assert sum(len(batch["index"]) for batch in loaders[1]) == len(ROWS) - 8
    assert snapshot(copy) == before


def test_an_object_store_gives_the_same(format, root, tmp_path):
    pytest.importorskip("gcsfs")
    shutil.copytree(root, tmp_path / "set")
    with servers.serving(servers.google_storage_of(tmp_path)) as server:
        options = {"token": "anon", "endpoint_url": server.url}
        remote = format.open("gs://b/set", storage_options=options)
        assert_samples(everything(remote), ROWS)


def test_it_passes_the_check_and_converts(format, root, tmp_path):
    for arguments in ["check", root], ["convert", root, tmp_path / "copy"]:
        result = command(*arguments, *flags(format, tmp_path))
        assert result.returncode == 0, result.stdout + result.stderr
    assert_samples(everything(tmp_path / "copy"), ROWS)


def test_a_conversion_goes_on_after_a_chmod(format, root, tmp_path):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    root, out = shutil.copytree(root, tmp_path / "data"), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        roboreel.convert(format.open(root), out, progress=interrupt)
    for path in root.rglob("*"):
        path.chmod(path.stat().st_mode | 0o020)
    with pytest.raises(roboreel.UsageError, match="unfinished conversion of other"):
        roboreel.convert(format.open(root).trim(lambda episode: slice(1, None)), out)
    reports = []
    roboreel.convert(format.open(root), out, progress=lambda done, _: reports.append(done))
    assert reports[0] == LENGTHS[0]
    assert_samples(everything(out), ROWS)


def test_a_view_holds_its_rows(source):
    view = source.filter(lambda e: e.length > 8).trim(lambda e: slice(1, -1)).resample(FPS / 2)
    assert_rows(everything(view), [row for rows in EPISODES[1:] for row in rows[1:-1:2]])
    assert view.episodes[0].metadata == source.episodes[1].metadata
    np.testing.assert_allclose(np.diff(view.episodes[0].stamps), 2e9 / FPS, rtol=1e-3)
