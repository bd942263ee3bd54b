"""How an option is declared and checked, and those that every model has."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from getm_scale.errors import InputError


def option(
    default: Any,
    help: str,
    *,
    parse: Callable[[str], Any] = int,
    flag: str | None = None,
    minimum: float | None = None,
    maximum: float = math.inf,
    choices: Sequence[str] | None = None,
) -> Any:
    """A dataclass field that is also a command-line flag. ``flag`` is its name, where that is not the field's."""
    limits = {"minimum": minimum, "maximum": maximum, "choices": choices}
    return field(default=default, metadata={"help": help, "parse": str if choices else parse, "flag": flag, **limits})


@dataclass(repr=False, eq=False, kw_only=True)
class Options:
    """What every model is told."""

    seed: int = option(0, "seed of all random draws", minimum=0)
    device: str | None = option(None, "torch device, such as cpu or cuda:0 (default: cuda if there is one)", parse=str)
    backend: str | None = option(None, "kernels to use (default: by device)", choices=("numba", "triton", "torch"))
    verbose: bool = False  # show progress bars

    def check_options(self) -> None:
        for declared in fields(self):
            value, rule = getattr(self, declared.name), declared.metadata
            if not rule or (value is None and declared.default is None):
                continue
            if rule["choices"] and value not in rule["choices"]:
                raise InputError(f"{declared.name} must be one of {', '.join(rule['choices'])}, not {value!r}")
            kind, noun = (Integral, "whole number") if rule["parse"] is int else (Real, "number")
            if rule["minimum"] is not None and not (isinstance(value, kind) and value >= rule["minimum"]):
                raise InputError(f"{declared.name} must be a {noun} of at least {rule['minimum']}, not {value!r}")
            if isinstance(value, Real) and value > rule["maximum"]:
                raise InputError(f"{declared.name} must be at most {rule['maximum']:,}, not {value!r}")
