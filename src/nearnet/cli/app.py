"""The `nearnet` program: its commands, and how any failure reaches the user."""

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence
from threading import current_thread, main_thread
from typing import Annotated

import typer

from nearnet import __version__
from nearnet.cli.compile import compile
from nearnet.cli.demo import demo
from nearnet.cli.evaluate import evaluate
from nearnet.cli.export import export
from nearnet.cli.info import info
from nearnet.cli.messages import say, showing_messages
from nearnet.cli.options import with_option_groups
from nearnet.cli.predict import predict
from nearnet.cli.sweep import sweep
from nearnet.cli.train import train

_OUTPUT_FAULTS: dict[int | None, str] = {
    errno.EBADF: "standard output is closed; send it to a file or a terminal",
    errno.EPIPE: "the program that was reading it has ended",
    errno.ENOSPC: "the disk is full; free some space, or write elsewhere",
}

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (train, predict, evaluate, sweep, info, export, compile, demo):
    app.command()(with_option_groups(command))


@app.callback(invoke_without_command=True)
def nearnet(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", metavar="", help="Show the version.")
    ] = False,
) -> None:
    """Predict a column of a table, with exact nearest neighbours and a neural network.

    \b
    Examples:
      nearnet train customers.xlsx --target Churn -o churn.nearnet
      nearnet predict churn.nearnet next_month.csv -o answers.xlsx
    """
    if version:
        print(f"nearnet {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 1 for a failure, 2 for wrong usage."""
    if current_thread() is main_thread() and arguments is None:
        # Leaving by an exception removes half-written files.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        # Searching the libraries' objects for cycles, at import and at exit, slows a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        if sys.stdout is None:
            # It was closed. Writing to this fails, so a command that prints nothing still works.
            sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with showing_messages():
            status = app(arguments, prog_name="nearnet", standalone_mode=False) or 0
            sys.stdout.flush()
            return status
    except typer.TyperException as error:
        say("error", f"{error.format_message().rstrip('.')}; see --help")
        return error.exit_code
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except Exception as error:
        if os.environ.get("NEARNET_TRACEBACK"):
            raise
        say("error", _describe(error))
        if arguments is None and getattr(error, "errno", None) in _OUTPUT_FAULTS:
            # Python would try again to write what is left, and fail aloud.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError) and error.errno in _OUTPUT_FAULTS:
        return f"cannot write the output: {_OUTPUT_FAULTS[error.errno]}"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error} (NEARNET_TRACEBACK=1 shows where)"
