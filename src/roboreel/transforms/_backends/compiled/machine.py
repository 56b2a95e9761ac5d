"""The kernels as machine code for this processor, compiled once and kept in the user's cache.

That is never the frame cache, which several users may be able to write to.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

import platformdirs
from llvmlite import binding as llvm
from xxhash import xxh3_64_digest

from roboreel._storage.cache_home import digest
from roboreel._storage.durable import replacing
from roboreel._storage.lru import LRUCache
from roboreel.transforms._backends.compiled.interpreter import NAME, write_module

_loaded: LRUCache[Callable[..., None]] = LRUCache(1)


def run_frames() -> Callable[..., None]:
    """The interpreter. ctypes lets go of the GIL while it runs."""
    return _loaded.get(NAME, _load)


def _load() -> Callable[..., None]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return load_for(cpu, features)


def load_for(cpu: str, features: str) -> Callable[..., None]:
    machine = llvm.Target.from_default_triple().create_target_machine(cpu, features, 3, jit=True)
    text = write_module(64 if "+avx512bw" in features else 32)
    name = digest(text, machine.triple, cpu, features, llvm.llvm_version_info)
    code = _kept(name, lambda: _compiled(text, machine))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    run: Any = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(engine.get_function_address(NAME))
    run.engine = engine.detach() or engine  # Threads may still run the code as Python exits.
    return run  # type: ignore[no-any-return]


def _compiled(text: str, machine: Any) -> bytes:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _kept(name: str, make: Callable[[], bytes]) -> bytes:
    """A file that is missing, damaged or cannot be written costs only the compilation."""
    path = platformdirs.user_cache_path("roboreel") / "code" / name
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:8] == xxh3_64_digest(stored[8:]):
            return stored[8:]
    code = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as staged:
            staged.write_bytes(xxh3_64_digest(code) + code)
    return code
