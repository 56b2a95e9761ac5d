"""A condition on an episode, written as text: `next.success[-1] and length > 50`.

It has Python's syntax, but is never run: only what is listed here is understood.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from roboreel._core.errors import UsageError, suggest
from roboreel._source.episode import Episode

_LONGEST = 2000
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    name: getattr(np, name) for name in ("any", "all", "min", "max", "mean", "sum", "abs")
}
_WORDS = {"true": True, "false": False, "null": None}
_EXAMPLE = 'such as: next.success[-1] and length > 50 and "cube" in task'


class Condition:
    """A condition on a column holds if it does at any step."""

    def __init__(self, text: str) -> None:
        self._text = text
        # A single = outside quotes is what people type for ==.
        source = re.sub(r"""("[^"]*"|'[^']*')|(?<![=!<>])=(?!=)""", lambda m: m[1] or "==", text)
        try:
            if len(source) > _LONGEST:
                raise ValueError
            self._tree = ast.parse(source.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise UsageError(f"{text!r:.80} is no condition, {_EXAMPLE}") from error

    def __call__(self, episode: Episode) -> bool:
        try:
            return _holds(self._value(self._tree, episode))
        except UsageError:
            raise
        except (TypeError, ValueError, LookupError, RecursionError) as error:
            raise UsageError(f"{self._text!r:.80} cannot be worked out: {error}.") from error

    def _value(self, node: ast.expr, episode: Episode) -> Any:
        def value(inner: ast.expr | None) -> Any:
            return None if inner is None else self._value(inner, episode)

        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name() | ast.Attribute():
                return _named(ast.unparse(node), episode)
            case ast.Subscript(ast.Name("episode"), ast.Constant(str(key))):
                return _named(key, episode)
            case ast.Subscript(whole, index):
                return value(whole)[value(index)]
            case ast.Slice(start, stop, step):
                return slice(value(start), value(stop), value(step))
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(value, items))
        return self._operation(node, value)

    @staticmethod
    def _operation(node: ast.expr, value: Callable[[ast.expr], Any]) -> Any:
        match node:
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return not _holds(value(operand))
            case ast.BoolOp(kind, operands):
                join = all if isinstance(kind, ast.And) else any
                return join(_holds(value(each)) for each in operands)
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(argument))
            case ast.Compare(first, kinds, others):
                sides = list(map(value, [first, *others]))
                return np.logical_and.reduce(list(map(_compared, kinds, sides, sides[1:])))
        raise UsageError(f"{ast.unparse(node)!r:.80} is not understood in a condition, {_EXAMPLE}")


def _holds(value: Any) -> bool:
    if _is_text(value):
        raise UsageError(f"{value!r:.40} is text, not true or false. Compare it with ==.")
    return bool(np.any(value))


def _is_text(value: Any) -> bool:
    first = value.flat[0] if isinstance(value, np.ndarray) and value.size else value
    return isinstance(first, str)


def _compared(kind: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(kind, ast.In | ast.NotIn):
        if isinstance(left, str) and _is_text(right):
            found = any(left in text or left.strip() == text for text in np.ravel(right))
        else:
            found = bool(np.isin(_bare(left), _bare(right)).any())
        return found == isinstance(kind, ast.In)
    if type(kind) not in _COMPARISONS:
        raise UsageError("Compare with ==, !=, <, <=, >, >= or in.")
    if _is_text(left) != _is_text(right) and left is not None and right is not None:
        raise UsageError(f"{left!r:.40} and {right!r:.40} are not both text, or both numbers.")
    return _COMPARISONS[type(kind)](_bare(left), _bare(right))


def _bare(value: Any) -> Any:
    """Spaces around a text do not count, on either side of a comparison."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, tuple):
        return tuple(map(_bare, value))
    return np.frompyfunc(_bare, 1, 1)(value) if _is_text(value) else value


def _named(name: str, episode: Episode) -> Any:
    source = episode.source
    if name in source.features or name in source.absent:
        return episode[name]
    if name == "task":
        return np.array([text.strip() for text in episode.tasks], object)
    if name in ("length", "seconds"):
        return episode.length / source.fps if name == "seconds" else episode.length
    if name in _WORDS:
        return _WORDS[name]
    metadata = _flattened(episode.metadata)
    if (key := name.removeprefix("metadata.")) in metadata:
        return metadata[key]
    known = [*source.features, "task", "length", "seconds", *metadata]
    raise UsageError(
        f"it has no feature or metadata {name!r}. {suggest(key, known)} Text goes in quotes."
    )


def _flattened(metadata: Mapping[str, Any]) -> dict[str, Any]:
    flat = dict(metadata)
    for name, value in metadata.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{inner}": each for inner, each in _flattened(value).items()}
    return flat
