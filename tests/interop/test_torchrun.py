import json
import os
import socket
import subprocess
import sys

import roboreel
from tests.fixtures.lerobot import build

RANK = """
import itertools, json, pathlib, sys
import torch.distributed
import roboreel
from roboreel._media.video_clip import VideoClip

folder, decoded, decode = pathlib.Path(sys.argv[1]), [], VideoClip.decode
VideoClip.decode = lambda clip, frames, kept: decoded.extend(frames) or decode(clip, frames, kept)
torch.distributed.init_process_group("gloo")
loader = roboreel.Loader(roboreel.Dataset(roboreel.open(folder / "data")), 8)
rows = [row for batch in itertools.islice(loader, 5) for row in batch["index"].tolist()]
(folder / f"{loader.rank}.json").write_text(json.dumps([rows, len(decoded), loader.state_dict()]))
"""


def test_two_ranks_share_the_cache_and_one_resumes(tmp_path):
    build(tmp_path / "data", [100, 100], gop=25)
    (tmp_path / "rank.py").write_text(RANK)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    subprocess.run(
        [sys.executable, *launch, tmp_path / "rank.py", tmp_path],
        check=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    (first, count, state), (second, other_count, _) = (
        json.loads((tmp_path / f"{r}.json").read_text()) for r in (0, 1)
    )
    assert count + other_count == 200

    loader = roboreel.Loader(roboreel.Dataset(roboreel.open(tmp_path / "data")), 7)
    loader.load_state_dict(state)
    assert sorted([*first, *second, *(row for batch in loader for row in batch["index"])]) == list(
        range(200)
    )
