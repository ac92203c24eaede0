"""How the command ends. Status 1 is kept for a gate that fired, so no failure may give it."""

import io
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import NoReturn

import click

from .terminal import note

_ENDING_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGBREAK")


@contextmanager
def exit_statuses() -> Iterator[None]:
    """Turn each failure into a message and its status."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, SystemExit):
        raise
    except BrokenPipeError:
        sys.exit(141)
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else error
        _fail(f"Error: {cause}", 2)
    except MemoryError:
        _fail("Error: Out of memory. Use fewer rows or columns, or a larger machine.", 2)
    except (ValueError, ImportError) as error:  # scikit-learn refuses input with plain ValueErrors
        _fail(f"Error: {error}", 2)
    except BaseException as error:  # a panic in a Rust library is no Exception
        if re.search(r"\(os error \d+\)", str(error)):  # as polars reports a full disk
            _fail(f"Error: {error}", 2)
        _fail(
            f"Error: {type(error).__name__}: {error}\nThis is a fault in shiftproof. "
            "Set SHIFTPROOF_DEBUG=1 to see where it arose.",
            3,
        )


@contextmanager
def checked_output() -> Iterator[None]:
    """Make an incomplete write to standard output an error, and report it only once."""
    with ExitStack() as stack:
        if sys.stdout is None:
            _fail("Error: Standard output is closed.", 2)
        # Under PYTHONUNBUFFERED, Python ignores that a full disk took only part of a write.
        if isinstance(getattr(sys.stdout, "buffer", None), io.RawIOBase):
            buffered = open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)  # noqa: SIM115
            stack.enter_context(redirect_stdout(buffered))
        stack.callback(_discard_unwritten)
        yield


@contextmanager
def clean_termination() -> Iterator[None]:
    """Unwind on a signal that ends the process, so that partial files are removed."""
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in signal.Signals if is_main else ():
            # A signal that is ignored, as under nohup, stays so.
            if number.name in _ENDING_SIGNALS and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _fail(message: str, status: int) -> NoReturn:
    with suppress(OSError):  # standard error may be on the full disk too
        if os.environ.get("SHIFTPROOF_DEBUG"):
            traceback.print_exc()
        note(message)
    sys.exit(status)


def _discard_unwritten() -> None:
    """Discard output that cannot be flushed, or Python would fail again on exit with status 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
