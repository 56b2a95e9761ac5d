"""These tests run beside LeRobot and mcap-data-loader: `make interop`."""

import pytest


@pytest.fixture(autouse=True)
def homes(tmp_path_factory, monkeypatch):
    import datasets

    home = tmp_path_factory.mktemp("home")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", home / "datasets")
    for name in ("XDG_DATA_HOME", "HF_LEROBOT_HOME", "HF_DATASETS_CACHE", "TRACKIO_DIR"):
        monkeypatch.setenv(name, str(home / name))
