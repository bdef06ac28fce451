"""Which instruction set the kernels use. `NEARNET_ISA` caps the choice, once, at import."""

import ctypes
import os
import sys

from numba import config
from numba.core.codegen import get_host_cpu_features

INSTRUCTION_SETS = ("generic", "avx2", "avx512", "amx")

_REQUIRED_FEATURES = {
    "generic": set(),
    "avx2": {"+avx2", "+fma"},
    "avx512": {"+avx512f", "+avx512bw", "+avx512dq", "+avx512vl"},
    "amx": {"+avx512f", "+avx512bw", "+avx512vnni", "+amx-tile", "+amx-int8"},
}

# What Numba compiles for: the host, unless the user has named another processor.
FEATURES = frozenset(
    (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
)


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
        if _REQUIRED_FEATURES[name] <= FEATURES and (name != "amx" or _amx_is_permitted())
    ]


ISA = available_instruction_sets(os.environ.get("NEARNET_ISA", "").lower() or "amx")[-1]

REGISTER_BYTES = {"generic": 16, "avx2": 32, "avx512": 64, "amx": 64}[ISA]
