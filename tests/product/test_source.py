"""Changed code never reuses an old result, and unchanged code is not made to redo one."""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import mi_dask
from mi_dask import caches, source

PACKAGE = Path(mi_dask.__file__).parent
LOOP = """
from mi_dask.numeric import compiled
from mi_dask.step import STEP

@compiled
def after(number):
    return number + STEP
"""


def test_the_scan_finds_every_import_that_the_parser_does():
    for path in PACKAGE.rglob("*.py"):
        parsed = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                parsed |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, path
                parsed |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        assert parsed <= source.imports_of(name), path


def test_libraries_are_known_by_names_that_have_versions():
    extras = {"dlib", "imagecodecs", "pyvips-binary", "torch", "transformers"}
    assert {"numpy", "pillow", "pynndescent"} <= set(source.libraries())
    assert {name for name in source.libraries() if not source._version(name)} <= extras


def test_machine_code_follows_the_modules_that_it_imports_and_no_others(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "mi_dask", ignore=lambda *_: ["__pycache__"])
    (package / "loop.py").write_text(LOOP)

    def answer_and_hits(**modules):
        for name, text in modules.items():
            (package / f"{name}.py").write_text(text)
        code = "from mi_dask.loop import after as f; print(f(0), len(f.stats.cache_hits))"
        here = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        words = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(words, cwd=tmp_path, env=here).split()

    assert answer_and_hits(step="STEP = 1") == [b"1", b"0"]
    assert answer_and_hits(step="STEP = 2") == [b"2", b"0"]
    assert answer_and_hits(registry="") == [b"2", b"1"]
    assert len(list(tmp_path.glob("cache/*/loop.*"))) == 2  # an index, and the code


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """Returns the spare folder that is tried first."""
    (tmp_path / "file").touch()  # not even root can write below it
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "file")})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    caches.fallback_cache.cache_clear()
    yield tmp_path / f"mi-dask-{os.geteuid()}"
    caches.fallback_cache.cache_clear()


def test_without_a_home_the_libraries_get_a_private_folder(homeless):
    caches.redirect_library_caches()
    names = "NUMBA_CACHE_DIR", "MPLCONFIGDIR", "HF_HOME"
    assert {Path(os.environ[name]).parent for name in names} == {homeless}
    assert homeless.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("trap", ["open", "link"])
def test_a_folder_that_a_stranger_could_fill_is_never_used(homeless, tmp_path, trap):
    (tmp_path / "other").mkdir(0o700)
    if trap == "link":
        homeless.symlink_to(tmp_path / "other")
    else:
        (tmp_path / "other").rename(homeless).chmod(0o777)
        os.environ["HOME"] = str(homeless)
        assert caches.home_cache() is None
    assert caches.fallback_cache().resolve() != homeless.resolve()
    assert caches.fallback_cache().stat().st_mode & 0o777 == 0o700
