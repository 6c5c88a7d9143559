import numpy as np
import pytest
import zarr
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


@pytest.mark.parametrize(("enough", "kernel"), [(0.98, "cells"), (1.01, "exact")])
def test_low_recall_makes_it_search_harder(search, monkeypatch, enough, kernel):
    monkeypatch.setattr("mi_dask.stages.graph.ENOUGH_RECALL", enough)
    rows = np.random.default_rng(0).normal(size=(6000, 10))
    report, indices, distances = search(rows, graph="cells", part_rows=3000, neighbors=10)
    facts = report.details["graph"]
    assert (facts["kernel"], facts["effort"] != 0) == (kernel, kernel == "cells")
    assert checked_recall(rows, indices, distances) >= min(enough - 0.01, 1)


def test_a_near_miss_is_mended_by_a_light_search(search, monkeypatch):
    rows, options = manifold(6000, 24), {"graph": "cells", "part_rows": 3000, "neighbors": 10}
    first = search(rows, **options)[0].details["graph"]
    monkeypatch.setattr("mi_dask.stages.graph.ENOUGH_RECALL", first["recall"] + 1e-4)
    report, indices, distances = search(2 * rows, **options, out="again")
    assert (first["effort"], report.details["graph"]["effort"]) == (0, -1)
    assert checked_recall(2 * rows, indices, distances, 6000) > first["recall"]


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
