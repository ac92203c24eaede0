"""The ``shiftproof`` command. Modules here import the library inside functions, to start fast."""

import importlib
import logging
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from .._spelling import with_flags
from .terminal import note

COMMANDS = ("demo", "fit", "predict", "audit", "compare")


class Commands(click.Group):
    """Finds each command in the module of its name, and turns failures into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f".{cmd_name}", __package__)
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_statuses(), _notes_on_stderr(), _clean_termination():
            try:
                return with_flags(super().invoke, ctx)
            finally:
                sys.stdout.flush()


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="shiftproof", message="%(package)s %(version)s")
def main() -> None:
    """Train and audit models that hold up when the data shifts.

    Start with "shiftproof demo". Results go to standard output, notes to standard error.
    Exit status: 0 done, 1 a gate or the monitor fired, 2 bad input.
    """


@contextmanager
def _exit_statuses() -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except BrokenPipeError:
        # Python flushes again on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        note("Interrupted.")
        sys.exit(130)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 2)
    except MemoryError:
        _fail("Out of memory. Use fewer rows or columns, or a larger machine.", 2)
    except (ValueError, ImportError) as error:  # scikit-learn refuses input with plain ValueErrors
        _fail(str(error), 2)
    except Exception as error:
        # Python's own status, 1, would read as a gate that fired.
        _fail(
            f"{type(error).__name__}: {error}\nThis is a fault in shiftproof. "
            "Set SHIFTPROOF_DEBUG=1 to see where it arose.",
            3,
        )


def _fail(message: str, status: int) -> NoReturn:
    if os.environ.get("SHIFTPROOF_DEBUG"):
        raise
    note(f"Error: {message}")
    sys.exit(status)


class _Notes(logging.Handler):
    """Prints each message once, however many folds or batches repeat it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[object] = set()

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        message = prefix + record.getMessage()
        if (topic := getattr(record, "topic", message)) not in self.seen:
            self.seen.add(topic)
            note(message)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Warnings that differ only in their figures come from the folds, and count as one."""
    topic = re.sub(r"(?<![\w'])\d[\d,.]*", "", str(message))
    logging.getLogger("shiftproof").warning("%s", message, extra={"topic": topic})


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    logger = logging.getLogger("shiftproof")
    handler = _Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = _show_warning
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def _clean_termination() -> Iterator[None]:
    """Unwind on SIGTERM, so that partial files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
