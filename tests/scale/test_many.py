"""A thousand datasets, in a process that may open few files."""

import gc
import multiprocessing
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import roboreel
from roboreel._media.cache.entries import list_entries
from roboreel._storage.cache_home import cache_home
from roboreel._storage.shared import SharedArrays
from tests.fixtures.lerobot import FRONT, build, state
from tests.fixtures.reading import command
from tests.fixtures.video import shown

MEMBERS, KINDS = 1000, 7
"""Member m has 1 + m % KINDS rows, so that no two neighbours have their columns alike."""


def assert_members(mixture):
    rows = np.concatenate([np.arange(1 + member % KINDS) for member in range(MEMBERS)])
    for indices in np.array_split(np.arange(0, len(rows), 3), 40):
        batch = mixture.batch(indices)
        np.testing.assert_array_equal(batch["observation.state"], state(rows[indices]))
        assert shown(batch[FRONT]) == rows[indices].tolist()


def train(folder):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    sources = (roboreel.open(Path(folder, str(member))) for member in range(MEMBERS))
    mixture = roboreel.Mixture([roboreel.Dataset(source) for source in sources])
    assert sum(len(batch["task"]) for batch in roboreel.Loader(mixture, 64)) == len(mixture)
    for method in "fork", "forkserver", "spawn":
        worker = multiprocessing.get_context(method).Process(target=assert_members, args=[mixture])
        worker.start()
        worker.join()
        assert worker.exitcode == 0, method


def test_a_mixture_of_a_thousand_trains_with_any_kind_of_worker(tmp_path):
    for member in range(MEMBERS):
        if member < KINDS:
            build(tmp_path / str(member), [1 + member])
        else:
            shutil.copytree(tmp_path / str(member % KINDS), tmp_path / str(member))
    program = "import sys; from tests.scale.test_many import train; train(sys.argv[1])"
    repository = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=repository, check=True)


def test_a_forked_child_and_its_parent_never_share_new_arrays():
    def filled(value):
        arrays = SharedArrays({"x": ((4,), "int64")})
        arrays.write("x", 0, np.full(4, value))
        return arrays

    kept = [filled(value) for value in range(100)]
    child = multiprocessing.get_context("fork").Process(target=filled, args=[-1])
    child.start()
    child.join()
    assert SharedArrays({"x": ((4,), "int64")})["x"].tolist() == [0] * 4
    assert [arrays["x"][3] for arrays in kept] == list(range(100))


def test_each_entry_is_held_for_as_long_as_any_dataset_uses_it(tmp_path):
    roots = [build(tmp_path / name) for name in "ab"]
    datasets = [roboreel.Dataset(roboreel.open(root)) for root in (*roots, roots[0])]
    del datasets[1:]
    gc.collect()
    command("cache", "clear")
    assert [entry.dataset for entry in list_entries(cache_home())] == [str(roots[0])]
