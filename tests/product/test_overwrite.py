"""No command drops a model, a method, an attribute or indexed images unless it is asked to."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import computed, write_scenes, write_textures
from untidy import invoke

import mi_dask
from mi_dask import FeaturesSettings, ImitateSettings, InputError, RankSettings, SrSettings

FORMATS = Path(__file__).parents[1] / "formats"


def contents(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def assert_refused(command, settings, message):
    """In all three ways, and before anything in the run is touched."""
    before, away = contents(Path(settings.out)), settings.model_copy(update={"scheduler": "x"})
    for start in (command, command.plan, command.submit):
        with pytest.raises(InputError, match=f"(?s)would lose:.*{message}.*--overwrite"):
            start(away)
    assert contents(Path(settings.out)) == before


def as_released(run):
    """Release 0.1.0 recorded less."""
    manifest = json.loads((run / "model/model.json").read_bytes())
    kept = {key: manifest[key] for key in manifest.keys() - {"training", "learned", "rows"}}
    (run / "model/model.json").write_text(json.dumps(kept))
    for path in run.glob("stages/*images-*/stage.json"):
        record = json.loads(path.read_bytes())
        record["facts"] = {
            key: [page[:4] for page in pages] for key, pages in record["facts"].items()
        }
        path.write_text(json.dumps(record))
        path.parent.rename(path.parent.with_name(path.parent.name[:-4] + "0000"))


@pytest.fixture(params=["current", "released"])
def aged(request):
    return as_released if request.param == "released" else lambda _: None


@pytest.fixture
def enlarger(cascade, tmp_path):
    shutil.copytree(cascade.report.folder, tmp_path / "run")
    return lambda **changes: SrSettings(**cascade.options | changes, out=tmp_path / "run")


def test_an_enlarger_is_kept(enlarger, aged, scenes, tmp_path):
    aged(tmp_path / "run")
    for changes, message in [
        ({"train": ()}, "6 of 6 training images"),
        ({"train": scenes[0] / "[0-4].png"}, "1 of 6 training images"),
        ({"test": scenes[0] / "0.png"}, "1 of 6 training images"),
        ({"seed": 1, "method": "anchored"}, "cascade, ensemble"),
        ({"patches": 50_000, "method": "jor"}, "anchored, cascade, ensemble"),
        ({"patches": 100}, "40,000 patches"),
        ({"scale": 2}, "x3"),
        ({"jpeg": 50}, "without --jpeg"),
        ({"train_small": scenes[0], "test_small": scenes[1]}, "without --train-small"),
    ]:
        assert_refused(mi_dask.sr, enlarger(**changes), message)
    moved, more = shutil.copytree(scenes[0], tmp_path / "moved"), write_scenes(tmp_path / "m", [9])
    for changes in [
        {"train": [moved, more], "patches": 50_000, "seed": 1, "method": "cascade"},
        {"train": (), "method": "bicubic", "scale": 2},
        {"train": (), "overwrite": True},
    ]:
        mi_dask.sr.plan(enlarger(**changes))


def test_more_images_cannot_drop_a_method_of_an_enlarger(enlarger, aged, scenes, client, tmp_path):
    aged(tmp_path / "run")
    more = enlarger(train=[scenes[0], write_scenes(tmp_path / "more", [9])], method="anchored")
    with pytest.raises(InputError, match="cascade, ensemble"):
        mi_dask.sr(more, client)
    assert computed(mi_dask.sr(enlarger(), client)) in ([], ["images"])


def test_an_upgrade_is_no_loss(enlarger, aged, client, tmp_path, monkeypatch):
    aged(tmp_path / "run")
    monkeypatch.setattr("mi_dask.runtime.run.code_digest", lambda: "upgraded")
    assert "layer-1" in computed(mi_dask.sr(enlarger(method="anchored"), client))
    assert mi_dask.Upscaler(tmp_path / "run").method == "cascade"


def test_a_released_enlarger_without_its_stages_is_known_by_its_patches(client, tmp_path):
    shutil.unpack_archive(FORMATS / "layers-1.tar.xz", tmp_path, filter="data")
    (tmp_path / "sr/run.json").write_text('{"mi-dask": "sr"}')
    options = {"scale": 2, "patches": 100, "method": "anchored", "out": tmp_path / "sr"}
    with pytest.raises(InputError, match="does not record"):
        mi_dask.sr(SrSettings(train=write_scenes(tmp_path / "a", range(1, 5)), **options), client)
    mi_dask.sr(SrSettings(train=write_scenes(tmp_path / "b", range(4)), **options), client)
    assert mi_dask.Upscaler(tmp_path / "sr").method == "cascade"


def test_the_flag_works_on_the_command_line_and_in_a_config(cascade, tmp_path):
    words = "sr", "--dry-run", "--out", cascade.report.folder
    refused = invoke(*words)
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (2, True)
    (tmp_path / "job.toml").write_text("overwrite = true")
    assert invoke(*words, "--scale=2", "--overwrite").exit_code == 0
    assert invoke(*words, "--scale=2", "--config", tmp_path / "job.toml").exit_code == 0


def test_an_index_and_a_run_of_features_are_kept(toured, aged, tmp_path):
    images, cheap = toured.root / "images", {"target": "lbp,colour", "source": "gist"}
    namesakes = shutil.copytree(images, tmp_path / "namesakes")
    for job in ("imitate", "features"):
        aged(shutil.copytree(toured.root / job, tmp_path / job))
    for changes, message in [
        ({"images": images / "a"}, "16 of 24 images, such as b/"),
        ({"images": namesakes}, "24 of 24 images"),
        ({"target": "lbp"}, "--target lbp,colour"),
        ({"source": "phog"}, "--source gist"),
        ({"distance": "euclidean"}, "--distance unit"),
        ({"sample": 23}, "--sample"),
    ]:
        settings = ImitateSettings(
            **{"images": images, **cheap} | changes, out=tmp_path / "imitate"
        )
        assert_refused(mi_dask.imitate, settings, message)
    for changes, message in [({"images": images / "b"}, "8 of 24"), ({"features": "hog"}, "lbp")]:
        options = {"images": images, "features": "lbp", "out": tmp_path / "features"} | changes
        assert_refused(mi_dask.extract_features, FeaturesSettings(**options), message)
    mi_dask.imitate.plan(ImitateSettings(images=images, **cheap, seed=1, out=tmp_path / "imitate"))


def test_an_unplugged_folder_costs_neither_the_index_nor_its_features(client, tmp_path):
    images = write_textures(tmp_path / "images", range(6))
    drive = (images / "kind0").rename(tmp_path / "drive")
    (images / "kind0").symlink_to(drive)

    def extract(**changes):
        options = {"images": images, "features": "colour", "out": tmp_path / "run"} | changes
        return mi_dask.extract_features(FeaturesSettings(**options), client).details

    extract()
    drive.rename(tmp_path / "away")
    with pytest.raises(InputError, match="2 of 6 images"):
        extract()
    shutil.rmtree(tmp_path / "run/model")  # as if the first job had been interrupted
    assert extract()["images"] == 4
    (tmp_path / "away").rename(drive)
    assert extract() == {"images": 6, "extracted": 0}

    (images / "kind1/001.png").write_text("no image")
    with pytest.raises(InputError, match=r"1 of 6 images, such as kind1/001\.png"):
        extract()
    assert extract(overwrite=True)["images"] == 5
    assert len(list(tmp_path.glob("run/stages/features/*/*/keys.json"))) == 5


def test_a_ranker_is_kept(toured, aged, tmp_path):
    aged(shutil.copytree(toured.root / "rank", tmp_path / "run"))
    header, *lines = (toured.root / "pairs.csv").read_text().splitlines()
    other = "new;a/0.png;a/1.png;>"

    def settings(lines, **changes):
        (tmp_path / "pairs.csv").write_text("\n".join([header, *lines]))
        options = {"images": toured.root / "images", "train": tmp_path / "pairs.csv"}
        return RankSettings(**options, **changes, out=tmp_path / "run")

    for table, changes, message in [
        ([other], {}, "the attribute <img"),
        (lines[:40], {}, "pairs of the attribute"),
        (lines, {"method": "local"}, "local-itml"),
        (lines, {"features": "lbp"}, "--features hog"),
        (lines, {"source": "lbp"}, "without --source"),
    ]:
        assert_refused(mi_dask.rank, settings(table, **changes), message)
    corrected = [line[:-1] + "=" for line in lines[:9]]
    mi_dask.rank.plan(settings([other, *corrected, *lines[9:]], cost=1))


def test_an_index_of_arrays_is_kept_from_other_arrays(client, tmp_path):
    rows = np.random.default_rng(0).normal(size=(12, 3))
    for name in ("a", "b", "old/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, rows)

    def settings(name):
        return ImitateSettings(target=tmp_path / name, source=tmp_path / name, out=tmp_path / "run")

    mi_dask.imitate(settings("old/a.npy"), client)
    assert_refused(mi_dask.imitate, settings("a.npy"), "old/a.npy")
    shutil.rmtree(tmp_path / "old")
    assert_refused(mi_dask.imitate, settings("b.npy"), "old/a.npy")
    mi_dask.imitate.plan(settings("a.npy"))
    np.save(tmp_path / "a", rows[:9])
    assert_refused(mi_dask.imitate, settings("a.npy"), "3 of 12")
