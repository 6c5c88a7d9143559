"""The vector operations refuse arrays that they would misread, and can check their bounds."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from mi_dask import simd
from mi_dask.simd import LANES

ROOT = Path(__file__).parents[1]
# The tests of every module that uses simd, and of the other compiled loops.
LOOP_TESTS = [
    "tests/neighbors",
    "tests/superres/methods",
    "tests/ranking/methods",
    "tests/retrieval/methods/test_scores.py",
    "tests/features/test_catalogue.py",
]
# Each operation, with the element type that it takes and the number of elements that it accesses.
ACCESSES = {
    "load": (lambda array, at: simd.total(simd.load(array, at)), "float32", LANES),
    "store": (lambda array, at: simd.store(array, at, simd.splat(1)), "float32", LANES),
    "store_shorts": (lambda array, at: simd.store_shorts(array, at, simd.splat(1)), "int16", LANES),
    "element": (lambda array, at: simd.element(array, at), "float32", 1),
    "prefetch": (lambda array, at: simd.prefetch(array, at), "float32", 0),
}
# It reads one element beyond a view, which is still inside the array behind that.
OVERRUN = """
import numpy as np
from mi_dask.superres.methods.cascade.loops import unfold

try:
    unfold(np.zeros((2, 1, 1), np.float32)[:1], 1, 0, np.zeros((1, 1), np.float32), 1)
    print("unchecked", len(unfold.stats.cache_hits))
except IndexError:
    print("checked", len(unfold.stats.cache_hits))
"""


def environment(cache, boundscheck):
    return os.environ | {"NUMBA_CACHE_DIR": str(cache), "NUMBA_BOUNDSCHECK": str(boundscheck)}


def test_a_contiguous_array_is_read_as_if_flat_even_if_read_only():
    values = np.arange(4 * LANES, dtype=np.float32).reshape(-1, 4)
    values.flags.writeable = False
    assert numba.njit(ACCESSES["load"][0])(values, 3) == sum(range(3, 3 + LANES))


@pytest.mark.parametrize("name", ACCESSES)
@pytest.mark.parametrize(
    "make",
    [
        lambda dtype: np.ones(64, np.float64),
        lambda dtype: np.ones(64, np.int32),
        lambda dtype: np.ones(128, dtype)[::2],
        lambda dtype: np.ones((8, 8), dtype).T,
        lambda dtype: 1.0,
    ],
    ids=["float64", "int32", "strided", "transposed", "scalar"],
)
def test_an_array_of_another_type_or_layout_does_not_compile(name, make):
    access, dtype, _ = ACCESSES[name]
    with pytest.raises(numba.TypingError, match=f"{name} needs C-contiguous {dtype}, not "):
        numba.njit(access)(make(dtype), 0)


@pytest.mark.parametrize("name", ["load", "store", "store_shorts", "element"])
def test_the_bounds_check_covers_the_first_and_the_last_lane(name):
    access, dtype, count = ACCESSES[name]
    checked, array = numba.njit(access, boundscheck=True), np.zeros(300, dtype)[100:200]
    checked(array, 0)
    checked(array, len(array) - count)
    for outside in (-1, len(array) - count + 1):
        with pytest.raises(IndexError):
            checked(array, outside)


def test_a_prefetch_may_point_outside_its_array():
    numba.njit(ACCESSES["prefetch"][0], boundscheck=True)(np.zeros(4, np.float32), 100)


def test_checked_and_unchecked_machine_code_never_replace_each_other(tmp_path):
    def run(boundscheck):
        words, env = [sys.executable, "-c", OVERRUN], environment(tmp_path, boundscheck)
        return subprocess.check_output(words, cwd=ROOT, env=env, text=True).strip()

    modes_and_cache_hits = [run(boundscheck) for boundscheck in (0, 1, 0)]
    assert modes_and_cache_hits == ["unchecked 0", "checked 0", "unchecked 1"]


@pytest.mark.slow
def test_the_compiled_loops_stay_inside_their_arrays(tmp_path):
    """A cache of its own keeps pynndescent's checked code away from other runs."""
    words = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *LOOP_TESTS]
    env = environment(tmp_path, boundscheck=1)
    result = subprocess.run(words, cwd=ROOT, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
