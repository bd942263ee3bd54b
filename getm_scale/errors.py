"""The errors that a user can mend, which the command line prints as one line."""

import importlib
from types import ModuleType


class GetmError(Exception):
    """A job that cannot go on. The message is one line: the cause, and what to change."""


class InputError(GetmError, ValueError):
    """A file, table or option that cannot be used."""


class MissingExtraError(GetmError, ImportError):
    """A feature whose optional package is not installed."""


class DivergedError(GetmError, ArithmeticError):
    """A loss that is no longer a finite number."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed: install getm-scale with its [{extra}] extra"
        ) from error
