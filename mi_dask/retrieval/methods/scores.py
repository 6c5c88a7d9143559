"""The Metric Imitation paper's splits and scores."""

import numpy as np
from sklearn.metrics.cluster import contingency_matrix

from mi_dask.numeric import Array
from mi_dask.retrieval.methods.spectral import cluster_graph, neighbors_for

# The fraction of a query's relevant images over which precision is averaged.
RECALLS = {"halves": 0.1, "classes": 0.1, "instances": 1.0}


def split(labels: Array, protocol: str, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the indices of the training and the test rows, given their `labels` (n,).

    Each gets half of the images under the protocol "halves", and otherwise half of the labels.
    """
    units = np.arange(len(labels)) if protocol == "halves" else labels
    distinct = np.unique(units)
    learning = np.isin(units, rng.permutation(distinct)[: len(distinct) // 2])
    return np.flatnonzero(learning), np.flatnonzero(~learning)


def retrieval_scores(distances: Array, labels: Array, protocol: str, seed: int) -> dict[str, float]:
    """Return MAP and, for categories, purity, given `distances` (n, n) and `labels` (n,).

    Every image queries all others.
    """
    groups = len(np.unique(labels))
    neighbors = np.empty((len(labels), neighbors_for(len(labels), groups)), np.int32)
    # Images often come sorted by label, so their order must not settle ties.
    shuffle = np.random.default_rng(seed).permutation(len(labels))
    precisions = []
    for query, row in enumerate(distances):
        ranking = shuffle[np.argsort(row[shuffle])]
        ranking = ranking[ranking != query]
        neighbors[query] = ranking[: neighbors.shape[1]]
        if len(hits := np.flatnonzero(labels[ranking] == labels[query])):
            hits = hits[: max(1, round(RECALLS[protocol] * len(hits)))]
            precisions.append(np.mean(np.arange(1, len(hits) + 1) / (hits + 1)))
    scores = {"map": float(np.mean(precisions))}
    if protocol != "instances":
        scores["purity"] = purity(cluster_graph(neighbors, groups, seed), labels)
    return scores


def purity(groups: Array, labels: Array) -> float:
    """Return the fraction of images that carry their group's commonest label. Both are (n,)."""
    return float(contingency_matrix(labels, groups).max(axis=0).sum() / len(labels))
