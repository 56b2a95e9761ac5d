"""A cluster of two nodes on loopback."""

import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import roboreel
from roboreel._core.executor import running_on
from roboreel._integrations.ray import RayExecutor
from roboreel._tools.check.run import check_source
from roboreel._tools.convert.options import Conversion
from roboreel._tools.convert.run import convert
from tests.fixtures.lerobot import build
from tests.fixtures.reading import assert_rows, command, everything

ray = pytest.importorskip("ray")
pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Where the cluster keeps its token."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def address(tmp_path_factory, home):
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBOREEL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        # Without a cluster config in HOME, Ray asks the clouds' metadata services where it runs,
        # even with usage reports off.
        patch.setenv("HOME", str(home))
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        cluster.add_node(**node)
    ray.init(cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
    yield cluster.address
    ray.shutdown()
    cluster.shutdown()


class Murderous(RayExecutor):
    """The worker that gets the first item kills itself, once for each job."""

    def __init__(self, folder):
        self.folder, self.jobs = folder, 0

    def map(self, work, items):
        items, self.jobs = list(items), self.jobs + 1
        mark = self.folder / f"killed-{self.jobs}"

        def dying(item):
            if item == items[len(items) // 2] and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), 9)
            return work(item)

        return super().map(dying, items)


def test_jobs_give_the_same_results_though_a_worker_dies(tmp_path, address):
    root = build(tmp_path / "data", [5, 6, 7, 8], gop=4)

    def jobs(name):
        convert(Conversion(root), tmp_path / name)
        statistics = roboreel.statistics(roboreel.open(root), cache=False, cameras=True)
        return everything(tmp_path / name), statistics, check_source(roboreel.open(root)).summary()

    with running_on(Murderous(tmp_path)):
        on_ray = jobs("ray")
    np.testing.assert_equal(on_ray, jobs("threads"))
    assert len(list(tmp_path.glob("killed-*"))) >= 4


def test_the_command(tmp_path, address, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    result = command("stats", build(tmp_path), "--json", "--ray", address)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["index"]["q50"] == [5.5]


def test_ray_data(tmp_path, address):
    dataset = roboreel.Dataset(roboreel.open(build(tmp_path)))
    batch = roboreel.ray.dataset(dataset, shuffle=True, block_size=5).take_batch(100)
    assert sorted(batch["index"]) == list(range(12))
    assert_rows(batch, batch["index"].tolist())


STARTING = """
import sys
from unittest import mock

import requests
from ray._private import services
from ray._private.accelerators.tpu import TPUAcceleratorManager

import roboreel
from roboreel._integrations.ray import connect

start, started = services.start_ray_process, []

def all_but_the_api_server(command, kind, *arguments, **options):
    started.append(kind)
    assert kind != "dashboard"
    return start(command, kind, *arguments, **options)

services.start_ray_process = all_but_the_api_server
requests.Session.send = send = mock.Mock(side_effect=requests.ConnectionError)
TPUAcceleratorManager.get_current_node_num_accelerators = staticmethod(lambda: 1)
source = roboreel.open(sys.argv[1])
if sys.argv[2] == "command":
    with connect("local"):
        assert roboreel.statistics(source, cameras=True)["index"]["q50"] == [5.5]
else:
    assert roboreel.ray.dataset(roboreel.Dataset(source)).count() == 12
assert "raylet" in started and "dashboard" not in started and not send.called, started
"""


@pytest.mark.parametrize("starter", ["command", "dataset"])
def test_a_cluster_that_we_start_asks_no_metadata_service(tmp_path, starter):
    """Ray's API server would ask, and so would its node on a TPU host. Mocks stop both here."""
    with tempfile.TemporaryDirectory() as sessions:  # Short, since sockets lie in it.
        result = subprocess.run(
            [sys.executable, "-c", STARTING, build(tmp_path / "set"), starter],
            env=os.environ | {"HOME": str(tmp_path), "RAY_TMPDIR": sessions},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
    assert result.returncode == 0, result.stderr[-3000:]
