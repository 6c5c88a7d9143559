import numpy as np
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

from mi_dask.neighbors.kmeans import group
from mi_dask.neighbors.shortlists import Cells


@given(st.integers(1, 1500), st.integers(1, 70), st.integers(1, 90), st.sampled_from([2, 5, 10**6]))
def test_a_shortlist_holds_the_nearest_rows_of_its_cells(count, width, length, levels):
    """Few levels make masses of ties."""
    rng = np.random.default_rng(count)
    rows, queries = (
        rng.integers(levels, size=(n, width)).astype("f4") / levels for n in (count, 13)
    )
    extras, assignments = (
        rng.integers(2, size=count).astype("f4"),
        rng.integers(4, size=count) ** 2 % 5,
    )
    cells = Cells.of(
        rows, extras, *group(assignments, 5), rng.integers(2, size=(5, width)).astype("f4")
    )
    probes = np.argsort(rng.random((13, 5)))[:, :3].astype(np.int32)

    shortlists = cells.shortlists(queries, probes, length)

    distances = cdist(queries, rows, "sqeuclidean") + extras
    for own, probed, listed in zip(distances, probes, shortlists, strict=True):
        listed, reached = listed[listed >= 0], np.isin(assignments, probed)
        assert len(set(listed)) == len(listed)
        assert reached[listed].all()
        np.testing.assert_allclose(np.sort(own[listed]), np.sort(own[reached])[:length], atol=3e-3)
