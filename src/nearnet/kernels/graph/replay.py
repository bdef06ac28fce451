"""The one compiled loop of training and prediction. It calls kernels by their addresses."""

import sys
from typing import Any

from llvmlite import ir
from numba import types

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel, signed
from nearnet.kernels.runtime.numba_private import cgutils
from nearnet.kernels.simd.registers import WORD
from nearnet.kernels.simd.vector_type import INT32, call_llvm, element_pointer, primitive

# Room for the address and the arguments of any operation.
WORDS = 72
# Each counter has a pair of cache lines to itself.
COUNTER_SPACING = 16

_SPINS_BEFORE_STEALING, _SPINS_BEFORE_YIELDING = 100, 300

_FLUSH_SUBNORMALS = 0x8040


@kernel
def run_steps(
    calls: Array,
    first_calls: Array,
    first_tasks: Array,
    steps: Array,
    first_step: int,
    counters: Array,
    thread: int,
    threads: int,
) -> None:
    """Take part in running the steps, by work stealing.

    A thread may join late or lose its core, since each does any task that it finds unclaimed. A
    task's counter holds the last step for which it was claimed. The final one counts tasks done.
    """
    mode = flush_subnormals()
    done, goal, patience = len(counters) - 1, signed(0), signed(0)
    for turn in range(2 * first_step, 2 * len(steps)):
        step = turn // 2
        stage = (2 * steps[step] + turn % 2) * threads
        first, end = first_tasks[stage], first_tasks[stage + threads]
        own, own_end = first_tasks[stage + thread], first_tasks[stage + thread + 1]
        goal += end - first
        attempt = spins = finished = signed(0)
        has_stolen = False
        while True:
            # Its own tasks first, whose data is in its cache; then the others', from the far end.
            # Even a look at those costs their owner a cache miss, so it first waits a little.
            is_own = own + attempt < own_end
            if is_own or (spins >= patience and attempt < end - first):
                task = own + attempt if is_own else own_end - 1 - attempt
                task += end - first if task < first else 0
                attempt += 1
                place = task, 0
                is_free = _atomic_load(counters, place) <= step
                if is_free and _atomic_max(counters, place, step + 1) <= step:
                    for call in range(first_calls[task], first_calls[task + 1]):
                        _run(calls, (call, 0, 0), step)
                    finished += 1
                    has_stolen |= not is_own
                continue
            if finished:
                _atomic_add(counters, (done, 0), finished)
                finished = 0
            if _atomic_load(counters, (done, 0)) >= goal:
                break
            spins += 1
            # On a busy machine, the thread that is awaited may need this very core.
            if spins < _SPINS_BEFORE_YIELDING:
                _pause()
            else:
                _yield_core()
        patience = 0 if has_stolen else _SPINS_BEFORE_STEALING
    restore_subnormals(mode)


@primitive
def _run(typer: Any, calls: Any, index: Any, step: Any) -> Any:
    """Call the kernel on a line of the table, with `step` times its increment added to each word.

    Every argument is one machine word, and a callee ignores those beyond its own.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        line = element_pointer(context, builder, signature, values)
        cells = [builder.load(builder.gep(line, [WORD(cell)])) for cell in range(2 * WORDS)]
        words = [
            builder.add(word, builder.mul(increment, values[2]))
            for word, increment in zip(cells[1:WORDS], cells[WORDS + 1 :], strict=True)
        ]
        result, error = (cgutils.alloca_once(builder, WORD) for _ in range(2))
        arguments = [result, error, *words]
        function = ir.FunctionType(INT32, [argument.type for argument in arguments])
        builder.call(builder.inttoptr(cells[0], function.as_pointer()), arguments)

    return types.void(calls, index, types.int64), emit


@primitive
def _atomic_load(typer: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = element_pointer(context, builder, signature, values)
        return builder.load_atomic(pointer, "acquire", 8)

    return types.int64(counters, index), emit


def _atomic(instruction: str) -> Any:
    """Make an indivisible update of a counter, which returns the value before."""

    def define(typer: Any, counters: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = element_pointer(context, builder, signature, values)
            return builder.atomic_rmw(instruction, pointer, values[2], "acq_rel")

        return types.int64(counters, index, types.int64), emit

    return primitive(define)


_atomic_add = _atomic("add")
_atomic_max = _atomic("max")


def _is_x86(builder: Any) -> bool:
    return bool(builder.module.triple.startswith("x86_64"))


@primitive
def _pause(typer: Any) -> Any:
    """Idle for some tens of nanoseconds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if _is_x86(builder):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif builder.module.triple.startswith(("aarch64", "arm64")):
            call_llvm(builder, "llvm.aarch64.isb", ir.VoidType(), INT32(15))

    return types.void(), emit


@primitive
def _yield_core(typer: Any) -> Any:
    """Let any other thread that is waiting for this core have it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        call_llvm(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32)

    return types.void(), emit


def _set_mode(builder: Any, mode: Any) -> None:
    cell = cgutils.alloca_once_value(builder, mode)
    call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), cell)


@primitive
def flush_subnormals(typer: Any) -> Any:
    """Treat subnormal floats as zero, and return the mode to restore.

    Dead units' weights and moments decay into that range, where x86 is many times slower.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not _is_x86(builder):
            return INT32(0)
        cell = cgutils.alloca_once(builder, INT32)
        call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), cell)
        mode = builder.load(cell)
        _set_mode(builder, builder.or_(mode, INT32(_FLUSH_SUBNORMALS)))
        return mode

    return types.int32(), emit


@primitive
def restore_subnormals(typer: Any, mode: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if _is_x86(builder):
            _set_mode(builder, values[0])

    return types.void(types.int32), emit
