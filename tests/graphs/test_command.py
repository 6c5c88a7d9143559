import re

import numpy as np
import pytest
import zarr
from scipy.spatial.distance import cdist
from support import checked_recall, computed, manifold

from mi_dask import GraphSettings, InputError, graph


@pytest.fixture
def search(client, tmp_path):
    def search(rows, out="run", **options):
        np.save(tmp_path / "rows.npy", rows)
        settings = GraphSettings(array=tmp_path / "rows.npy", out=tmp_path / out, **options)
        report = graph(settings, client)
        stored = zarr.open_group(tmp_path / out / "graph.zarr", mode="r")
        return report, stored["indices"][:], stored["distances"][:]

    return search


@pytest.mark.parametrize("kernel", ["cells", pytest.param("nndescent", marks=pytest.mark.slow)])
def test_parts_merge_into_a_sound_graph_despite_duplicates_and_outliers(search, kernel):
    rows = np.vstack([manifold(9000), np.zeros((3000, 16)), 1000 + manifold(3)])
    rows = np.random.default_rng(0).permutation(rows)
    report, indices, distances = search(rows, graph=kernel, part_rows=4000, neighbors=15)
    measured = checked_recall(rows, indices, distances)
    assert report.details["graph"]["parts"] > 4
    assert measured >= 0.9
    assert report.value("rows", kernel, "recall") == pytest.approx(measured, abs=0.03)


NOISE = np.random.default_rng(0).normal(size=(6000, 10)).astype(np.float32)
IN_PARTS = {"graph": "cells", "part_rows": 3000, "neighbors": 10}


@pytest.fixture
def too_large(monkeypatch):
    """Makes a few thousand rows too many for an exact search, and leaves one other attempt."""
    monkeypatch.setattr("mi_dask.neighbors.ladder._EFFORTS", (0,))
    monkeypatch.setattr("mi_dask.neighbors.ladder._EXACT_UP_TO", 0)
    monkeypatch.setattr("mi_dask.neighbors.ladder._PRODUCTS_IN_A_CORE_HOUR", 1e7)


def test_low_recall_makes_it_search_harder(search):
    for aim, kernel in [(0.975, "cells"), (1, "exact")]:
        report, indices, distances = search(NOISE, **IN_PARTS, recall=aim)
        facts = report.details["graph"]
        assert (facts["kernel"], facts["effort"] != 0) == (kernel, kernel == "cells")
        assert checked_recall(NOISE, indices, distances) >= aim


def test_a_near_miss_is_mended_by_a_light_search(search):
    rows = manifold(6000, 24)
    first = search(rows, **IN_PARTS)[0].details["graph"]
    report, indices, distances = search(rows, **IN_PARTS, recall=first["recall"])
    assert (first["effort"], report.details["graph"]["effort"]) == (0, -1)
    assert computed(report) == ["graph"]
    assert checked_recall(rows, indices, distances, 6000) > first["recall"]


@pytest.mark.usefixtures("too_large")
def test_a_long_exact_search_is_not_started_unasked(search):
    with pytest.raises(
        InputError, match=r"recall is 0\.9\d+, short of 1, .* 94 core-hours"
    ) as stop:
        search(NOISE, **IN_PARTS, recall=1)
    reached = float(re.search(r"--recall ([\d.]+) --out \S+/run, or ask", str(stop.value))[1])
    report, indices, distances = search(NOISE, **IN_PARTS, recall=reached)
    assert computed(report) == []
    assert checked_recall(NOISE, indices, distances) == pytest.approx(reached, abs=0.01)
    assert search(NOISE, graph="exact")[0].value("rows", "exact", "recall") == 1


def clusters(count, width, spread):
    rng = np.random.default_rng(0)
    centres = np.vstack([np.zeros(width), rng.uniform(-90, 90, (4, width))])
    return centres[rng.integers(5, size=count)] + spread * rng.normal(size=(count, width))


@pytest.mark.parametrize("kernel", ["cells", pytest.param("nndescent", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("width", "spread"), [(2, 1e-4), (6, 1e-9)])
def test_the_stated_recall_is_that_on_the_users_float64(search, kernel, width, spread):
    rows = clusters(6000, width, spread)
    report, indices, distances = search(rows, **IN_PARTS | {"graph": kernel})
    measured = checked_recall(rows, indices, distances)
    assert measured >= 0.9
    assert report.value("rows", kernel, "recall") == pytest.approx(measured, abs=0.02)


@pytest.mark.parametrize(
    ("rows", "distance"),
    [
        (clusters(600, 3, 1e-9), "euclidean"),
        (clusters(100, 3, 1e-7), "euclidean"),  # most neighbours lie in another cluster
        (clusters(600, 3, 1e-5).astype("f4"), "euclidean"),
        (
            (abs(manifold(600)) * np.where(np.arange(600) % 4, 1, 1e-25)[:, None]).astype("f4"),
            "euclidean",
        ),
        (clusters(600, 3, 1e-6), "unit"),
        (clusters(600, 3, 1e-4).astype("f4"), "unit"),
    ],
)
def test_an_exact_graph_is_exact_in_the_users_precision(search, rows, distance):
    _, indices, distances = search(rows, distance=distance)
    points = rows.astype(float)
    points /= np.linalg.norm(points, axis=1)[:, None] if distance == "unit" else 1
    true = cdist(points, points)
    nearest = np.sort(true)[:, 1:41]
    rtol = 1e-6 if distances.dtype == np.float32 or distance == "unit" else 1e-14
    np.testing.assert_allclose(np.take_along_axis(true, indices, axis=1), nearest, rtol=rtol)
    np.testing.assert_allclose(distances, nearest, rtol=rtol)


@pytest.mark.parametrize("distance", ["euclidean", "unit"])
def test_ordinary_float32_stays_float32(search, distance):
    rows = manifold(200).repeat(2, axis=0)
    assert search(rows, distance=distance)[2].dtype == np.float32


@pytest.mark.parametrize("start", [np.int64(17 * 10**17), np.uint64(18 * 10**18), np.int32(10**9)])
def test_timestamps_keep_every_digit(search, start):
    rng = np.random.default_rng(0)
    gaps = rng.integers(0, 1000, 300) + rng.integers(0, 2, 300) * 10**9
    _, _, distances = search(start + gaps.astype(start.dtype), neighbors=5)
    np.testing.assert_array_equal(distances, np.sort(abs(gaps - gaps[:, None]))[:, 1:6])


def test_bursts_in_their_order_are_not_taken_for_markers(search):
    times = np.arange(2100) * 3 + (np.arange(2100) >= 2048) * 8 * 10**15
    assert search(times, neighbors=2)[2][[7, 2070]].tolist() == [[3, 3], [3, 3]]


def test_integers_beyond_float64_are_refused_only_if_that_blurs_neighbours(search):
    spread = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 300)
    assert search(spread, neighbors=5)[0].value("rows", "exact", "recall") == 1
    with pytest.raises(InputError, match="blurs the neighbours of 300 rows"):
        search(spread[:10].repeat(30) + np.arange(300), neighbors=5)


def test_an_array_that_changes_after_its_check_leaves_nothing_wrong(search, tmp_path, monkeypatch):
    rows = manifold(50)
    with monkeypatch.context() as patch:
        path = tmp_path / "rows.npy"
        patch.setattr("mi_dask.graphs.importing.check_range", lambda *_: np.save(path, rows[::-1]))
        with pytest.raises(InputError, match="changed while it was being read"):
            search(rows)
    assert checked_recall(rows, *search(rows)[1:]) == 1


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e-40, 0), (1e60, 0), (1, 1e9)])
def test_small_inputs_are_exact_at_any_magnitude(search, factor, offset):
    rows = manifold(300).astype(float) * factor + offset
    report, indices, distances = search(rows)
    assert checked_recall(rows, indices, distances) == report.value("rows", "exact", "recall") == 1


def test_unit_distance_ignores_lengths(search):
    rows = manifold(100)
    _, indices, distances = search(rows * np.arange(1, 101)[:, None], distance="unit")
    assert checked_recall(rows / np.linalg.norm(rows, axis=1)[:, None], indices, distances) == 1


def test_a_graph_is_reused_until_the_values_change(search):
    rows = manifold(10)
    report, indices, _ = search(rows)
    assert indices.shape == (10, 9)
    assert "each has 9 neighbours" in report.notes[0]
    assert computed(search(rows)[0]) == []
    assert computed(search(rows[::-1])[0]) == ["rows", "graph"]


def test_a_run_never_replaces_its_input(search, client, tmp_path):
    search(manifold(10))
    settings = GraphSettings(array=tmp_path / "run/graph.zarr/distances", out=tmp_path / "run")
    with pytest.raises(InputError, match="would replace its input"):
        graph(settings, client)


def test_a_marker_for_missing_data_is_refused_rather_than_drowning_all_distances(search):
    rows = manifold(100)
    rows[7, 3] = 9.97e36
    with pytest.raises(InputError, match="column 3 of"):
        search(rows)


def test_unwritten_chunks_get_a_notice(client, tmp_path):
    stored = zarr.create_array(tmp_path / "half.zarr", shape=(60, 16), chunks=(10, 16), dtype="f4")
    stored[:40] = manifold(40)
    report = graph(GraphSettings(array=tmp_path / "half.zarr", out=tmp_path / "run"), client)
    assert "half.zarr lacks 2 of its 6 chunks" in report.notes[0]
