"""What the manual's reader downloads or has in the cloud, in small and on loopback."""

import contextlib
from pathlib import Path

import fsspec
import pytest

from tests.fixtures import arrays, bags, mcap, rlds, servers


def _libero(folder):
    stated = {
        "problem_info": {"language_instruction": "turn on the stove"},
        "env_args": {"env_kwargs": {"control_freq": 20}},
    }
    demos = {0: range(20), 1: range(20, 40)}
    arrays.write_demos(folder / "stove_demo.hdf5", demos, stated, camera="agentview_rgb")


def _bridge(folder):
    episodes = [rlds.recorded(range(first, first + 8)) for first in range(0, 800, 8)]
    rlds.write_rlds(folder / "1.0.0", rlds.RECORDED, {"train": [episodes], "val": [episodes[:3]]})


_DOWNLOADS = {
    "data/libero_goal": _libero,
    "data/bridge_dataset": _bridge,
    "data/bags": lambda folder: bags.write_db3(folder / "pick", mcap.teleop()),
    "data/poses": lambda folder: mcap.airbot_folder(folder, steps=5),
    "data/aloha": lambda folder: arrays.write_aloha(folder / "episode_0.hdf5", range(20)),
    "data/pusht.zarr": lambda path: arrays.write_zarr(path, arrays.replay_buffer([20, 20])),
}


@contextlib.contextmanager
def stand_ins(code, monkeypatch):
    """Those that `code` names."""
    for path, write in _DOWNLOADS.items():
        if path in code:
            write(Path(path))
    demo = Path("demo/lerobot").absolute()
    with contextlib.ExitStack() as stack:
        if "s3://" in code:
            pytest.importorskip("moto", reason="the test-extras have the S3 server")
            port = stack.enter_context(servers.s3_server())
            servers.upload(port, demo, "my-bucket")
            options = servers.s3_options(f"http://127.0.0.1:{port}")
            monkeypatch.setitem(fsspec.config.conf, "s3", options)
        if "hf://" in code:
            pytest.importorskip("huggingface_hub", reason="the test-extras have the Hub's client")
            hub = stack.enter_context(
                servers.serving(servers.hub_of(demo, ("v3.0", servers.COMMIT)))
            )
            servers.use_hub(monkeypatch, hub, Path("hub").absolute())
        if "roboreel view" in code:
            pytest.importorskip("rerun", reason="the test-extras have Rerun")
        yield
