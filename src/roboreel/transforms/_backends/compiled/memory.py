"""Pointers and variables for the kernels' language."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from roboreel.transforms._backends.compiled.language import (
    ADDRESS,
    I8,
    I32,
    I64,
    Value,
    constant,
    emit,
    intrinsic,
    matched,
    vector,
)

LINE_BYTES = 64


class Pointer:
    """Offsets and counts are in elements. Nothing is checked, and nothing need be aligned."""

    def __init__(self, code: Any, element: Any) -> None:
        self.code, self.element = code, element

    @staticmethod
    def at(address: Value, element: Any = I8) -> Pointer:
        return Pointer(emit().inttoptr(address.code, ADDRESS), element)

    @staticmethod
    def on_stack(element: Any, count: int) -> Pointer:
        builder = emit()
        with builder.goto_block(builder.function.entry_basic_block):
            builder.position_at_start(builder.block)
            room = builder.alloca(ir.ArrayType(element, count))
        room.type = ADDRESS
        return Pointer(room, element)

    @property
    def address(self) -> Value:
        return Value(emit().ptrtoint(self.code, I64))

    def view(self, element: Any) -> Pointer:
        return Pointer(self.code, element)

    def __add__(self, offset: Value | int) -> Pointer:
        index = offset.to(I64, signed=True) if isinstance(offset, Value) else constant(offset)
        return Pointer(emit().gep(self.code, [index.code], source_etype=self.element), self.element)

    def __getitem__(self, offset: Value | int) -> Value:
        return (self + offset).load()

    def load(self, lanes: int = 1) -> Value:
        return Value(emit().load(self.code, align=1, typ=vector(self.element, lanes)))

    def store(self, value: Value) -> None:
        emit().store(value.code, self.code, align=1)

    def stream(self, value: Value) -> None:
        """Store whole, aligned cache lines without first fetching them, and without caching."""
        store = emit().store(value.code, self.code, align=LINE_BYTES)
        store.set_metadata("nontemporal", emit().module.add_metadata([I32(1)]))

    def copy_from(self, source: Pointer, count: Value) -> None:
        self._block("llvm.memcpy.p0.p0.i64", source.code, count)

    def clear(self, count: Value) -> None:
        self._block("llvm.memset.p0.i64", I8(0), count)

    def _block(self, name: str, argument: Any, count: Value) -> None:
        size = count * (getattr(self.element, "width", 32) // 8)
        intrinsic(name, ir.VoidType(), self.code, argument, size.code, ir.IntType(1)(0))


class Variable:
    """A value that loops and branches may change. LLVM keeps it in registers."""

    def __init__(self, first: Value) -> None:
        self._like, self._room = first, Pointer.on_stack(first.element, first.lanes)
        self.set(first)

    def get(self) -> Value:
        return self._room.load(self._like.lanes)

    def set(self, value: Value | float) -> None:
        self._room.store(Value(matched(self._like, value)[1]))
