"""Failures that are not bugs. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The settings or the inputs cannot work."""


class RunError(RuntimeError):
    """The cluster or the store failed a job that may well succeed next time."""


class DamagedError(RunError):
    """A stored array has lost or changed a chunk."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged. Run the command that made it again to rebuild it."


class UnreadableError(Exception):
    """A file is no usable image. The message is the reason alone."""


def missing_extra(needer: str, extra: str, instead: str = "") -> InputError:
    """Once mi-dask is installed, from wherever, that command adds just the extra."""
    command = f'pip install "mi-dask[{extra}]"'
    return InputError(f"{needer} needs the {extra} extra on every machine. {instead}Run: {command}")


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the `known` ones, with the likeliest of them."""
    known = list(known)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
    return InputError(f"unknown {kind} {name!r}. {hint}")
