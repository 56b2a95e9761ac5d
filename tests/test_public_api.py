"""Programs depend on these names, arguments, defaults and flags. Add to them; change none."""

import importlib
import inspect
import json
from pathlib import Path

import typer

import roboreel
from roboreel._cli.app import app
from roboreel._config.loading import ConfigDataset
from roboreel.mcap import Attachment, Recording
from roboreel.transforms._base import Configured

PINNED = Path(__file__).with_name("public_api.json")
MODULES = ["roboreel", "roboreel.formats", "roboreel.mcap", "roboreel.ray", "roboreel.transforms"]
MODULES += [f"roboreel.compat.{trainer}" for trainer in ("gr00t", "openpi", "openvla")]
MEMBERS = {
    roboreel.Source: (
        "episodes num_frames camera_keys filter trim trim_idle resample select rename relabel"
        " with_feature split"
    ),
    roboreel.Episode: "index length tasks keys metadata stamps",
    roboreel.Feature: "is_camera is_numeric value_shape",
    roboreel.Dataset: "batch",
    roboreel.Mixture: "batch",
    ConfigDataset: "batch processor save_statistics",
    roboreel.Loader: "set_epoch state_dict load_state_dict steps",
    roboreel.Sampler: "set_epoch",
    roboreel.Processor: "load save prepare restore statistics from_dataset fps names",
    roboreel.Writer: "add_frame save_episode discard_episode close num_episodes",
    Recording: "topics attachments metadata log_stamps length duration column messages",
    Attachment: "read json",
}
MADE_BY_US = {"Source", "Episode", "Processor", "Recording", "Attachment", "Topic"}


def spelt(parameter):
    name = "*" * (parameter.kind is parameter.KEYWORD_ONLY) + parameter.name
    is_plain = isinstance(parameter.default, str | int | float | tuple | None)
    return f"{name}={parameter.default!r}" if is_plain else name


def arguments(thing):
    if inspect.isclass(thing) and issubclass(thing, Configured):
        fields = sorted(thing.model_fields.items())
        return [name if f.is_required() else f"{name}={f.default!r}" for name, f in fields]
    is_error = inspect.isclass(thing) and issubclass(thing, Exception)
    if not callable(thing) or is_error or thing.__name__ in MADE_BY_US:
        return []
    return [spelt(p) for p in inspect.signature(thing).parameters.values() if p.name != "self"]


def flags(name, command):
    yield name, [flag for parameter in command.params for flag in parameter.opts]
    for inner, each in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {inner}", each)


def surface():
    found = dict(flags("$ roboreel", typer.main.get_command(app)))
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            assert getattr(module, name).__doc__, name
            found[f"{module.__name__}.{name}"] = arguments(getattr(module, name))
    for owner, names in MEMBERS.items():
        for name in names.split():
            found[f"{owner.__name__}.{name}"] = arguments(getattr(owner, name))
    return {name: " ".join(listed) for name, listed in found.items()}


def test_the_public_surface_is_pinned():
    assert surface() == json.loads(PINNED.read_text())
    assert dir(roboreel) == sorted(roboreel.__all__)
