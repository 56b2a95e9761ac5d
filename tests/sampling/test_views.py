"""Views, against NumPy on rows that are known by construction."""

import pickle
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import roboreel
from roboreel import UsageError
from tests.fixtures.lerobot import FRONT, add_column, build, set_info, state
from tests.fixtures.reading import assert_rows, everything
from tests.fixtures.video import shown

STATE, TOP = "observation.state", "observation.images.top"
LENGTHS = [9, 14, 11, 8]
ROWS = [range(9), range(9, 23), range(23, 34), range(34, 42)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return build(tmp_path_factory.mktemp("views"), LENGTHS, fps=30, gop=2)


@pytest.fixture
def source(root):
    return roboreel.open(root)


def signal(source, *columns):
    """One episode for each column, which it has as "x"."""
    return source.filter(lambda e: e.index < len(columns)).with_feature(
        "x", lambda e: np.array(columns[e.index], float)
    )


def test_a_chain_gives_the_right_rows_and_pickles(source):
    view = (
        source.filter(lambda e: e[STATE][-1, 0] > 10)
        .trim(lambda e: slice(2, None))
        .resample(10)
        .rename({FRONT: TOP})
        .relabel(lambda e: f"take {e.index}")
        .with_feature("last", lambda e: e[STATE][:, -1:])
        .select([STATE, TOP, "last"])
    )
    kept = [own[2::3] for own in ROWS[1:]]
    rows = [row for own in kept for row in own]
    steps = np.concatenate([np.arange(len(own)) for own in kept])
    for each in view, pickle.loads(pickle.dumps(view)):
        batch = everything(each)
        assert (each.fps, shown(batch[TOP]), batch["index"].tolist()) == (10, rows, rows)
        assert {"action", FRONT}.isdisjoint(batch)
        np.testing.assert_array_equal(batch["last"], state(rows)[:, -1])
        np.testing.assert_array_equal(batch["frame_index"], steps)
        np.testing.assert_array_equal(batch["timestamp"], (steps / 10).astype("f4"), strict=True)
        assert batch["task"] == [f"take {n}" for n in batch["episode_index"]]
    assert_rows(everything(source), range(42))


@pytest.mark.parametrize("fps", [7, 10, 12.5, 20, 30, 45])
def test_resampling_takes_the_nearest_step_and_sums_deltas(source, fps):
    view = source.resample(fps, deltas={"action": [0, 1]})
    for episode, whole, rows in zip(view.episodes, source.episodes, ROWS, strict=True):
        times = np.arange(0, (len(rows) - 1) / 30 + 1e-9, 1 / fps)
        steps = np.abs(times[:, None] - 1e-7 - np.arange(len(rows)) / 30).argmin(axis=1)
        assert shown(episode[FRONT]) == [rows[step] for step in steps]
        action = whole["action"]
        sums = [action[a:b].sum(0) for a, b in zip(steps, [*steps[1:], None], strict=True)]
        np.testing.assert_allclose(episode["action"][:, :2], np.array(sums)[:, :2], rtol=1e-6)
        np.testing.assert_array_equal(episode["action"][:, 2], action[steps, 2])


def test_idle_ends_go_and_a_slow_start_stays(source):
    view = signal(source, [0, 0, 0, 0.001, 0.002, 1, 2, 2, 2], np.arange(14)).trim_idle("x")
    assert [episode["index"].tolist() for episode in view.episodes] == [[2, 3, 4, 5, 6], [*ROWS[1]]]


def test_a_steady_speed_is_not_cut_as_idle_in_silence(source):
    def robot(action, state):
        first = source.filter(lambda episode: episode.index == 1)
        first = first.with_feature("action", lambda _: np.array(action, float))
        return first.with_feature(STATE, lambda _: np.array(state, float))

    speed = [1] * 9 + [-1, 0, 0, 0, 0]
    driven = robot(speed, np.cumsum(speed))
    with pytest.warns(roboreel.RoboreelWarning, match="cuts 8 steps from episode 1 .*deltas=True"):
        assert driven.trim_idle().episodes[0]["index"][0] == 9 + 8
    assert driven.trim_idle(deltas=True).episodes[0]["index"].tolist() == [*range(9, 19)]
    place = np.arange(14).clip(5, 10)
    assert robot(place, place + np.arange(14) % 2 / 50).trim_idle().num_frames == 6
    assert robot(place, np.arange(14) % 3 / 50).trim_idle().num_frames == 6


def test_idle_ends_with_noise_a_margin_and_deltas(source):
    noisy = signal(source, [0, 0.004, -0.003, 0.002, 1, 2, 2.004, 1.997, 2])
    kept = noisy.trim_idle("x").episodes[0]["index"].tolist()
    assert {3, 4, 5} <= {*kept} <= {1, 2, 3, 4, 5, 6, 7}
    moves = signal(source, [0, 0, 0, 1, 1, 1, 0, 0, 0])
    assert moves.trim_idle("x", deltas=True).episodes[0]["index"].tolist() == [2, 3, 4, 5]
    wider = moves.trim_idle("x", deltas=True, margin=1 / 30)
    assert wider.episodes[0]["index"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_long_pause_parts_an_episode_whose_pieces_stay_together(source):
    paused = [0, 1, 2, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 6]
    view = signal(source, np.arange(9), paused).trim_idle("x", max_pause=0.1)
    pieces = [(episode.index, episode["index"].tolist()) for episode in view.episodes]
    assert pieces == [(0, [*ROWS[0]]), (1, [9, 10, 11, 12]), (2, [18, 19, 20, 21, 22])]
    sample = roboreel.Dataset(view, windows={FRONT: [0, 1]})[12]
    assert (shown(sample[FRONT]), sample[f"{FRONT}_is_pad"].tolist()) == ([12, 12], [False, True])
    for seed in range(4):
        parts = view.split({"a": 0.5, "b": 0.5}, seed=seed).values()
        assert sorted([e.index for e in part.episodes] for part in parts) == [[0], [1, 2]]


def test_an_episode_that_never_moves_is_left_out(source):
    with pytest.warns(roboreel.RoboreelWarning, match="no step of episode 0"):
        view = signal(source, np.ones(9), np.arange(14)).trim_idle("x")
    assert [episode.index for episode in view.episodes] == [1]


def test_tasks_that_now_read_alike_get_one_number(source):
    first, second = dict.fromkeys(text.strip() for e in source.episodes for text in e.tasks)
    batch = everything(source.relabel({first: "tidy", second: "tidy"}), keys=[])
    assert ({*batch["task"]}, len({*batch["task_index"].tolist()})) == ({"tidy"}, 1)
    by_step = source.relabel(lambda e: ["reach"] * 2 + ["grasp"] * (len(e) - 2))
    assert by_step.trim(lambda e: slice(2, None)).episodes[1].tasks == ["grasp"]


def test_splits_are_whole_apart_repeatable_and_stratified(tmp_path):
    source = roboreel.open(build(tmp_path, [2] * 40, cameras=()))

    def held_out(**options):
        parts = source.split({"train": 0.9, "val": 0.1}, **options)
        train, val = ([e.index for e in part.episodes] for part in parts.values())
        assert (sorted(train + val), len(val)) == (list(range(40)), 4)
        return val

    assert held_out(seed=1) == held_out(seed=1) != held_out(seed=2)
    for seed in range(5):
        assert sum(index % 2 for index in held_out(seed=seed, by="task")) == 2


def test_statistics_are_each_views_own(source):
    def mean(view, key="x"):
        return roboreel.statistics(view, keys=[key])[key]["mean"][0]

    assert mean(source, STATE) == pytest.approx(20.5)
    assert mean(source.trim(lambda e: slice(1)), STATE) == pytest.approx(np.mean([0, 9, 23, 34]))
    assert mean(source.trim(lambda e: slice(1, 2)), STATE) == pytest.approx(17.5)
    assert mean(source.rename({STATE: "action", "action": STATE}), STATE) == pytest.approx(-20.5)
    for version in None, "1":
        for k in 1, 2:
            view = source.with_feature("x", lambda e, k=k: np.full(len(e), k * e.index), version)
            assert mean(view) == pytest.approx(k * np.average(range(4), weights=LENGTHS))


def weighted(weights, episode):
    return np.full(len(episode), weights[episode.index], float)


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: lambda e: weighted(weights, e),
        lambda weights: partial(weighted, np.array(weights)),
        lambda weights: partial(weighted, dict(enumerate(weights))),
    ],
)
def test_functions_that_hold_other_data_share_no_statistics(source, make):
    for weights in [1, 1, 1, 1], [1, 2, 3, 4]:
        view = source.with_feature("x", make(weights), "1")
        mean = roboreel.statistics(view, keys=["x"])["x"]["mean"]
        assert mean == pytest.approx([np.average(weights, weights=LENGTHS)])
        assert view.version([0]) == source.with_feature("x", make(weights), "1").version([0])


def test_an_episode_that_is_there_twice_has_its_own_numbers_in_statistics(source):
    twice = roboreel.concatenate([source, source])
    for number, middle in (0, 4), (4, 46):
        view = twice.filter(lambda e, number=number: e.index == number)
        assert roboreel.statistics(view, keys=["index"])["index"]["mean"] == [middle]


@pytest.mark.parametrize("result", [[False], (False,), iter([False]), np.zeros(2).any, "false"])
def test_filter_refuses_what_python_always_takes_for_true(source, result):
    with pytest.raises(UsageError, match="episode 0: filter needs True or False"):
        source.filter(lambda e: result)


@pytest.mark.parametrize(("names", "message"), [(["a"], "3 values"), ("xyz", "must be a list")])
def test_names_must_fit_the_computed_values(source, names, message):
    with pytest.raises(UsageError, match=message):
        source.with_feature("x", lambda e: e[STATE], names=names)


def test_a_loader_state_belongs_to_its_view(source):
    def views():
        halves = [
            source.filter(lambda e, n=n: e.index == n).trim(lambda e: slice(8)) for n in (0, 3)
        ]
        return [
            source.trim(lambda e: slice(1, None)),
            source.trim(lambda e: slice(-1)),
            source,
            source.relabel("other"),
            *(roboreel.concatenate([half]) for half in halves),
        ]

    def loaders():
        return [roboreel.Loader(roboreel.Dataset(view, keys=[]), 4) for view in views()]

    for n, saved in enumerate(loaders()):
        for m, loader in enumerate(loaders()):
            if n == m:
                loader.load_state_dict(saved.state_dict())
            else:
                with pytest.raises(UsageError):
                    loader.load_state_dict(saved.state_dict())


def test_views_share_the_frame_cache(source, monkeypatch):
    everything(source, cache=True)
    monkeypatch.setattr(roboreel.formats.VideoClip, "decode", None)
    view = source.resample(10).rename({FRONT: TOP})
    assert shown(everything(view, cache=True)[TOP]) == [row for own in ROWS for row in own[::3]]


def test_only_whole_windows(source):
    windows = {"action": range(8), FRONT: [-1, 0]}
    dataset = roboreel.Dataset(source, windows=windows, drop_padded=True)
    rows = [row for own in ROWS for row in own[1:-7]]
    batch = dataset.batch(range(len(dataset)))
    assert shown(batch[FRONT]) == [[row - 1, row] for row in rows]
    assert not batch["action_is_pad"].any()
    for shuffle in True, "blocks", "rolling":
        loader = roboreel.Loader(dataset, 4, shuffle)
        assert sorted(row for each in loader for row in each["index"]) == rows
    assert roboreel.statistics(dataset)[STATE]["mean"][0] == pytest.approx(np.mean(rows))
    with pytest.raises(UsageError, match="longest episode has 14"):
        roboreel.Dataset(source, windows={"action": range(15)}, drop_padded=True)


def test_windows_in_seconds_give_two_rates_one_horizon(source):
    for view in source, source.resample(10):
        dataset = roboreel.Dataset(view, [STATE], windows_in_seconds={STATE: [0, 0.1, 0.2]})
        np.testing.assert_array_equal(dataset[0][STATE], state([0, 3, 6]))


def from_a_keyframe(episode):
    start = 2 + int(episode["index"][0]) % 2
    return slice(start, start + 5)


def test_a_view_converts_with_its_packets_and_is_checked(source, tmp_path, caplog):
    view = source.filter(lambda e: e.index != 1).trim(from_a_keyframe)
    view = view.rename({FRONT: TOP}).relabel("tidy").with_feature("x", lambda e: e[STATE] * 2)
    report = roboreel.check(view, html=tmp_path / "report.html")
    assert (report.ok, report.summary()["frames"]) == (True, 15)
    written = roboreel.convert(view, tmp_path / "clean")
    batch, before = everything(written), everything(view)
    for key in TOP, STATE, "x", "frame_index", "timestamp", "task":
        np.testing.assert_array_equal(batch[key], before[key])
    assert "re-encoded" not in caplog.text
    assert roboreel.check(tmp_path / "clean").ok


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s.filter(lambda e: False), "keeps none of episode 0 and 3 more"),
        (lambda s: s.filter(lambda e: e["sucess"]), "episode 0: .* no feature 'sucess'"),
        (lambda s: s.filter(lambda e: e[STATE] > 0), "episode 0: filter needs True or False"),
        (lambda s: s.filter("next.success"), "a function of an episode"),
        (lambda s: s.trim(lambda e: slice(0)), "no step of episode 0"),
        (lambda s: s.trim(lambda e: slice(0, 4, 2)), "episode 0: trim needs a slice"),
        (lambda s: s.trim(lambda e: slice(0.5, 4)), "episode 0: trim needs a slice"),
        (lambda s: s.trim_idle(FRONT), "not numbers"),
        (lambda s: s.resample(0), "cannot become 0"),
        (lambda s: s.resample(10, deltas={"action": [3]}), "3 values, so none at 3"),
        (lambda s: s.rename({STATE: "action"}), "which exists"),
        (lambda s: s.rename({STATE: "x", "action": "x"}), "is the new key of"),
        (lambda s: s.rename({"index": "row"}), "standard keys"),
        (lambda s: s.select(["acton"]), "Did you mean 'action'"),
        (lambda s: s.relabel({"no such": "x"}), "no task 'no such'"),
        (lambda s: s.relabel(lambda e: None), "episode 0: relabel needs a text"),
        (lambda s: s.with_feature("x", lambda e: np.ones(9)), "episode 1: .* gave 9 values"),
        (lambda s: s.with_feature("x", lambda e: np.eye(len(e))), "episode 1: .* same kind"),
        (lambda s: s.split({"a": 0.5, "b": 0.4}), "add up to 1"),
        (lambda s: s.split(dict.fromkeys("abcde", 0.2)), "too few"),
        (lambda s: roboreel.concatenate([]), "a list of sources"),
    ],
)
def test_mistakes_are_named(source, edit, message):
    with pytest.raises(UsageError, match=message):
        everything(edit(source), keys=None)


def test_a_feature_that_proves_absent_leaves_every_view_above(tmp_path):
    set_info(build(tmp_path), {"ghost": {"dtype": "float32", "shape": [2], "names": None}})
    view = roboreel.open(tmp_path).rename({"ghost": "gone"}).resample(5).filter(lambda e: True)
    with pytest.warns(roboreel.RoboreelWarning, match="ghost is declared"):
        assert {"ghost", "gone"}.isdisjoint(everything(view))


def test_damage_that_a_filter_leaves_out_does_no_harm(tmp_path):
    root = build(tmp_path, [3, 3, 3], "v2.1", cameras=())
    next(root.rglob("episode_000001.parquet")).write_bytes(b"broken")
    view = roboreel.open(root).filter(lambda e: e.index != 1 and e[STATE][0, 0] >= 0)
    assert_rows(everything(view), [0, 1, 2, 6, 7, 8])


def test_language_rows_keep_their_steps_and_cameras(tmp_path):
    root, key = build(tmp_path / "told", [24, 24], fps=30), "language_persistent"
    told = [
        {"role": "user", "content": str(n), "style": "subtask", "camera": FRONT}
        | {"timestamp": float(np.float32(n / 30))}
        for n in range(24)
    ]
    add_column(root, key, "language", [1], pa.array([told] * 48))
    source = roboreel.open(root)
    view = source.trim(lambda e: slice(7 + 4 * e.index, None)).rename({FRONT: TOP})
    for each in view, roboreel.convert(view, tmp_path / "copy"):
        steps = roboreel.Dataset(each).batch(range(each.num_frames))
        latest = [
            [row["content"] for row in rows if row["timestamp"] <= float(time)][-1]
            for rows, time in zip(steps[key], steps["timestamp"], strict=True)
        ]
        assert latest == [str(n) for n in (*range(7, 24), *range(11, 24))]
        assert {row["camera"] for rows in steps[key] for row in rows} == {TOP}
    assert source.episodes[0][key][0][9] == told[9]
