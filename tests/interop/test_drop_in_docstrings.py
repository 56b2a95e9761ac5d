"""The check of tests/test_docstrings.py, for the module that needs torch."""

from tests.test_docstrings import faults


def test_every_parameter_is_documented_in_order():
    assert faults(["roboreel.compat.lerobot"]) == {}
