"""YAML as configs use it, within limits. It builds plain values only."""

from __future__ import annotations

import re
from typing import Any

import yaml

from roboreel._core import limits
from roboreel._core.errors import DataError

_INT, _FLOAT = "tag:yaml.org,2002:int", "tag:yaml.org,2002:float"
_NUMBERS = {
    _INT: r"[-+]?([0-9][0-9_]*|0x[0-9a-fA-F][0-9a-fA-F_]*|0b[01][01_]*)",
    _FLOAT: r"[-+]?(([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))"
    r"|\.(nan|NaN|NAN)",
}


class _Spelt:
    """A number that knows how it was typed, for the setting that wants text: a folder 1.10."""

    text: str

    def __str__(self) -> str:
        return self.text


class _SpeltInt(_Spelt, int):
    pass


class _SpeltFloat(_Spelt, float):
    pass


class _Loader(yaml.SafeLoader):
    """Reads 1e-4 as a number and dates as text, as Hydra does. No number is octal or base 60."""

    def construct_number(self, node: yaml.ScalarNode) -> int | float:
        text, is_whole = node.value, node.tag == _INT
        digits = text.replace("_", "")
        if is_whole:
            number: float = int(digits, 0 if digits.lstrip("+-")[:2] in ("0x", "0b") else 10)
        else:
            number = self.construct_yaml_float(node)
        if str(number) == text:
            return number
        spelt = _SpeltInt(number) if is_whole else _SpeltFloat(number)
        spelt.text = text
        return spelt

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keys are names, so 1.10 and 1.1 are two."""
        self.flatten_mapping(node)
        pairs = self.construct_pairs(node, deep)
        return {
            str(key) if isinstance(key, _SpeltInt | float) else key: value for key, value in pairs
        }


_Loader.yaml_implicit_resolvers = {
    first: [pair for pair in resolvers if not pair[0].endswith((":timestamp", ":int", ":float"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _tag, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_tag, re.compile(f"^({_pattern})$"), list("-+.0123456789"))
    _Loader.add_constructor(_tag, _Loader.construct_number)


def parse_yaml(text: str, place: str) -> Any:
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _measure(root, {}, 0, place)
        return loader.construct_document(root)
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
    ) as error:
        raise DataError(f"{place}{_describe(error, text)}", "bad-metadata") from error


def parse_value(text: str) -> Any:
    """A value from a command line: what YAML makes of it, or else the text."""
    try:
        value = parse_yaml(text, "a value")
    except DataError:
        return text
    is_prose = isinstance(value, dict) and not text.lstrip().startswith("{")
    return text if is_prose or not text else value


def _measure(node: yaml.Node, sizes: dict[int, int], depth: int, place: str) -> int:
    """The nodes below one with its aliases written out, found without writing them out."""
    limits.enforce(f"The nesting of {place}", depth, limits.NESTING)
    if id(node) not in sizes:
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            _require_distinct([key for key, _ in node.value], place)
            children = [child for pair in node.value for child in pair]
        sizes[id(node)] = 1 + sum(_measure(child, sizes, depth + 1, place) for child in children)
        limits.enforce(f"The size of {place} with its aliases", sizes[id(node)], limits.YAML_NODES)
    return sizes[id(node)]


def _require_distinct(keys: list[yaml.Node], place: str) -> None:
    seen = set()
    for key in keys:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                line = key.start_mark.line + 1
                raise DataError(
                    f"{place}, line {line}: {key.value!r} is given twice. Remove one.",
                    "bad-metadata",
                )
            seen.add(key.value)


def _describe(error: Exception, text: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f" is not valid YAML: {' '.join(str(error).split())}."
    mark = error.problem_mark
    if text[mark.index : mark.index + 1] == "\t":
        return f", line {mark.line + 1}: YAML allows no tab here. Use spaces."
    if (
        text[mark.index : mark.index + 1] == "["
        and error.context == "while parsing a flow sequence"
    ):
        return f", line {mark.line + 1}: within [ ], a value that has brackets needs quotes."
    if "\xa0" in text[: mark.index]:
        line = text.count("\n", 0, text.rindex("\xa0", 0, mark.index)) + 1
        return f", line {line}: not valid YAML, and it has a no-break space. Use a plain one."
    return f", line {mark.line + 1}: not valid YAML: {error.problem}."
