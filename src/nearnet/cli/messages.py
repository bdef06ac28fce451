"""Notices, warnings and errors on standard error; results on standard output."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from nearnet.base.errors import with_options
from nearnet.report.wording import visible

_COLOURS = {"note": "cyan", "warning": "yellow", "error": "red"}


def say(kind: str, message: object) -> None:
    """Print one line, in which no text from a file can steer the terminal."""
    line = visible(with_options(" ".join(str(message).split("\n"))))
    typer.echo(f"{typer.style(f'{kind}:', fg=_COLOURS[kind], bold=True)} {line}", file=sys.stderr)


class _Notices(logging.Handler):
    """Says each thing once, however many batches or folds come upon it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def say_once(self, kind: str, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(kind, message)

    def emit(self, record: logging.LogRecord) -> None:
        self.say_once("note", record.getMessage())


@contextmanager
def showing_messages() -> Iterator[None]:
    """Show the library's notices and warnings while a command runs."""
    logger, handler = logging.getLogger("nearnet"), _Notices()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: handler.say_once(
                "warning", str(message)
            )
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def show(*parts: Any) -> None:
    """Print text, exactly as it is, and Rich renderables."""
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    for part in parts:
        is_text = isinstance(part, str)
        console.print(
            visible(part) if is_text else part, soft_wrap=is_text and not console.is_terminal
        )


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, default=lambda array: array.tolist()))
