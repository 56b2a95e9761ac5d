"""Digests that are stored. The literal values are those of 0.1.0, and never change."""

import json
import os

import pytest
import yaml

import roboreel
from tests.releases import cases, replay
from tests.releases.record import RELEASES, unpack

MAPPING = {
    "states": [{"topic": "/joint_states.position", "names": ["joint_1"], "offset": 1e-7}],
    "features": {"held": [{"topic": "/commands.position", "hold": True, "initial": [0, 1, 2.5]}]},
    "images": [{"über": {"topic": "/top/image/compressed", "clock": "header"}}],
    "anchor": "/top/image/compressed",
    "max_age": 1,
    "task_source": "none",
    "data_root": {"a": ["b", 1]},
}
OPTIONS = "--to v2.1 --trim --keys action,observation.images.front --codec h264 --crf 20"
OPTIONS += " --keyframe-interval 3 --image-size 32x48 --resize pad --episodes 0-2 --drop 1"


@pytest.fixture
def folder(tmp_path):
    return unpack(RELEASES / "0.1.0", tmp_path)


@pytest.mark.skipif(not os.path.exists(replay.HERE), reason=f"needs {replay.HERE}")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            f"lerobot out {OPTIONS}",
            ["51d38a5559e1a3d0635076704698631f", "01c7ddb1e5b3dbb25663b737c4cd9fdf"],
        ),
        (
            "mcap out -c full.yaml",
            ["01df71998d7cac9e6ef32467029a33b3", "9da5283021135e61629792251b529303"],
        ),
    ],
    ids=["lerobot", "mcap"],
)
def test_the_marker_of_a_conversion(folder, command, expected):
    (folder / "full.yaml").write_text(yaml.safe_dump(MAPPING))
    result = replay.convert(folder, *command.split(), kill_after=1)
    assert result.returncode == replay.KILLED, result.stderr
    assert (folder / "out/.roboreel-convert").read_text().split()[:2] == expected


@pytest.mark.parametrize(
    ("subject", "fingerprint", "blocks"),
    [
        ("dataset", "10675285eca63bc6bd6de9909edd3ab2", "cd549bbd647be1908f51e8741ed639eb"),
        ("mixture", "240c346cb6c076bd9ea634ca867b12e5", "d3c6bbf83646001274c34f6a34d0eaa6"),
        ("config", "726d47f4fa1cf0ec183b1e7efd4136bf", "dc307df82eb1550d897ddbf9039dff96"),
    ],
)
def test_a_loader_state(folder, subject, fingerprint, blocks):
    state = roboreel.Loader(cases.SUBJECTS[subject](folder), shuffle="blocks").state_dict()
    assert (state["fingerprint"], state["blocks"]) == (fingerprint, blocks)


def test_what_statistics_were_made_for(folder):
    roboreel.from_config(folder / "robots.yaml").save_statistics(folder / "new.json")
    note = json.loads((folder / "new.roboreel.json").read_text())
    assert list(note["made_for"].values()) == [
        "87b2f80c3c6a47bf889d7e1d0e99dc72",
        "660fec1e3c9eab0b334183c0bbac1552",
    ]
