"""Digests of this package's code, so that changed code never reuses an earlier result."""

import hashlib
import re
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

_ROOT = Path(__file__).parent

# Read now, because an upgrade changes the files and not the code that this process has loaded.
_MODULES = {
    ".".join(path.relative_to(_ROOT.parent).with_suffix("").parts): path.read_bytes()
    for path in _ROOT.rglob("[!.]*.py")
}

# Parsing the modules would slow every command's start. A test holds this to Python's own parser.
_IMPORT = re.compile(r"^ *(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*\)|.*))", re.MULTILINE)

# These only move or show data. All else counts, so that nothing new can be forgotten.
_PLUMBING = {"click", "cloudpickle", "dask", "distributed", "filelock", "fsspec", "google_crc32c"}
_PLUMBING |= {"jinja2", "lazy_loader", "markupsafe", "matplotlib", "platformdirs", "psutil"}
_PLUMBING |= {"pydantic", "rich", "upath", "zarr"}
_PLUMBING |= {f"mi_dask.{name}" for name in ("errors", "store.storage", "machine_code", "source")}

_DISTRIBUTIONS = {
    "PIL": ["pillow"],
    "huggingface_hub": ["huggingface-hub"],
    "pi_heif": ["pi-heif"],
    "pyvips": ["pyvips", "pyvips-binary"],
    "skimage": ["scikit-image"],
    "sklearn": ["scikit-learn"],
}


@cache
def source_digest(*modules: str, apart_from: tuple[str, ...] = ()) -> str:
    """Return a digest of the `modules` and of all that they import from the package.

    Without any, it is a digest of the whole package.
    """
    digest = hashlib.sha256()
    for name in sorted(_reached(modules, apart_from) & _MODULES.keys() if modules else _MODULES):
        digest.update(name.encode() + b"\0" + _MODULES[name] + b"\0")
    return digest.hexdigest()[:16]


@cache
def code_digest(*modules: str, apart_from: tuple[str, ...] = ()) -> str:
    """Return a digest of that source and of the versions of the libraries that it computes with."""
    versions = {name: _version(name) for name in libraries(*modules, apart_from=apart_from)}
    code = source_digest(*modules, apart_from=apart_from), versions
    return hashlib.sha256(repr(code).encode()).hexdigest()[:16]


def libraries(*modules: str, apart_from: tuple[str, ...] = ()) -> list[str]:
    """Return the distributions that the `modules` compute with."""
    imported = {name.partition(".")[0] for name in _reached(modules, apart_from)}
    foreign = imported - {_ROOT.name} - sys.stdlib_module_names - _PLUMBING
    return sorted(one for name in foreign for one in _DISTRIBUTIONS.get(name, [name]))


@cache
def imports_of(module: str) -> set[str]:
    """Return every name that may be a module which this one imports, even inside a function."""
    found = set()
    for plain, package, names in _IMPORT.findall(_MODULES.get(module, b"").decode()):
        inside = ["__init__", *re.findall(r"\w+", names)]
        found |= {plain or package, *(f"{plain or package}.{name}" for name in inside)}
    return found


def _reached(modules: tuple[str, ...], apart_from: tuple[str, ...]) -> set[str]:
    reached, waiting, left_out = set(), list(modules or _MODULES), _PLUMBING.union(apart_from)
    while waiting:
        if (name := waiting.pop()) not in reached and name not in left_out:
            reached.add(name)
            waiting += imports_of(name) if name in _MODULES else ()
    return reached


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
