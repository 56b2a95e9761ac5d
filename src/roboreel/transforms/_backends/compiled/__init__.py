"""Image operations as vectorised machine code, which runs without the GIL.

`assembly` turns a sample's operations into instructions, and the kernels interpret those. They
are written in `language`, a thin layer over llvmlite, and `machine` compiles them for this
processor. The same kernels in Numba took 21 s to compile and ran at less than half the speed,
since its vectoriser widens 16-bit arithmetic; it would also cap the user's NumPy.
"""
