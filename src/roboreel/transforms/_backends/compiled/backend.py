"""A batch's programs, run in one call of the interpreter."""

from __future__ import annotations

import array
from collections.abc import Sequence

import numpy as np

from roboreel._core.arrays import Array
from roboreel._media.buffers import BufferPool
from roboreel.transforms._backends import reference
from roboreel.transforms._backends.compiled.assembly import Assembler, UnsupportedError
from roboreel.transforms._backends.compiled.instructions import SLACK
from roboreel.transforms._backends.compiled.machine import run_frames
from roboreel.transforms._operations import Program

_scratch = BufferPool()


def run(programs: Sequence[Program], images: Array, out: Array, rows: Sequence[int]) -> None:
    """Give `out[rows[n]]` the images of sample n after `programs[n]`.

    Both are contiguous [samples, steps, channels, height, width], and the programs must lead from
    the one size to the other. `images` are uint8 RGB, or float32 depth.
    """
    assembler = Assembler(images.shape[2:], to_float=out.dtype == np.float32)
    source, target, jobs = images.ctypes.data, out.ctypes.data, list[int]()
    source_bytes, target_bytes = images[0, 0].nbytes, out[0, 0].nbytes
    steps, assembled, start, stop = images.shape[1], None, 0, 0
    for sample, (program, row) in enumerate(zip(programs, rows, strict=True)):
        try:
            if program is not assembled:  # A chain without randomness has one for all.
                (start, stop), assembled = assembler.add(program), program
        except UnsupportedError:
            out[row] = reference.converted(reference.run(program, images[sample]), out.dtype)
            continue
        for step in range(steps):
            jobs += (
                source + (sample * steps + step) * source_bytes,
                target + (row * steps + step) * target_bytes,
                start,
                stop,
            )

    # Levels take six bytes a pixel, and a line of float sums sixteen.
    frame_bytes = (assembler.pixels // SLACK + 2) * SLACK * 6
    scratch = _scratch.empty((2 * frame_bytes + (assembler.width + 2 * SLACK) * 16,), "uint8")
    words = array.array("q", jobs + assembler.words)
    first, listed = scratch.ctypes.data + SLACK * 4, words.buffer_info()[0]
    buffers = first, first + frame_bytes, first + 2 * frame_bytes
    run_frames()(len(jobs) // 4, listed, listed + 8 * len(jobs), *buffers)
