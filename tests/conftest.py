import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests talk to loopback only.
os.environ.update(
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    NO_GCE_CHECK="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",  # Else gcsfs asks Google about each bucket.
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Makes Ray take 127.0.0.1 as its address.
    RERUN_ANALYTICS="off",
    SVT_LOG="1",
)
settings.register_profile(
    "repeatable",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ROBOREEL_CACHE_DIR", str(folder))
    monkeypatch.setenv("ROBOREEL_CACHE_SIZE", "1GB")
    return folder


@pytest.fixture(scope="session")
def shared():
    """Real and peer-written data, which lies outside the repository."""
    folder = Path(os.environ.get("ROBOREEL_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("set ROBOREEL_TEST_DATA to run the tests on public data")
    return folder


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    argv = [sys.executable, "-m", "roboreel", "demo", "--keep", "demo"]
    printed = subprocess.check_output(argv, cwd=folder, text=True)
    assert (printed.count("second epoch"), printed.count("[32, 3, 224, 224]")) == (2, 4)
    return folder / "demo"


@pytest.fixture
def user_folder(demo_data, tmp_path, monkeypatch):
    """The working folder of someone who has just run `roboreel demo --keep demo`."""
    shutil.copytree(demo_data, tmp_path / "demo")
    (tmp_path / "examples").symlink_to(Path(__file__).parents[1] / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path
