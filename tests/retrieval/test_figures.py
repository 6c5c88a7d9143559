"""Retrieval on the public data, with a margin for two splits in place of five."""

import pytest

from mi_dask import EvaluateSettings, evaluate

pytestmark = pytest.mark.slow


def test_scene15_with_the_released_features(client, data, tmp_path):
    folder = data / "collections/scene15-features"
    settings = EvaluateSettings(
        labels=folder / "labels.csv",
        target=[str(folder / f"{name}.npy") for name in ("lbp", "gist", "phog")],
        source=str(folder / "resnet50.npz"),
        repeats=2,
        out=tmp_path,
    )
    report = evaluate(settings, client)
    assert report.value(folder.name, "source", "map") == pytest.approx(0.86, abs=0.015)
    assert report.value(folder.name, "mi", "map") > 0.69
    assert report.value(folder.name, "mi-kernel", "map") > 0.755
