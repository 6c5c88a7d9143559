"""Failures that are not bugs. Each message names the cause and the remedy."""

import difflib
import json
from collections.abc import Iterable


class InputError(ValueError):
    """This error is raised for settings or inputs that cannot work.

    It is a `ValueError`. Its message names the cause and the remedy.
    """


class RunError(RuntimeError):
    """This error is raised for a failure of the cluster or the store, or for a damaged model.

    It is a `RuntimeError`. The job may well succeed next time, and keeps its finished work.
    """


class DamagedError(RunError):
    """This error is raised for a stored array or model that has lost or changed a part."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged. Run the command that made it again to rebuild it."


class UnreadableError(Exception):
    """This error means that a file is not a usable image. The message is the reason alone."""


def missing_extra(needer: str, extra: str, instead: str = "") -> InputError:
    """Return the error for a missing extra, with a command that names mi-dask's own source."""
    from importlib.metadata import distribution  # slow to import

    origin = json.loads(distribution("mi-dask").read_text("direct_url.json") or "{}")
    url = origin.get("url", "file:///PATH/TO/mi-dask")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    command = f'pip install "mi-dask[{extra}] @ {url}"'
    if origin.get("dir_info", {}).get("editable"):
        command = f'pip install -e "{url}[{extra}]"'
    return InputError(f"{needer} needs the {extra} extra on every machine. {instead}Run: {command}")


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not `known`, suggesting the closest one."""
    known = list(known)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
    return InputError(f"unknown {kind} {name!r}. {hint}")
