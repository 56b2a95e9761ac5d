"""The README case of mcap-data-loader. `make interop-legacy` runs this on LeRobot 0.4 too."""

import subprocess
import sys

from tests.fixtures.mcap import AIRBOT, airbot_folder
from tests.fixtures.reading import command
from tests.fixtures.training import write_config

LOAD = """
import sys
sys.modules["roboreel"] = None
from lerobot.policies.act.modeling_act import ACTPolicy
print(ACTPolicy.from_pretrained(sys.argv[1]).config.output_features["action"].shape)
"""


def test_the_command_trains_resumes_and_its_checkpoint_loads_without_us(tmp_path):
    airbot_folder(tmp_path / "data/example_task", 12)
    dataset = {"root": "data", "repo_id": "example", "streaming": True}
    config = write_config(
        tmp_path, dataset=dataset, mcap=AIRBOT, num_workers=1, save_checkpoint=True, env={"A": 1}
    )
    first = command(
        "train", "-c", config, "--dataset.repo_id=example_task", "--steps", 2, cwd=tmp_path
    )
    assert first.returncode == 0, first.stderr[-3000:]

    saved = tmp_path / "run/checkpoints/last/pretrained_model"
    again = command(
        "train",
        f"--config_path={saved}/train_config.json",
        "--resume=true",
        "--steps=4",
        "--num_workers=0",
    )
    assert again.returncode == 0, again.stderr[-3000:]
    assert sorted(path.name for path in (tmp_path / "run/checkpoints").iterdir()) == [
        "000002",
        "000004",
        "last",
    ]
    assert "(7,)" in subprocess.check_output([sys.executable, "-c", LOAD, saved], text=True)
