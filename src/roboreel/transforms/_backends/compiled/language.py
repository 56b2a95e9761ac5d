"""Python that writes LLVM code: running a kernel's function emits it, and computes nothing.

A `Value` is a number or a vector of them in the machine code. Its operators work lane by lane, and
spread a single number over all lanes. `span` is a loop and `when` an `if`, while Python's own `for`
and `if` unroll and choose as the code is written.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
F32, F64, ADDRESS = ir.FloatType(), ir.DoubleType(), ir.PointerType()

_builder: ContextVar[Any] = ContextVar("builder")
emit = _builder.get
"""Gives llvmlite's builder, at the place that is being written."""


def _arithmetic(whole: str, real: str = "") -> Callable[[Value, Value | float], Value]:
    def operate(left: Value, right: Value | float) -> Value:
        return Value(getattr(emit(), real if left.is_real else whole)(*matched(left, right)))

    return operate


def _comparison(sign: str) -> Callable[[Value, Value | float], Value]:
    def compare(left: Value, right: Value | float) -> Value:
        method = emit().fcmp_ordered if left.is_real else emit().icmp_signed
        return Value(method(sign, *matched(left, right)))

    return compare


class Value:
    """Integers are signed, except that `>>` and widening with `to` bring in zeros."""

    def __init__(self, code: Any) -> None:
        self.code = code
        is_vector = isinstance(code.type, ir.VectorType)
        self.lanes: int = code.type.count if is_vector else 1
        self.element = code.type.element if is_vector else code.type
        self.is_real = self.element in (F32, F64)

    __add__, __sub__ = _arithmetic("add", "fadd"), _arithmetic("sub", "fsub")
    __mul__, __truediv__ = _arithmetic("mul", "fmul"), _arithmetic("sdiv", "fdiv")
    __and__, __or__ = _arithmetic("and_"), _arithmetic("or_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __gt__, equals = _comparison("<"), _comparison(">"), _comparison("==")

    def __rsub__(self, left: float) -> Value:
        return constant(left, self.element) - self

    def __abs__(self) -> Value:
        return where(self < 0, 0 - self, self)

    def __getitem__(self, lanes: Sequence[int]) -> Value:
        chosen = ir.Constant(vector(I32, len(lanes)), list(lanes))
        return Value(emit().shuffle_vector(self.code, self.code, chosen))

    def lane(self, number: int) -> Value:
        return Value(emit().extract_element(self.code, I32(number)))

    def to(self, element: Any, *, signed: bool = False) -> Value:
        """The same numbers in another type. Reals are cut towards zero."""
        is_real = element in (F32, F64)
        if self.is_real:
            change = "fptrunc" if is_real else "fptosi"
        elif is_real:
            change = "sitofp"
        else:
            change = "trunc" if element.width < self.element.width else "sext" if signed else "zext"
        return Value(getattr(emit(), change)(self.code, vector(element, self.lanes)))

    def view(self, element: Any) -> Value:
        """The same bits as wider or narrower integers."""
        lanes = self.lanes * self.element.width // element.width
        return Value(emit().bitcast(self.code, vector(element, lanes)))

    def spread(self, lanes: int) -> Value:
        return self if self.lanes == lanes else joined([self] * 2)[[0] * lanes]


def vector(element: Any, lanes: int) -> Any:
    return element if lanes == 1 else ir.VectorType(element, lanes)


def constant(numbers: float | Sequence[float], element: Any = I64) -> Value:
    kind = float if element in (F32, F64) else int
    if isinstance(numbers, Sequence):
        return Value(ir.Constant(vector(element, len(numbers)), list(map(kind, numbers))))
    return Value(ir.Constant(element, kind(numbers)))


def matched(first: Value, second: Value | float) -> list[Any]:
    """The code of both, with as many lanes."""
    if not isinstance(second, Value):
        second = constant([second] * first.lanes if first.lanes > 1 else second, first.element)
    return [each.spread(max(first.lanes, second.lanes)).code for each in (first, second)]


def joined(numbers: Sequence[Value]) -> Value:
    whole = ir.Constant(vector(numbers[0].element, len(numbers)), ir.Undefined)
    for lane, number in enumerate(numbers):
        whole = emit().insert_element(whole, number.code, I32(lane))
    return Value(whole)


def where(condition: Value, chosen: Value, other: Value | float) -> Value:
    return Value(emit().select(condition.code, *matched(chosen, other)))


def every(conditions: Value) -> Value:
    return conditions.view(ir.IntType(conditions.lanes)).equals(-1)


def least(first: Value, second: Value | float) -> Value:
    return where(first < second, first, second)


def most(first: Value, second: Value | float) -> Value:
    return where(first > second, first, second)


def clip(value: Value, low: Value | float, high: Value | float) -> Value:
    return least(most(value, low), high)


def intrinsic(name: str, result: Any, *arguments: Any) -> Value:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return Value(emit().call(emit().module.declare_intrinsic(name, (), signature), arguments))


def when(condition: Value) -> Any:
    """A context whose code runs only if the condition holds."""
    return emit().if_then(condition.code)


def span(start: Value | int, stop: Value, step: int | Callable[[], Value] = 1) -> Iterator[Value]:
    """A loop, whose body is that of the `for` around this. The body may decide on `step`."""
    builder, before = emit(), emit().block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    place = Value(builder.phi(I64))
    place.code.add_incoming(matched(place, start)[1], before)
    builder.cbranch((place < stop).code, body, after)
    builder.position_at_end(body)
    yield place
    place.code.add_incoming((place + (step() if callable(step) else step)).code, builder.block)
    builder.branch(test)
    builder.position_at_end(after)


@contextlib.contextmanager
def function(module: Any, name: str, count: int) -> Iterator[list[Value]]:
    """Write a function of `count` 64-bit integers, which may be addresses."""
    made = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64] * count), name)
    made.attributes.add("nounwind")
    token = _builder.set(builder := ir.IRBuilder(made.append_basic_block()))
    try:
        yield list(map(Value, made.args))
        builder.ret_void()
    finally:
        _builder.reset(token)
