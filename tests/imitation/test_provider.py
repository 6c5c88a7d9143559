"""Stored features are those of the very input that their name stands for."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import write_scenes

import mi_dask
from mi_dask import InputError, Progress, source
from mi_dask.imitation import feature_cache
from mi_dask.imitation.provider import FeatureProvider
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import parse_features
from mi_dask.inputs.listing import list_images
from mi_dask.runtime.tasks import Tasks

ROWS = np.arange(3)


@pytest.fixture
def images(tmp_path):
    return Collection.of(list_images(str(write_scenes(tmp_path / "images", ROWS))))


@pytest.mark.parametrize("order", "CF")
def test_an_array_that_changes_after_it_was_hashed_is_not_stored(run, images, tmp_path, order):
    values = np.arange(6.0).reshape(3, 2).copy(order)
    np.save(path := tmp_path / "rows.npy", values)
    provider = FeatureProvider(run, images, features := parse_features([str(path)]), [])
    np.save(path, values + 1e-12)
    with pytest.raises(InputError, match="changed while it was being read"):
        provider.columns("rows", features, ROWS)
    np.save(path, values)
    np.testing.assert_array_equal(provider.columns("rows", features, ROWS).at(ROWS), [values])


def test_an_image_that_changes_after_it_was_keyed_is_not_cached(run, images, tmp_path):
    provider = FeatureProvider(run, images.subset([1]), features := parse_features(["colour"]), [])
    Image.new("L", (9, 9)).save(tmp_path / "images/1.png")
    with pytest.raises(InputError, match=r"1\.png changed during the run"):
        provider.prepare((features, ROWS[:1]))
    assert not list(run.folder.glob("stages/features/*/*/keys.json"))


@pytest.mark.parametrize(
    ("module", "again"),
    [
        ("features.colour", 3),
        ("inputs.images.readers", 3),
        ("features.gist", 0),
        ("retrieval.imitate", 0),
    ],
)
def test_features_are_extracted_again_just_when_their_code_changes(run, images, module, again):
    def extracted():
        here = replace(run, tasks=Tasks(None, Progress()))
        provider = FeatureProvider(here, images, features := parse_features(["colour"]), [])
        provider.prepare((features, ROWS))
        return provider.extracted

    def forget():
        source.source_digest.cache_clear()
        source.code_digest.cache_clear()

    (run.folder / "stages/features/colour-0123456789abcdef").mkdir(parents=True)  # a release's
    assert extracted() == 3
    with pytest.MonkeyPatch.context() as patch:
        name = f"mi_dask.{module}"
        patch.setitem(source._MODULES, name, source._MODULES[name] + b"\nCHANGED = 1")
        forget()
        found = extracted()
    forget()
    assert (found, len(list(run.folder.glob("stages/features/*")))) == (again, 1)


def test_a_worker_with_other_libraries_fills_no_cache(run, images, monkeypatch):
    here = replace(run, tasks=Tasks(None, Progress()))
    provider = FeatureProvider(here, images, features := parse_features(["colour"]), [])
    monkeypatch.setattr(feature_cache, "_recipes", {})
    monkeypatch.setattr(feature_cache, "code_digest", lambda *_, **__: "other")
    with pytest.raises(mi_dask.RunError, match="other weights or libraries"):
        provider.prepare((features, ROWS))


@pytest.mark.parametrize("command", ["imitate", "evaluate", "rank"])
def test_an_array_beside_numbered_images_needs_a_list(command, tmp_path):
    names = [f"{kind}/{number}.png" for kind in "ab" for number in range(8, 12)]
    for kind in "ab":
        write_scenes(tmp_path / "images" / kind, range(8, 12), (9, 9))
    (tmp_path / "images/list.txt").write_text("\n".join(names))
    (tmp_path / "pairs.csv").write_text("attribute,left,right,relation\nx,a/8.png,a/9.png,>")
    (tmp_path / "labels.csv").write_text("image,label\n" + "".join(f"{n},{n[0]}\n" for n in names))
    np.save(array := tmp_path / "rows.npy", np.eye(8))
    sides = {"target": array, "source": array}
    kind, options = {
        "imitate": (mi_dask.ImitateSettings, sides),
        "evaluate": (mi_dask.EvaluateSettings, sides | {"labels": "folders"}),
        "rank": (mi_dask.RankSettings, {"features": array, "train": tmp_path / "pairs.csv"}),
    }[command]

    def plan(images, **changes):
        settings = kind(images=tmp_path / images, **options | changes, out=tmp_path / "run")
        return getattr(mi_dask, command).plan(settings)

    for images in ("images", "images/*/*.png"):
        with pytest.raises(InputError, match=r"a/11\.png comes before a/8\.png.*\.txt list"):
            plan(images)
    plan("images/list.txt")
    if command == "evaluate":
        plan("images", labels=tmp_path / "labels.csv")
