"""Programs depend on these names and arguments. Add to them; change none."""

import importlib
import inspect
import json
from pathlib import Path

import roboreel
from roboreel.transforms._base import Configured

PINNED = Path(__file__).with_name("public_api.json")


def arguments(thing):
    if inspect.isclass(thing) and issubclass(thing, Configured):
        return sorted(thing.model_fields)
    if inspect.ismodule(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return []
    return [
        ("*" if each.kind is each.KEYWORD_ONLY else "") + name
        for name, each in inspect.signature(thing).parameters.items()
    ]


def surface():
    found = {}
    for module in map(
        importlib.import_module,
        ["roboreel", "roboreel.mcap", "roboreel.ray", "roboreel.transforms"],
    ):
        for name in module.__all__:
            assert getattr(module, name).__doc__, name
            found[f"{module.__name__}.{name}"] = " ".join(arguments(getattr(module, name)))
    return found


def test_the_public_surface_is_pinned():
    assert surface() == json.loads(PINNED.read_text())
    assert dir(roboreel) == sorted(roboreel.__all__)
