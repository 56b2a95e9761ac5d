"""The docstrings are the API reference: they give every argument, and their examples run."""

import doctest
import importlib
import inspect
import re

import numpy as np
import pydantic
import pytest

import roboreel
from tests.test_public_api import MADE_BY_US, MEMBERS, MODULES

DROP_INS = ["roboreel.compat.mcap_data_loader"]
WITH_PRIVATE_MEMBERS = {*MEMBERS, roboreel.mcap.Topic}
NOT_CONSTRUCTED = {*MADE_BY_US, "ConfigDataset", "Format", "Notices"}
SAME_AS_PARENT = "McapFlatBuffersEpisodeDatasetConfig"
WITH_EXAMPLE = (
    "open Source Source.filter Source.trim Source.trim_idle Source.resample Source.select"
    " Source.rename Source.relabel Source.with_feature Source.split Dataset Mixture Loader"
    " statistics convert check Writer from_config Processor resize ColorJitter RandomResizedCrop"
    " RelativeActions NormalizeFeatures"
)


def methods(owner):
    names = MEMBERS.get(owner, "").split() if owner in WITH_PRIVATE_MEMBERS else dir(owner)
    for name in names:
        member = inspect.getattr_static(owner, name)
        function = getattr(member, "__func__", member)
        is_ours = inspect.isfunction(function) and function.__module__.startswith("roboreel.")
        if is_ours and function.__name__ == name and not name.startswith("_"):
            yield f"{owner.__name__}.{name}", function


def public(modules):
    """(name, function or class) for these modules, and for the methods of their classes."""
    found = [(owner.__name__, owner) for owner in MEMBERS]
    for module in map(importlib.import_module, modules):
        found += [(name, getattr(module, name)) for name in module.__all__]
    found = [(name, thing) for name, thing in dict.fromkeys(found) if callable(thing)]
    return found + [each for _, thing in found if inspect.isclass(thing) for each in methods(thing)]


def parameters(thing):
    if thing.__name__ in (*NOT_CONSTRUCTED, SAME_AS_PARENT):
        return []
    if inspect.isclass(thing):
        if issubclass(thing, pydantic.BaseModel):
            return list(thing.model_fields)
        if issubclass(thing, tuple):
            return list(thing._fields)
        if "__init__" not in vars(thing):
            return []
    return [name for name in inspect.signature(thing).parameters if name not in ("self", "cls")]


def documented(text):
    """The names under Args. A record, which has no Args, lists its fields under Attributes."""
    sections = dict(re.findall(r"^(\w+):\n((?: .*\n?)+)", text, re.MULTILINE))
    listed = sections.get("Args") or sections.get("Attributes", "")
    return re.findall(r"^    \**(\w+): \S", listed, re.MULTILINE), "Args" in sections


def faults(modules):
    found = {}
    for name, thing in public(modules):
        if (text := inspect.getdoc(thing)) is None:
            found[name] = "no docstring"
            continue
        (listed, has_args), expected = documented(text), parameters(thing)
        if (expected or has_args) and listed != expected:
            found[name] = f"documents {listed}, but takes {expected}"
    return found


PUBLIC = public(MODULES + DROP_INS)
EXAMPLES = {thing: name for name, thing in PUBLIC if ">>>" in (thing.__doc__ or "")}


def test_every_parameter_is_documented_in_order():
    assert faults(MODULES + DROP_INS) == {}


def test_the_main_names_have_an_example():
    assert set(WITH_EXAMPLE.split()) <= set(EXAMPLES.values())


@pytest.mark.xdist_group("demo")
@pytest.mark.parametrize(("thing", "name"), EXAMPLES.items(), ids=list(EXAMPLES.values()))
def test_the_example_runs(thing, name, user_folder):
    names = {"np": np, "roboreel": roboreel, "T": roboreel.transforms, "__name__": "example"}
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, 0)
    report = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert attempted
    assert not failed, "".join(report)
