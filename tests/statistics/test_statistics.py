import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import roboreel
from roboreel import RoboreelWarning
from roboreel._formats.lerobot.reader import LeRobotReader
from roboreel._statistics.summary import Summary
from tests.fixtures.lerobot import DATA, FRONT, add_column, build, set_columns, state, video_file
from tests.fixtures.mcap import AIRBOT, airbot_folder
from tests.fixtures.reading import command, everything
from tests.fixtures.video import still

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def assert_equals_numpy(found, values, quantiles=QUANTILES):
    values = np.asarray(values, np.float64).reshape(len(values), *found["mean"].shape)
    for name, quantile in (quantiles | {"min": 0, "max": 1}).items():
        np.testing.assert_array_equal(found[name], np.quantile(values, quantile, axis=0), name)
    scale = 1e-13 * np.abs(values).max()
    np.testing.assert_allclose(found["mean"], values.mean(axis=0), 1e-12, scale)
    np.testing.assert_allclose(found["std"], values.std(axis=0), 1e-12, scale)


def of(tmp_path, values, lengths=None, **options):
    add_column(
        build(tmp_path, lengths or [len(values)], cameras=[]),
        "x",
        "float32",
        [1],
        np.float32(values),
    )
    return roboreel.statistics(roboreel.open(tmp_path), **options)["x"]


@given(
    st.sampled_from([np.float32, np.float64, np.int16, np.bool_]).flatmap(
        lambda kind: arrays(
            kind,
            st.tuples(st.integers(1, 60), st.integers(1, 3)),
            elements={"min_value": -9999, "max_value": 9999} if kind != np.bool_ else None,
        )
    ),
    st.sampled_from([1, 200, 10**6]),
)
def test_exact_whatever_the_memory(values, memory):
    summary = Summary(values.shape[1:], memory)
    for block in np.array_split(values, 3):
        summary.add(block)
    assert_equals_numpy(summary.result(), values)


def test_quantiles_are_the_datasets_not_its_episodes(tmp_path):
    found = of(tmp_path, [*np.linspace(0, 1, 995), *np.linspace(100, 101, 5)], [995, 5])
    assert found["q99"] == pytest.approx([0.995], abs=1e-3)


def test_a_large_mean_does_not_swallow_the_spread(tmp_path):
    assert of(tmp_path, [10000, 10001, 10002])["std"] == pytest.approx([0.8165], abs=1e-4)


def test_numpys_definition_and_further_quantiles(tmp_path):
    found = of(tmp_path, range(50), quantiles=[0.999, 0.001, 0.25])
    assert found["q01"] == pytest.approx([0.49])
    assert_equals_numpy(found, range(50), {"q999": 0.999, "q001": 0.001, "q25": 0.25})
    assert found["count"].tolist() == [50]


@pytest.mark.parametrize(
    ("last", "message"), [(1, "q01 equals q99"), (np.nan, "1 values that are NaN")]
)
def test_dimensions_that_would_spoil_scaling_are_named(tmp_path, last, message):
    values = np.c_[np.arange(1000), [0] * 999 + [last]]
    add_column(
        build(tmp_path, [1000], cameras=[]),
        "x",
        "float64",
        [2],
        values.tolist(),
        names=["a", "grip"],
    )
    for _ in ("computed", "cached"):
        with pytest.warns(RoboreelWarning, match=rf"x\[1\] \(grip\) .*{message}"):
            found = roboreel.statistics(roboreel.open(tmp_path))["x"]
        assert all(np.isfinite(value).all() for value in found.values())


def test_sources_episodes_and_small_memory(tmp_path):
    source = roboreel.open(airbot_folder(tmp_path), mcap=AIRBOT)
    actions = everything(source, keys=["action"])["action"]
    assert_equals_numpy(roboreel.statistics(source, memory=999)["action"], actions)
    assert_equals_numpy(roboreel.statistics(source.episodes[1])["action"], actions[40:80])


def test_windows_leave_out_padding(tmp_path):
    dataset = roboreel.Dataset(roboreel.open(build(tmp_path, [3, 2])), windows={"action": [0, 1]})
    assert_equals_numpy(roboreel.statistics(dataset)["action"], -state([0, 1, 2, 3, 4, 1, 2, 4]))
    found = roboreel.statistics(dataset, per_step=True)["action"]
    assert (found["count"].tolist(), found["q50"].shape) == ([5, 3], (2, 3))
    assert_equals_numpy({name: values[1] for name, values in found.items()}, -state([1, 2, 4]))


def test_only_numbers_have_statistics_and_no_video_is_read(tmp_path):
    add_column(build(tmp_path), "note", "string", [1], ["a"] * 12)
    add_column(tmp_path, "empty", "float32", [0], [[]] * 12)
    add_column(tmp_path, "matrix", "int64", [2, 2], np.arange(48).reshape(12, 2, 2).tolist())
    video_file(tmp_path).write_bytes(b"gone")
    found = roboreel.statistics(roboreel.open(tmp_path))
    assert not found.keys() & {"note", "empty", FRONT}
    assert_equals_numpy(found["matrix"], np.arange(48).reshape(12, 2, 2))


def test_cameras(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), np.uint8)
    images[..., 0] = 201
    add_column(
        build(tmp_path, [4], cameras=[]), FRONT, "image", [8, 8, 3], [still(p) for p in images]
    )
    found = roboreel.statistics(roboreel.open(tmp_path), cameras=True)[FRONT]
    assert (found["mean"][0, 0, 0], found["std"][0, 0, 0], found["count"].tolist()) == (
        201 / 255,
        0,
        [4],
    )
    for name, quantile in QUANTILES.items():
        np.testing.assert_allclose(
            found[name], np.quantile(images / 255, quantile, (0, 1, 2)).reshape(3, 1, 1)
        )


def test_results_are_cached_by_what_they_describe(tmp_path, monkeypatch):
    def mean(**options):
        return roboreel.statistics(roboreel.open(tmp_path, **options))["index"]["mean"].tolist()

    build(tmp_path)
    assert (mean(), mean(episodes=[1])) == ([5.5], [5])
    with monkeypatch.context() as patch:
        patch.setattr(LeRobotReader, "columns", None)
        assert mean() == [5.5]
    set_columns(tmp_path / DATA, {"index": np.arange(12) + 1})
    assert mean() == [6.5]


def test_the_command(tmp_path):
    stored = build(tmp_path) / "meta/stats.json"
    stored.write_text(json.dumps({FRONT: {"mean": "kept"}, "action": {"mean": "wrong"}}))
    printed = json.loads(command("stats", tmp_path, "--json", "--write").stdout)
    assert printed["action"]["mean"] == [-5.5, -5.625, -5.75]
    assert json.loads(stored.read_text()) == printed | {FRONT: {"mean": "kept"}}
    assert command("stats", tmp_path, "--write", "--episodes", "0").returncode == 2
    assert "action[1, 2]" in command("stats", tmp_path, "--chunk", "2", "--per-step").stdout
