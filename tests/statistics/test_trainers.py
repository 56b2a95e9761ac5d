"""The adapters for openpi, GR00T and OpenVLA, against their contracts written out in NumPy."""

import json
import pickle
import warnings
from types import SimpleNamespace as Config

import numpy as np
import pyarrow.parquet as pq
import pytest

import roboreel
from roboreel import DataError, Part, RoboreelWarning, UsageError
from roboreel.compat import gr00t, openpi, openvla
from tests.fixtures.lerobot import FRONT, WRIST, build, set_info, state
from tests.fixtures.reading import command
from tests.fixtures.video import shown

EPISODES = [range(4), range(4, 7), range(7, 12)]
WHOLE_CHUNKS = [0, 1, 4, 7, 8, 9]
SPANS = {"arm": {"start": 0, "end": 2}, "hand": {"start": 2, "end": 3}}


@pytest.fixture
def root(tmp_path):
    root = build(tmp_path / "robot", version="v2.1")
    modality = {"state": SPANS, "action": SPANS, "video": {"ego": {"original_key": FRONT}}}
    (root / "meta/modality.json").write_text(json.dumps(modality))
    return root


def printed(*arguments):
    result = command("stats", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_describes(found, values, method="linear", names=("mean", "std", "min", "max")):
    for name in names:
        np.testing.assert_allclose(found[name], getattr(np, name)(values, axis=0), 1e-6, 1e-6)
    expected = np.quantile(values, [0.01, 0.99], axis=0, method=method)
    np.testing.assert_allclose([found["q01"], found["q99"]], expected, 1e-6)


def test_openpi_gets_clamped_chunks_and_a_prompt(root):
    source = roboreel.open(root)
    config = Config(action_sequence_keys=("action",), prompt_from_task=True)
    dataset = pickle.loads(pickle.dumps(openpi.create_torch_dataset(source, config, 3, None)))
    sample = dataset[np.int64(5)]
    np.testing.assert_array_equal(sample["action"], -state([5, 6, 6]))
    assert (len(dataset), shown(sample[FRONT]), sample["prompt"]) == (12, 5, source.tasks[1])


def test_openpis_statistics_pool_delta_chunks(root):
    found = printed(root, "--for", "openpi", "--chunk", 3, "--delta", "2,-1", "--write")
    assert found == json.loads((root / "norm_stats.json").read_text())
    chunks = [
        -state(min(row + step, rows[-1])) - state(row) * [1, 1, 0]
        for rows in EPISODES
        for row in rows
        for step in range(3)
    ]
    for key, values in {"state": state(range(12)), "actions": chunks}.items():
        assert_describes(found["norm_stats"][key], values, "inverted_cdf", ["mean", "std"])


def test_gr00ts_files_take_whole_chunks_by_step(root):
    found = printed(root, "--for", "gr00t", "--chunk", 3, "--write")
    relative = json.loads((root / "meta/relative_stats.json").read_text())
    assert relative == found["relative_action"]
    chunks = np.array([-state(range(row, row + 3)) - state(row) for row in WHOLE_CHUNKS])
    assert_describes(relative["arm"], chunks[..., :2])
    assert_describes(relative["hand"], chunks[..., 2:])
    for document in (found, json.loads((root / "meta/stats.json").read_text())):
        assert_describes(document["action"], -state(range(12)))


def test_openvlas_file_is_by_frame(tmp_path):
    root = build(tmp_path / "robot/1.0.0", cameras=(), width=7)
    result = command("stats", root, "--for", "openvla", "--output", tmp_path / "run")
    assert "proprio[6]" in result.stdout
    found = json.loads((tmp_path / "run/dataset_statistics.json").read_text())["robot"]
    assert_describes(found["proprio"], state(range(12), 7))
    assert found["action"]["mask"] == [True] * 6 + [False]
    assert (found["num_transitions"], found["num_trajectories"]) == (12, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--for pi", "openpi"),
        ("--for gr00t --delta 2", "no --delta"),
        ("--for openpi --delta 4", "has 3 values"),
        ("--for gr00t --chunk 6", "whole chunk"),
        ("--for gr00t --episodes 1 --write", "--output"),
        ("--delta 2", "--for"),
    ],
)
def test_a_wrong_call_names_its_cause(root, arguments, cause):
    result = command("stats", root, *arguments.split())
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_gr00ts_shards_hold_each_whole_chunk_once(root):
    relative = Config(rep=Config(value="relative"), type=Config(value="non_eef"), state_key=None)
    configs = {
        "video": Config(delta_indices=[0], modality_keys=["ego"]),
        "state": Config(delta_indices=[0], modality_keys=["arm", "hand"]),
        "action": Config(delta_indices=[0, 1, 2], modality_keys=["arm"], action_configs=[relative]),
        "language": Config(delta_indices=[0], modality_keys=["annotation.human.task_description"]),
    }
    dataset = gr00t.ShardedDataset(source := roboreel.open(root), "tag", configs, shard_size=4)
    dataset.set_processor(lambda messages: messages[0]["content"])
    assert [dataset.get_shard_length(shard) for shard in range(len(dataset))] == [3, 3]
    steps = {int(s.states["arm"][0, 0]): s for shard in (0, 1) for s in dataset.get_shard(shard)}
    assert sorted(steps) == WHOLE_CHUNKS
    step = steps[4]
    np.testing.assert_array_equal(step.actions["arm"], -state([4, 5, 6])[:, :2])
    assert shown(step.images["ego"][0].transpose(2, 0, 1)) == 4
    assert (step.text, step.embodiment) == (source.tasks[1], "tag")
    found = dataset.get_dataset_statistics()
    assert_describes(found["state"]["hand"], state(range(12))[:, 2:])
    assert np.shape(found["relative_action"]["arm"]["q99"]) == (3, 2)
    relative.type.value = "eef"
    with pytest.raises(UsageError, match="has 2 values, but GR00T's poses have 6"):
        dataset.get_dataset_statistics()


def test_a_chunk_that_starts_later_is_whole_and_relative_to_the_present(root):
    relative = Config(rep=Config(value="relative"), type=Config(value="non_eef"), state_key=None)
    configs = {
        "state": Config(delta_indices=[0], modality_keys=["all"]),
        "action": Config(delta_indices=[1, 2], modality_keys=["all"], action_configs=[relative]),
    }
    parts = {"state.all": Part("observation.state"), "action.all": Part("action", 0, 3)}
    dataset = gr00t.ShardedDataset(source := roboreel.open(root), "tag", configs, parts=parts)
    dataset.set_processor(lambda messages: messages[0]["content"].states["all"][0, 0])
    assert sorted(dataset.get_shard(0)) == WHOLE_CHUNKS
    chunks = [-state([row + 1, row + 2]) - state(row) for row in WHOLE_CHUNKS]
    assert_describes(dataset.get_dataset_statistics()["relative_action"]["all"], chunks)
    with pytest.raises(UsageError, match="3 values of action"):
        gr00t.ShardedDataset(source, "tag", configs, parts={"action.all": Part("action", 0, 4)})


def turned(rotation_vector):
    """Rodrigues' formula."""
    angle = np.linalg.norm(rotation_vector)
    cross = np.cross(np.eye(3), rotation_vector / (angle or 1))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


@pytest.mark.parametrize("width", [6, 9])
def test_relative_poses_are_in_the_frame_of_the_state(root, width):
    """Each action is its state moved by a known shift and turn, in the state's own frame."""
    rng = np.random.default_rng(0)
    places, shifts, turns = rng.uniform(-1, 1, (3, 12, 3))
    angles = rng.uniform(-3, 3, (12, 1))
    if width == 6:  # About one axis, rotation vectors add up.
        turns = np.array([0.6, 0, 0.8]) * turns[:, :1]
        turns[0] = 0
    headings = np.array([0.6, 0, 0.8]) * angles
    bases, moves = (np.array([turned(each) for each in own]) for own in (headings, turns))
    rotations = (
        (headings, headings + turns, turns)
        if width == 6
        else [each[:, :2].reshape(12, 6) for each in (bases, bases @ moves, moves)]
    )
    positions = places, places + np.einsum("nij,nj->ni", bases, shifts), shifts
    states, actions, expected = map(np.hstack, zip(positions, rotations, strict=True))
    source = roboreel.open(root).select(["task_index"])
    source = source.with_feature("observation.eef", lambda e: states[EPISODES[e.index]])
    source = source.with_feature("action.eef", lambda e: actions[EPISODES[e.index]])
    found = gr00t.relative_stats(source, [0], poses=["eef"])["eef"]
    for name in ("mean", "std", "min", "max"):
        np.testing.assert_allclose(found[name][0], getattr(np, name)(expected, axis=0), atol=1e-5)


def test_a_pose_is_not_subtracted_in_silence(tmp_path):
    root = build(tmp_path / "robot", cameras=(), width=6)
    spans = {"eef": {"start": 0, "end": 6}}
    (root / "meta/modality.json").write_text(json.dumps({"state": spans, "action": spans}))
    plain, told = (
        command("stats", root, "--for", "gr00t", "--chunk", 2, "--json", *more)
        for more in ([], ["--poses", "eef"])
    )
    assert ("--poses eef" in plain.stderr, "--poses" in told.stderr) == (True, False)
    expected = gr00t.relative_stats(roboreel.open(root), range(2), poses=["eef"])
    assert json.loads(told.stdout)["relative_action"] == expected


def test_a_dataset_as_output_keeps_the_statistics_that_lerobot_needs(root, tmp_path):
    printed(root, "--for", "gr00t", "--output", root)
    assert json.loads((root / "meta/stats.json").read_text())["action"]["count"] == [12]
    other = build(tmp_path / "other", cameras=())
    assert "another dataset" in command("stats", root, "--for", "gr00t", "--output", other).stderr


def test_a_trainers_statistics_go_only_into_a_whole_copy(root, tmp_path):
    files = ["meta/relative_stats.json", "norm_stats.json", "dataset_statistics.json"]
    for file in files:
        (root / file).write_text("{}")
    roboreel.convert(source := roboreel.open(root), tmp_path / "whole")
    assert all((tmp_path / "whole" / file).exists() for file in files)
    for name, view in {"part": source.take([0, 1]), "slow": source.resample(5)}.items():
        with pytest.warns(RoboreelWarning, match="is not copied"):
            roboreel.convert(view, tmp_path / name)
        assert not any((tmp_path / name / file).exists() for file in files)


def test_joints_in_another_order_are_not_subtracted_in_silence(root):
    orders = {"action": ["pan", "lift", "grip"], "observation.state": ["pan", "grip", "lift"]}
    set_info(root, {k: {"dtype": "float32", "shape": [3], "names": n} for k, n in orders.items()})
    source, message = roboreel.open(root), "grip of observation.state is subtracted from lift"
    with pytest.warns(RoboreelWarning, match=message):
        openpi.norm_stats(source, 2, delta_mask=[True, True, False])
    with pytest.warns(RoboreelWarning, match=message):
        gr00t.relative_stats(source, range(2), {"arm": "arm"})
    with warnings.catch_warnings():
        warnings.simplefilter("error", RoboreelWarning)
        openpi.norm_stats(source, 2, delta_mask=[True, False, False])


def test_openvlas_gripper_runs_from_0_to_1(tmp_path):
    source = roboreel.open(build(tmp_path / "robot", cameras=(), width=7))
    with pytest.warns(RoboreelWarning, match=r"from -11.* 0 \(closed\) to 1"):
        openvla.dataset_statistics(source, "robot")
    source = source.with_feature("unit", lambda e: e["observation.state"] % 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RoboreelWarning)
        openvla.dataset_statistics(source, "robot", action="unit")


def test_a_part_of_a_matrix_is_of_its_flat_values(root):
    matrices = state(range(12), 6).reshape(12, 2, 3)
    source = roboreel.open(root).with_feature("hands", lambda e: matrices[EPISODES[e.index]])
    configs = {"action": Config(delta_indices=[0], modality_keys=["right"])}
    dataset = gr00t.ShardedDataset(
        source, "tag", configs, parts={"action.right": Part("hands", 3, 6)}
    )
    dataset.set_processor(lambda messages: messages[0]["content"].actions["right"].tolist())
    assert sorted(dataset.get_shard(0)) == matrices[:, 1:].tolist()
    assert_describes(dataset.get_dataset_statistics()["action"]["right"], matrices[:, 1])


@pytest.mark.parametrize("annotation", ["human.task_description", "human.coarse_action"])
def test_a_new_task_replaces_the_annotated_one(root, tmp_path, annotation):
    name = f"annotation.{annotation}"
    set_info(root, {name: {"dtype": "int64", "shape": [1]}})
    for file in root.glob("data/*/*.parquet"):
        table = pq.read_table(file)
        pq.write_table(table.append_column(name, table["task_index"]), file)
    document = {"annotation": {annotation: {}}}
    (root / "meta/modality.json").write_text(json.dumps(document))
    source = roboreel.open(root)
    assert roboreel.named_parts(source)[name] == Part(name)
    source = source.relabel("Wave").resample(source.fps / 2)
    configs = {
        "action": Config(delta_indices=[0], modality_keys=["single_arm"]),
        "language": Config(delta_indices=[0], modality_keys=[name]),
    }
    dataset = gr00t.ShardedDataset(source, "tag", configs)
    dataset.set_processor(lambda messages: messages[0]["content"].text)
    assert set(dataset.get_shard(0)) == {"Wave"}
    roboreel.convert(roboreel.open(root).relabel("Wave"), tmp_path / "out")
    assert roboreel.named_parts(roboreel.open(tmp_path / "out"))[name] == Part("task_index")


def test_parts_follow_a_view_and_must_fit(root):
    parts = roboreel.named_parts(roboreel.open(root).rename({"action": "command"}))
    assert (parts["action.hand"], parts["video.ego"]) == (Part("command", 2, 3), Part(FRONT))
    assert "state.hand" in command("inspect", root).stdout
    (root / "meta/modality.json").write_text('{"state": {"leg": {"start": 2, "end": 4}}}')
    with pytest.raises(DataError, match=r"modality.json: state.leg.*3 values"):
        roboreel.named_parts(roboreel.open(root))


def test_converted_parts_follow_a_renamed_camera(root, tmp_path):
    copy = roboreel.convert(roboreel.open(root).rename({FRONT: WRIST}), tmp_path / "out")
    assert roboreel.named_parts(copy)["video.ego"] == Part(WRIST)


def test_convert_writes_parts_by_the_names_of_values(tmp_path):
    root = build(tmp_path / "robot")
    names = ["left_elbow", "left_gripper", "right_elbow"]
    set_info(root, {"action": {"dtype": "float32", "shape": [3], "names": names}})
    assert command("convert", root, tmp_path / "out").returncode == 0
    written = json.loads((tmp_path / "out/meta/modality.json").read_text())
    assert written["action"] == {
        name: {"start": start, "end": start + 1}
        for start, name in enumerate(["left_arm", "left_gripper", "right_arm"])
    }
    assert written["state"] == {"single_arm": {"start": 0, "end": 3}}
    assert written["video"] == {"front": {"original_key": FRONT}}
