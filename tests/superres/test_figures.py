"""The published figures, on the public data."""

import pytest

from mi_dask import SrSettings, sr


@pytest.mark.parametrize(
    ("scale", "set5", "set14"), [(2, 33.66, 30.23), (3, 30.39, 27.54), (4, 28.42, 26.00)]
)
def test_bicubic_scores_as_published(client, data, tmp_path, scale, set5, set14):
    tests = [data / "sr/Set5", data / "sr/Set14"]
    report = sr(SrSettings(test=tests, scale=scale, method="bicubic", out=tmp_path), client)
    assert report.value("Set5", "bicubic", "psnr") == pytest.approx(set5, abs=0.02)
    assert report.value("Set14", "bicubic", "psnr") == pytest.approx(set14, abs=0.02)


@pytest.mark.slow
def test_the_metric_improves_the_plain_search(client, data, tmp_path):
    shared = {"train": data / "sr/T91", "test": data / "sr/Set5", "patches": "5e4", "out": tmp_path}
    for variant in [{"manifold": "lap"}, {"manifold": "lle"}, {"solver": "eigenfunction"}]:
        report = sr(SrSettings(**shared, **variant, method="neighbors,neighbors-mi"), client)
        plain = report.value("Set5", "neighbors", "psnr")
        assert report.value("Set5", "neighbors-mi", "psnr") >= plain + 0.15, variant
