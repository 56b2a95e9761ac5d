"""`check` fails a dataset that does not deliver what it declares."""

import shutil

import pytest

from roboreel._tools.check.targets import check_path
from tests.fixtures.lerobot import DATA, FRONT, TASKS, WRIST, build, set_columns, set_info


def errors(path, episodes=None, **options):
    report = check_path(str(path), None, None, episodes, lambda *_: None, **options)
    return [finding for finding in report.findings if finding.severity == "error"]


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("key", [WRIST, "observation.state", "action"])
def test_a_lost_camera_state_or_action(tmp_path, key, quick):
    build(tmp_path, cameras=[FRONT, WRIST])
    set_info(tmp_path, {"next.reward": {"dtype": "float32", "shape": [1]}})
    set_columns(tmp_path / DATA, {key: None})
    shutil.rmtree(tmp_path / "videos" / key, ignore_errors=True)
    for episodes in (None, [1]):
        found = errors(tmp_path, episodes, quick=quick)
        assert [(each.code, each.feature) for each in found] == [("absent-feature", key)]


@pytest.mark.parametrize(
    ("version", "folder", "name"),
    [
        ("v3.0", "videos", "video"),
        ("v3.0", f"videos/{FRONT}", "videos/front"),
        ("v2.1", f"videos/chunk-000/{FRONT}", "videos/chunk-000/observation.images.frnt"),
        ("v2.1", "data", "Data"),
        ("v3.0", "meta", "metadata"),
        ("v3.0", "meta/episodes", "meta/episode"),
    ],
)
def test_a_misnamed_folder_is_pointed_to(tmp_path, version, folder, name):
    build(tmp_path, version=version, cameras=[FRONT, WRIST])
    (tmp_path / folder).rename(tmp_path / name)
    assert any(f"There is {name}/" in each.message for each in errors(tmp_path))


@pytest.mark.parametrize("quick", [False, True])
def test_rows_that_name_another_task_than_the_listing(tmp_path, quick):
    set_columns(build(tmp_path, cameras=()) / DATA, {"task_index": [0] * 5 + [1] * 2 + [0] * 5})
    (found,) = errors(tmp_path, quick=quick)
    assert (found.code, found.episode) == ("wrong-task", 1)
    assert all(repr(task) in found.message for task in TASKS)


def test_states_that_are_declared_are_the_robots(tmp_path):
    build(tmp_path)
    set_info(tmp_path, {"states.joint": {"dtype": "float32", "shape": [7]}})
    assert [each.feature for each in errors(tmp_path, quick=True)] == ["states.joint"]
