"""Every use of Numba's private parts. Check this file before allowing a new release of Numba.

Most of it is a shorter route through Numba's compiler. Numba optimises each function three times
and makes machine code for it, even if it is only ever inlined. Here a helper stops at tidied LLVM
IR, and a kernel is optimised once, with its helpers inside it. The machine code is for an
instruction set and not for one processor. Other users of Numba in the process are not affected.
"""

import gc
import os
import pickle
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba import types
from numba.core import cgutils, codegen, compiler, ir, serialize, typed_passes, untyped_passes
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.targetconfig import ConfigStack
from numba.extending import intrinsic

from nearnet.kernels.runtime.cpu import LLVM_FEATURES, LLVM_PROCESSOR

__all__ = ["cgutils"]


class MachineCode(NamedTuple):
    """A kernel for certain types: how Python calls it, and where other kernels find it."""

    entry_point: Callable[..., Any]
    address: int


def machine_code(kernel: Any, argument_types: tuple[Any, ...]) -> MachineCode:
    kernel.compile(argument_types)
    result = kernel.overloads[argument_types]
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return MachineCode(result.entry_point, address)


def entry_point(kernel: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """Return the version of a kernel for arguments like these, which checks no types."""
    compiled: Callable[..., Any] = kernel.compile(tuple(map(kernel.typeof_pyval, arguments)))
    return compiled


def populate_array(array: Any, **parts: Any) -> None:
    """Fill in the data, shape, strides, itemsize and meminfo of an array made in LLVM IR."""
    from numba.np import arrayobj

    arrayobj.populate_array(array, **parts)


# A child would inherit these locks from a thread that was compiling, and wait for ever.
if hasattr(os, "register_at_fork"):
    for _lock in (llvm.ffi.lib._lock._lock, global_compiler_lock._lock):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


# Caching


class Cache(NullCache):
    """What Numba asks before it compiles a kernel and tells afterwards, in terms of bytes."""

    def read(self, signature: Any) -> bytes | None:
        raise NotImplementedError

    def write(self, signature: Any, content: bytes) -> None:
        raise NotImplementedError

    def attach_to(self, kernel: Any) -> None:
        kernel._cache, self._kernel = self, kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Python's callers share one version, whether or not their arrays are read-only.
        writable = tuple(map(_writable, signature))
        if writable != signature and not ConfigStack():
            self._kernel.compile(writable)
            shared = self._kernel.overloads[writable]
            return shared._replace(
                signature=shared.signature.replace(args=signature), metadata=None
            )
        if (content := self.read(signature)) is None:
            return None
        try:
            parts = pickle.loads(content)
        except Exception:  # It may name a class that has since moved, and may raise anything.
            return None
        return compiler.CompileResult._rebuild(_context(), *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self.write(signature, serialize.dumps(compiled._replace(type_annotation="")._reduce()))


def _writable(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    if isinstance(kind, types.BaseTuple) and any(_writable(part) != part for part in kind):
        parts = [_writable(part) for part in kind]
        return types.BaseTuple.from_types(parts, getattr(kind, "instance_class", None))
    return kind


# LLVM


class _HelperLibrary(codegen.JITCodeLibrary):
    """The IR of a function that only kernels call."""

    def add_linking_library(self, library: Any) -> None:
        # Kernels allocate nothing, so they need none of Numba's reference counting.
        if library is not rtsys.library:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _KernelLibrary(_HelperLibrary):
    """The machine code of a kernel with its helpers, and of the wrapper that Python calls."""

    _finalize_final_module = codegen.JITCodeLibrary._finalize_final_module
    get_pointer_to_function = codegen.JITCodeLibrary.get_pointer_to_function

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


class _Codegen(codegen.JITCPUCodegen):
    _library_class = _HelperLibrary

    def _get_host_cpu_name(self) -> str:
        return LLVM_PROCESSOR

    def _get_host_cpu_features(self) -> str:
        return LLVM_FEATURES

    def unserialize_library(self, serialized: Any) -> Any:
        # Only kernels are cached, and Numba makes their library from this attribute.
        self._library_class = _KernelLibrary
        try:
            return super().unserialize_library(serialized)
        finally:
            del self._library_class

    def set_env(self, name: str, environment: Any) -> None:
        if self._engine.is_symbol_defined(name):
            super().set_env(name, environment)


@cache
def _context() -> Any:
    return cpu_target.target_context.subtarget(_internal_codegen=_Codegen("nearnet"))


# Numba's front end


def _extreme(name: str) -> Any:
    """Give Numba's own `min` or `max` of numbers, without the function that it compiles around."""

    def define(typer: Any, *numbers: Any) -> Any:
        from numba.cpython import builtins

        numbers = types.StarArgTuple.from_types([types.unliteral(one) for one in numbers])
        return getattr(builtins, f"{name}_vararg")._defn(typer, numbers)

    return intrinsic(define)


_EXTREMES = {min: _extreme("min"), max: _extreme("max")}


@register_pass(mutates_CFG=False, analysis_only=False)
class _InlineExtremes(FunctionPass):
    _name = "nearnet_inline_extremes"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                name = assignment.value
                if isinstance(name, ir.Global) and (name.value is min or name.value is max):
                    name.name, name.value = f"_{name.name}", _EXTREMES[name.value]
        return True


# These serve `with` blocks and expressions on whole arrays, which kernels do not have.
_UNNEEDED_PASSES = (untyped_passes.WithLifting, typed_passes.NopythonRewrites)


class Compiler(compiler.CompilerBase):
    """The `pipeline_class` of kernels and their helpers."""

    def __init__(self, typer: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typer, _context(), library, *others)
        if not self.state.flags.no_cpython_wrapper:
            self.state.library = _KernelLibrary(_context().codegen(), "kernel")
            self.state.library.enable_object_caching()

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Compiling makes millions of objects, and collecting among them takes much of its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [one for one in pipeline.passes if one[0] not in _UNNEEDED_PASSES]
        pipeline.add_pass_after(_InlineExtremes, untyped_passes.InlineInlinables)
        pipeline.finalize()
        return [pipeline]
