"""These tests run beside LeRobot and mcap-data-loader: `make interop`."""

import pytest

from tests.fixtures.training import run_training, write_config


@pytest.fixture(autouse=True)
def homes(tmp_path_factory, monkeypatch):
    import datasets

    home = tmp_path_factory.mktemp("home")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", home / "datasets")
    for name in ("XDG_DATA_HOME", "HF_LEROBOT_HOME", "HF_DATASETS_CACHE", "TRACKIO_DIR"):
        monkeypatch.setenv(name, str(home / name))


@pytest.fixture
def train(tmp_path, monkeypatch):
    def train(*argv, repo_id="data", **settings):
        settings["dataset"] = {"root": str(tmp_path), "repo_id": repo_id} | settings.get(
            "dataset", {}
        )
        return run_training(monkeypatch, "-c", write_config(tmp_path, **settings), *argv)

    return train


class ReachedModelError(Exception):
    pass


@pytest.fixture
def dataset_for(train, monkeypatch):
    """The config and dataset that the trainer has when it is about to build the model."""
    from lerobot.scripts import lerobot_train

    def stop(config):
        raise ReachedModelError(config, make(config)[0])

    def dataset_for(*argv, **settings):
        with pytest.raises(ReachedModelError) as caught:
            train(*argv, **settings)
        return caught.value.args

    make = lerobot_train.make_train_eval_datasets
    monkeypatch.setattr(lerobot_train, "make_train_eval_datasets", stop)
    return dataset_for
