"""After any accident, what is read is right, or there is a warning or an error.

The accidents are seeded. ROBOREEL_TEST_ACCIDENTS=100 tries more of them.
"""

import os
import shutil
import warnings
from random import Random

import numpy as np
import pytest

import roboreel
from tests.conformance import damage
from tests.conformance.formats import ACTION, CAMERA, EPISODES, FPS, STATE, TASKS
from tests.fixtures.lerobot import state
from tests.fixtures.video import shown

ROUNDS = int(os.environ.get("ROBOREEL_TEST_ACCIDENTS", 4))


def read_quietly(format, root):
    """Every sample, or None if roboreel says that something is wrong."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", roboreel.RoboreelWarning)
        try:
            dataset = roboreel.Dataset(format.open(root))
            batch = dataset.batch(range(len(dataset)))
        except roboreel.RoboreelError:
            return None
    return None if any(each.category is roboreel.RoboreelWarning for each in said) else batch


def episodes_of(batch):
    starts = np.flatnonzero(np.diff(batch["episode_index"], prepend=-1)).tolist()
    bounds = zip(starts, [*starts[1:], None], strict=True)
    return [{key: values[start:stop] for key, values in batch.items()} for start, stop in bounds]


def assert_recorded(episode, *, pixels):
    """It is an unbroken run of one recorded episode's steps. Returns those rows."""
    first = int(episode[STATE][0, 0])
    rows = range(first, first + len(episode[STATE]))
    (number,) = [n for n, whole in enumerate(EPISODES) if set(rows) <= set(whole)]
    np.testing.assert_array_equal(episode[STATE], state(rows))
    np.testing.assert_array_equal(episode[ACTION], -state(rows))
    np.testing.assert_array_equal(episode["frame_index"], range(len(rows)))
    np.testing.assert_allclose(episode["timestamp"], np.arange(len(rows)) / FPS, atol=1e-4)
    assert [task.strip() for task in episode["task"]] == [TASKS[number]] * len(rows)
    assert not pixels or shown(episode[CAMERA]) == list(rows)
    return rows


def assert_right(format, batch, done, unit):
    found = [assert_recorded(e, pixels=not done.may_change_pixels) for e in episodes_of(batch)]
    if format.lists_episodes or unit == "block":
        assert found == EPISODES
    elif unit == "file":  # Without a list, any set of whole recordings is a dataset.
        assert all(rows in EPISODES for rows in found)
    else:  # A stream that starts late or ends early may shorten its episode by up to a second.
        lost = [set(whole) - set(rows) for rows, whole in zip(found, EPISODES, strict=True)]
        assert sum(map(len, lost)) <= FPS


def test_the_recording_is_right_without_an_accident(format, root):
    assert_right(format, read_quietly(format, root), damage.Damage("none"), "block")


@pytest.mark.parametrize("accident", damage.ACCIDENTS)
@pytest.mark.parametrize("unit", ["file", "record", "block"])
def test_no_accident_gives_a_wrong_value_in_silence(
    format, root, unit, accident, tmp_path, request
):
    units = list(format.records.values()) if unit == "record" else [getattr(damage, unit)]
    failures = []
    for seed in range(ROUNDS if units else 0):
        random, copy = Random(f"{request.node.name} {seed}"), tmp_path / str(seed)
        shutil.copytree(root, copy)
        if seed % 2:  # The caches know the dataset as it was.
            read_quietly(format, copy)
        done = random.choice(units)(copy, accident, random)
        try:
            can_tell = format.has_checksums or unit != "block" or accident in ("drop", "repeat")
            if (batch := read_quietly(format, copy)) is not None and can_tell:
                assert_right(format, batch, done, unit)
        except Exception as error:
            failures.append(f"{accident} {done.description}: {error!r:.600}")
    assert not failures, "\n".join(failures)
