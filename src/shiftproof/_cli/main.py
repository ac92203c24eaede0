"""The ``shiftproof`` command. Modules here import the library inside functions, to start fast."""

import importlib
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from .._spelling import with_flags
from .statuses import checked_output, clean_termination, exit_statuses
from .terminal import note

COMMANDS = ("demo", "fit", "replay", "predict", "export", "audit", "compare", "update")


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

    def main(self, *args: Any, **options: Any) -> Any:
        with checked_output(), exit_statuses():
            return super().main(*args, **options)

    # click itself would exit with 1 on a broken pipe or an interrupt in these two.
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with exit_statuses():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with exit_statuses(), _notes_on_stderr(), clean_termination():
            try:
                return with_flags(super().invoke, ctx)
            finally:
                sys.stdout.flush()


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="shiftproof", message="%(package)s %(version)s")
def main() -> None:
    """Train and audit models that hold up when the data shifts.

    Start with "shiftproof demo". Results go to standard output, notes to standard error.
    Exit status: 0 done, 1 a gate or the monitor fired, 2 bad input or surroundings, 3 a fault
    in shiftproof.
    """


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
    """Log a warning. Those that differ only in their figures, as the folds' do, count as one."""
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
