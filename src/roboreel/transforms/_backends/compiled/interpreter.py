"""The one compiled function: each frame of a batch through its sample's instructions.

A frame is read from memory once and written once, and stays in the core's own caches in between.
"""

from __future__ import annotations

from llvmlite import ir

from roboreel.transforms._backends.compiled import geometry
from roboreel.transforms._backends.compiled.colour import recolour
from roboreel.transforms._backends.compiled.instructions import Buffer, Code
from roboreel.transforms._backends.compiled.language import (
    I16,
    I32,
    I64,
    constant,
    emit,
    function,
    span,
    when,
)
from roboreel.transforms._backends.compiled.memory import Pointer, Variable
from roboreel.transforms._backends.compiled.warp import warp

NAME = "run_frames"

_MOVES = {
    Code.COPY: geometry.copy,
    Code.RESIZE_LINEAR: geometry.resize_linear,
    Code.RESIZE_FILTERED: geometry.resize_filtered,
    Code.WARP: warp,
    Code.SHARPEN: geometry.sharpen,
}


def write_module(lanes: int) -> str:
    """LLVM's text for `run_frames(count, jobs, instructions, first, second, line)`.

    Each job is the address of a source and of a target frame, and where its instructions start and
    stop. The last three are the scratch buffers. `lanes` pixels change colour at a time.
    """
    module = ir.Module()
    with function(module, NAME, 6) as (count, jobs, instructions, *scratch):
        buffers, mean = Pointer.on_stack(I64, len(Buffer)), Variable(constant(0, I16))
        for number, address in enumerate(scratch, Buffer.FIRST):
            (buffers + number).store(address)
        for frame in span(0, count):
            job = Pointer.at(jobs, I64) + frame * 4
            buffers.store(job.load(2))
            length = Variable(constant(0))
            for place in span(job[2], job[3], length.get):
                instruction = Pointer.at(instructions, I64) + place
                length.set(instruction[1])
                _run(instruction, buffers, mean, lanes)
        emit().fence("seq_cst")  # Streamed stores are not ordered until then.
    return str(module)


def _run(instruction: Pointer, buffers: Pointer, mean: Variable, lanes: int) -> None:
    code, arguments = instruction[0], instruction + 2
    with when(code.equals(Code.RECOLOUR)):
        source, target = (Pointer.at(buffers[arguments[n]]) for n in (0, 2))
        recolour(source, target, arguments, instruction[1] - 2, mean, lanes)
    for kind, move in _MOVES.items():
        with when(code.equals(kind)):
            old, new = (
                geometry.Frame(
                    Pointer.at(buffers[arguments[n]], I32), arguments[n + 1], arguments[n + 2]
                )
                for n in (0, 3)
            )
            move(old, new, arguments + 6, Pointer.at(buffers[Buffer.LINE], I32))
