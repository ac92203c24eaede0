"""The library's exceptions and warnings."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause and the remedy."""


class UnexplainedShiftError(InputError):
    """No class mix can be estimated, because more than the mix changed or the model is too weak."""


class ShiftproofWarning(UserWarning):
    """Base class of the library's warnings."""


class CollapseWarning(ShiftproofWarning):
    """The shift is so large that the best model ignores the features."""


class ConcentrationWarning(ShiftproofWarning):
    """A few rows carry the worst case, so it mostly measures noise."""


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, which is not installed. "
            f'Run pip install ".[{extra}]" in a clone of shiftproof.'
        ) from error
