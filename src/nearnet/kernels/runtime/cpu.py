"""Which instruction set the kernels use. `NEARNET_ISA` caps the choice, once, at import."""

import ctypes
import os
import platform
import sys
from contextlib import suppress

from llvmlite import binding as llvm
from numba import config

INSTRUCTION_SETS = ("generic", "avx2", "avx512", "amx")

_AVX2 = {"+avx2", "+fma", "+bmi", "+bmi2", "+f16c", "+lzcnt", "+movbe"}
_AVX512 = _AVX2 | {"+avx512f", "+avx512bw", "+avx512cd", "+avx512dq", "+avx512vl"}
_REQUIRED_FEATURES = {
    "generic": set(),
    "avx2": _AVX2,
    "avx512": _AVX512,
    "amx": _AVX512 | {"+avx512vnni", "+amx-tile", "+amx-int8"},
}

# Used where the processor has them. Each is part of the cache's key, so list only what pays.
_AVX512_EXTENSIONS = {"+avx512vnni", "+avx512vpopcntdq", "+avx512bf16"}
_EXTENSIONS = {"avx512": _AVX512_EXTENSIONS, "amx": _AVX512_EXTENSIONS | {"+amx-bf16"}}


def _host_features() -> frozenset[str]:
    """Ask the processor, unless the user has named its features to Numba."""
    if config.CPU_FEATURES is not None:
        return frozenset(config.CPU_FEATURES.split(","))
    with suppress(RuntimeError):
        if config.ENABLE_AVX:
            return frozenset(llvm.get_host_cpu_features().flatten().split(","))
    return frozenset()


_HOST_FEATURES = _host_features()


def _amx_is_permitted() -> bool:
    """Ask Linux for the tile registers. Each process must, and refusal is normal."""
    arch_prctl, request_permission, tile_data = 158, 0x1023, 18
    return sys.platform == "linux" and not ctypes.CDLL(None).syscall(
        arch_prctl, request_permission, tile_data
    )


def available_instruction_sets(cap: str = "amx") -> list[str]:
    """List the instruction sets up to `cap` that this machine runs, from slowest to fastest."""
    if cap not in INSTRUCTION_SETS:
        raise ValueError(f"NEARNET_ISA is {cap!r}; use one of {', '.join(INSTRUCTION_SETS)}")
    return [
        name
        for name in INSTRUCTION_SETS[: INSTRUCTION_SETS.index(cap) + 1]
        if _REQUIRED_FEATURES[name] <= _HOST_FEATURES and (name != "amx" or _amx_is_permitted())
    ]


ISA = available_instruction_sets(os.environ.get("NEARNET_ISA", "").lower() or "amx")[-1]

REGISTER_BYTES = {"generic": 16, "avx2": 32, "avx512": 64, "amx": 64}[ISA]

# All that a kernel may use. Processors that agree on this share their machine code.
FEATURES = frozenset(_REQUIRED_FEATURES[ISA] | _EXTENSIONS.get(ISA, set()) & _HOST_FEATURES)

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
# NumPy itself needs x86-64-v2.
_X86_LEVEL = {"generic": 2, "avx2": 3, "avx512": 4, "amx": 4}[ISA]
LLVM_PROCESSOR = f"x86-64-v{_X86_LEVEL}" if _IS_X86 else "generic"
# LLVM tunes level 4 for the first processors that had it, which slowed down on whole registers.
LLVM_FEATURES = ",".join(sorted(FEATURES) + ["-prefer-256-bit"] * (REGISTER_BYTES == 64))
