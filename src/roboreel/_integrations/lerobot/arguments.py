"""A training config and a command line, as LeRobot's flags and our own settings."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from roboreel._core.arguments import require_flag
from roboreel._core.errors import UsageError
from roboreel._core.notices import warn
from roboreel._integrations.lerobot.flags import flag_text, unambiguous
from roboreel._storage.documents import read_config
from roboreel._storage.yaml import parse_value

_OURS = ("mcap", "roboreel")
_WHOLE = ("rename_map", "input_features", "output_features", "normalization_mapping", "tfs")
"""Mappings whose keys are data, so that LeRobot takes them as JSON."""
_ADDING_UP = (
    "dataset.episodes",
    "dataset.exclude_episodes",
    "mcap.states",
    "mcap.actions",
    "mcap.images",
    "policy.relative_exclude_joints",
)


@dataclass
class Arguments:
    flags: dict[str, str | None] = field(default_factory=dict)
    """LeRobot's, by dotted name."""
    sections: dict[str, dict[str, Any]] = field(default_factory=dict)
    """`mcap` and `roboreel`."""
    environment: dict[str, str] = field(default_factory=dict)
    config: str | None = None
    original: bool = False
    wants_help: bool = False

    def where(self, section: str) -> str:
        """A section as messages name it."""
        return f"{self.config}: {section}" if self.config else section

    def take_named_episodes(self) -> dict[str, list[int | str]]:
        """Remove the lists of episodes that hold names, since LeRobot takes only numbers."""
        named = {}
        for key in ("episodes", "exclude_episodes"):
            listed = parse_value(self.flags.get(f"dataset.{key}") or "null")
            if isinstance(listed, list):
                listed = [int(e) if isinstance(e, str) and e.isdecimal() else e for e in listed]
                if any(isinstance(episode, str) for episode in listed):
                    named[key] = listed
                    del self.flags[f"dataset.{key}"]
        return named

    def argv(self) -> list[str]:
        return [
            f"--{name}" if value is None else f"--{name}={unambiguous(name, value)}"
            for name, value in self.flags.items()
        ]


def parse_arguments(argv: Sequence[str]) -> Arguments:
    """The command line wins over the file."""
    given = _gathered(argv)
    ori = given.pop("ori", None)
    arguments = Arguments(
        original=require_flag("--ori", parse_value(ori[0]) if ori else ori is not None),
        wants_help=given.pop("help", None) is not None,
    )
    excluded = given.pop("exclude", [])
    for name, values in given.items():
        if len(values) > 1 or (name == "config" and not values):
            raise UsageError(f"--{name} takes one value, but has {values}.")
    if "config" in given:
        (arguments.config,) = given.pop("config")
        _read_file(arguments, read_config(arguments.config), excluded)
    if any(name.endswith(".path") for name in given):  # LeRobot refuses a path beside a type.
        for name in [
            name.removesuffix("path") + "type" for name in given if name.endswith(".path")
        ]:
            arguments.flags.pop(name, None)
    for name, values in given.items():
        section, _, rest = ("roboreel.edits" if name == "edits" else name).partition(".")
        if section in _OURS:
            _override(
                arguments.sections.setdefault(section, {}),
                name,
                rest,
                parse_value(values[0]) if values else True,
            )
        else:
            arguments.flags[name] = flag_text(name, values[0]) if values else None
    return arguments


def _gathered(argv: Sequence[str]) -> dict[str, list[str]]:
    """Repeated lists add up. Of any other option the last counts."""
    given: dict[str, list[str]] = {}
    for name, values in _options(argv):
        earlier = given.get(name, values)
        if earlier == values:
            given[name] = values
        elif name == "exclude":
            given[name] = earlier + values
        elif name in _ADDING_UP:
            given[name] = [_added([*earlier, *values])]
        else:
            warn(f"--{name} takes one value, so its last is used.")
            given[name] = values
    return given


def _added(texts: list[str]) -> str:
    lists = [each if isinstance(each, list) else [each] for each in map(parse_value, texts)]
    items = dict.fromkeys(json.dumps(item) for each in lists for item in each if item is not None)
    return f"[{', '.join(items)}]"


def _options(argv: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    names = {"-c": "--config", "-e": "--exclude", "-h": "--help"}
    words = [names.get(word, word) for word in argv]
    starts = [place for place, word in enumerate(words) if word.startswith("--")]
    if words and starts[:1] != [0]:
        raise UsageError(f"train takes options only, such as -c config.yaml, but got {words[0]!r}.")
    for start, stop in itertools.pairwise([*starts, len(words)]):
        name, equals, value = words[start][2:].partition("=")
        yield name, [value] * bool(equals) + words[start + 1 : stop]


def _read_file(arguments: Arguments, config: dict[str, Any], excluded: Sequence[str]) -> None:
    whole = [*_WHOLE, *map(str, config.pop("preserve_keys", None) or ())]
    for name in (*_OURS, "env"):
        if not isinstance(config.get(name) or {}, dict):
            raise UsageError(
                f"{arguments.config}: {name} should be a mapping, but is {config[name]!r:.80}."
            )
    arguments.sections = {
        name: section for name in _OURS if (section := config.pop(name, None)) is not None
    }
    if (edits := config.pop("edits", None)) is not None:
        arguments.sections.setdefault("roboreel", {})["edits"] = edits
    if "type" not in (config.get("env") or {}):  # With a type it is LeRobot's simulator.
        arguments.environment = {
            str(name): str(value) for name, value in (config.pop("env", None) or {}).items()
        }
    arguments.flags = dict(
        _flattened({k: v for k, v in config.items() if k not in excluded}, "", whole)
    )


def _flattened(
    section: Mapping[str, Any], prefix: str, whole: Sequence[str]
) -> Iterator[tuple[str, str | None]]:
    for key, value in section.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and value and key not in whole and name not in whole:
            yield from _flattened(value, f"{name}.", whole)
        else:
            yield name, flag_text(name, value)


def _override(section: dict[str, Any], name: str, path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        section = section.setdefault(parent, {})
        if not isinstance(section, dict):
            raise UsageError(
                f"--{name} reaches into {parent}, which is no mapping. Give {parent} whole."
            )
    if not last:
        raise UsageError(f"Name one setting, as in --{name}.fps=30.")
    section[last] = value
