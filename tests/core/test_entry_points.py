import pytest

import roboreel
from roboreel._formats import registry
from tests.fixtures.lerobot import build

PLUGIN = """
class Impostor:
    name = "lerobot"
    detect = open = print

nothing = 1
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(target):
        (tmp_path / "odd_plugin.py").write_text(PLUGIN)
        (package := tmp_path / "odd_plugin-1.0.dist-info").mkdir()
        (package / "METADATA").write_text("Name: odd-plugin\nVersion: 1.0\n")
        (package / "entry_points.txt").write_text(f"[roboreel.formats]\nodd = {target}\n")
        monkeypatch.syspath_prepend(tmp_path)
        registry._installed.cache_clear()

    yield install
    registry._installed.cache_clear()


def test_a_format_whose_name_is_taken_is_reported(install, tmp_path):
    root = build(tmp_path / "set", [3])
    install("odd_plugin:Impostor")
    with pytest.warns(roboreel.RoboreelWarning, match="odd_plugin:Impostor is not used"):
        assert roboreel.open(root).num_frames == 3


@pytest.mark.parametrize("target", ["odd_plugin:nothing", "odd_plugin:absent", "no_plugin:Format"])
def test_a_broken_entry_point_is_named(install, tmp_path, target):
    install(target)
    with pytest.raises(roboreel.UsageError, match=f"'odd' cannot be loaded from {target}"):
        roboreel.open(tmp_path)
