"""`nearnet compile`."""

from nearnet.base.errors import notice
from nearnet.base.progress import show_progress
from nearnet.cli import options as shared


def compile(*, jobs: shared.Jobs = None) -> None:
    """Compile every kernel now, so that no later run waits for one. It takes a minute or two.

    \b
    Examples:
      nearnet compile
      nearnet compile --jobs 4
    """
    from nearnet.kernels.runtime.cache import cache_folder
    from nearnet.kernels.runtime.cpu import ISA
    from nearnet.precompile.compiling import compile_kernels

    with show_progress():
        compile_kernels(jobs)
    notice(f"the {ISA} kernels are ready in {cache_folder()}")
