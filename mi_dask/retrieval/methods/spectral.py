"""Spectral clustering (Ng, Jordan and Weiss 2001) on a sparse graph of nearest neighbours."""

import warnings
from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import ArpackError, eigsh
from sklearn.cluster import KMeans
from sklearn.manifold import spectral_embedding

from mi_dask.neighbors.exact import nearest
from mi_dask.numeric import Array, unit_rows
from mi_dask.retrieval.methods.ward import MOST_ROWS, clearest_groups

MOST_GROUPS = 1000

_NEIGHBORS = 20
_SAMPLE = 10_000
_VOTERS = 5
_FEW_DISTINCT = 10
_FACTORISED_UP_TO = 3000  # rows; beyond, the factors fill in


def neighbors_for(rows: int, groups: int) -> int:
    """Return the graph's number of neighbours.

    With more neighbours than a group has members, the graph would tie the groups together.
    """
    return min(_NEIGHBORS, max(rows // groups - 1, 1))


def cluster_graph(neighbors: Array, groups: int, seed: int) -> Array:
    """Return each row's group, as (n,), given the indices of its `neighbors` (n, k)."""
    count, k = neighbors.shape
    if groups >= count:
        return np.arange(count)
    starts = np.arange(0, count * k + 1, k, dtype=np.int32)
    links = sparse.csr_array(
        (np.ones(count * k), neighbors.ravel().astype(np.int32), starts), (count, count)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a graph in pieces is easy, not wrong
        links = (links + links.T) / 2
        if count <= _FACTORISED_UP_TO:
            embedded = _lowest_eigenvectors(laplacian(links, normed=True), groups, seed)
        else:
            options = {"eigen_solver": "lobpcg", "drop_first": False, "random_state": seed}
            embedded = spectral_embedding(links, n_components=groups, **options)
        return np.asarray(
            KMeans(groups, n_init=10, random_state=seed).fit_predict(unit_rows(embedded))
        )


def _lowest_eigenvectors(matrix: sparse.sparray, count: int, seed: int) -> Array:
    # Older scikit-learn shifts by 1, and then misses some of a graph's components.
    start = np.random.RandomState(seed).uniform(-1, 1, matrix.shape[0])
    try:
        return np.asarray(eigsh(matrix, count, sigma=-1e-5, v0=start)[1])
    except ArpackError:  # a graph of cliques has too few distinct eigenvalues for it
        return np.linalg.eigh(matrix.toarray())[1][:, :count]


def cluster_points(
    sample: Callable[[int], Array], blocks: Iterable[Array], groups: int | None, seed: int
) -> Array:
    """Cluster a sample, and give every other row the group of most of its nearest in the sample.

    `sample` returns up to so many rows, and `blocks` yields all of them, each as (rows, width). The
    result is (n,). Identical rows get the same group. Groups are numbered from 0, the largest
    first. Without a number of `groups`, Ward's method finds both it and the sample's groups.
    """
    sampled = sample(MOST_ROWS if groups is None else _SAMPLE)
    known = np.unique(sampled, axis=0)
    if groups is None:
        # Copies would be the clearest groups of all, so they count only if there is little else.
        known = known if len(known) > _FEW_DISTINCT else sampled
        known_groups = clearest_groups(known, MOST_GROUPS, seed)
    else:
        k = neighbors_for(len(known), groups)
        graph = nearest(known, known, k, own_indices=np.arange(len(known)))
        known_groups = cluster_graph(graph.indices, groups, seed)

    def extend(points: Array) -> Array:
        found = nearest(points, known, _VOTERS)
        votes = known_groups[found.indices]
        winners = (votes[:, :, None] == votes[:, None, :]).sum(axis=2).argmax(axis=1)
        return np.asarray(
            votes[np.arange(len(votes)), np.where(found.squared[:, 0] > 0, winners, 0)]
        )

    labels = np.concatenate([extend(points) for points in blocks])
    return np.asarray(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])
