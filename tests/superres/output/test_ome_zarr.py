"""OME-Zarr as an input and as an output of `upscale`."""

import json

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from support import scene, write_scenes
from upath import UPath

from mi_dask import InputError, Upscaler
from mi_dask.store import storage
from mi_dask.superres.output.ome_zarr import enlarging, pyramid

PLANES = np.uint16([scene(n, (45, 31)) * (1.0 + 5 * n) for n in range(4)]).reshape(2, 2, 31, 45)
LABELS = np.int32(scene(0, (45, 31))) // 50 * 1000
AXES = {"c": {"type": "channel"}} | {
    name: {"type": "space", "unit": "micrometer"} for name in "zyx"
}
STEPS, ORIGIN = {"c": 1, "z": 2, "y": 0.5, "x": 0.25}, {"c": 0, "z": 7, "y": 100, "x": -3}
OMERO = {
    "channels": [{"color": "FF0000", "window": {"min": 0, "max": 9, "start": 0, "end": 9}}] * 2
}


def write_group(path, version, **ome):
    attributes = {"ome": {"version": "0.5", **ome}} if version == 3 else ome
    return zarr.create_group(str(path), zarr_format=version, attributes=attributes)


def write_image(path, values=PLANES, names="czyx", version=3, levels=2, options=None, **ome):
    transforms = [
        {"type": "scale", "scale": [STEPS[name] for name in names]},
        {"type": "translation", "translation": [ORIGIN[name] for name in names]},
    ]
    datasets = [{"path": f"s{n}", "coordinateTransformations": transforms} for n in range(levels)]
    multiscale = {"axes": [{"name": name, **AXES[name]} for name in names], "datasets": datasets}
    group = write_group(path, version, multiscales=[multiscale], **ome)
    chunks = tuple(16 if name in "yx" else 1 + (name == "z") for name in names)
    group.create_array("s0", data=values, chunks=chunks, **options or {})
    return path


def ome_of(path):
    attributes = zarr.open_group(str(path), mode="r").attrs.asdict()
    return attributes.get("ome", attributes)


def transforms_of(path):
    """The scale and the translation of each level."""
    datasets = ome_of(path)["multiscales"][0]["datasets"]
    return np.array([[t[t["type"]] for t in one["coordinateTransformations"]] for one in datasets])


def level(path, number=0):
    return zarr.open_array(f"{path}/{number}", mode="r")


@pytest.fixture
def stretch(enlarge):
    return lambda images, **changes: enlarge(images, **{"scale": 1.5, "quality": "fast"} | changes)


@pytest.fixture
def expected(cascade):
    return Upscaler(cascade.report.folder, scale=1.5, quality="fast").enlarge


@pytest.mark.parametrize(("version", "on_cluster"), [(2, False), (3, True)])
def test_an_image_keeps_its_place_and_gets_a_pyramid(
    stretch, expected, client, tmp_path, monkeypatch, version, on_cluster
):
    monkeypatch.setattr(pyramid, "_BLOCK_SIDE", 40)
    options = {"shards": (1, 2, 32, 32)} if version == 3 else {}
    source = write_image(tmp_path / "a.zarr", version=version, options=options, omero=OMERO)
    write_group(source / "labels", version, labels=["cells"])
    write_image(source / "labels/cells", LABELS, "yx", version)
    write_group(source / "tables", version)
    answer = stretch(tmp_path, client=client if on_cluster else None)
    assert answer.rows == [("a.zarr", "a.zarr", "written")]
    assert answer.notes[-1] == "the output a.zarr cannot hold its tables."

    out = tmp_path / "out/a.zarr"
    np.testing.assert_array_equal(level(out)[:], expected(PLANES), strict=True)
    assert (level(out).metadata.zarr_format, level(out).chunks) == (version, (1, 2, 16, 16))
    assert (bool(level(out).shards), ome_of(out)["omero"]) == (version == 3, OMERO)
    means = level(out)[..., :46, :].reshape(2, 2, 23, 2, 34, 2).mean(axis=(3, 5))
    np.testing.assert_array_equal(level(out, 1)[..., :23, :], means.round())
    assert level(out, 2).shape == (2, 2, 12, 17)

    scales, centres = transforms_of(out).swapaxes(0, 1)
    np.testing.assert_allclose(scales[0] * (2, 2, 47, 68), [2, 4, 31 * 0.5, 45 * 0.25])
    np.testing.assert_allclose(scales[2] / scales[0], [1, 1, 4, 4])
    np.testing.assert_allclose(centres - scales / 2, [[-0.5, 6, 99.75, -3.125]] * 3)
    np.testing.assert_array_equal(transforms_of(out / "labels/cells"), transforms_of(out)[..., 2:])
    nearest = np.array(Image.fromarray(LABELS).resize((68, 47), Image.Resampling.NEAREST))
    assert (level(out / "labels/cells")[:] == nearest).mean() > 0.99  # a tie may fall either way
    assert set(np.unique(level(out / "labels/cells", 2)[:])) <= set(np.unique(LABELS))


def test_any_order_of_axes_and_holes(stretch, expected, tmp_path):
    values = np.where(LABELS == 2000, np.nan, PLANES[0]).astype(">f4")
    stretch(write_image(tmp_path / "a.zarr", values.T, "xyz", version=2))
    np.testing.assert_array_equal(level(tmp_path / "out/a.zarr")[:].T, expected(values))
    holes = [np.isnan(level(tmp_path / "out/a.zarr", number)[:]).mean() for number in (0, 1)]
    assert 0 < holes[1] < holes[0]


def test_plates_and_series_are_enlarged_throughout(stretch, tmp_path):
    plate = {"version": "0.5", "rows": [{"name": "A"}], "columns": [{"name": "1"}]}
    plate["wells"] = [{"path": "A/1", "rowIndex": 0, "columnIndex": 0}]
    write_group(tmp_path / "in/plate.zarr", 3, plate=plate)
    write_group(tmp_path / "in/plate.zarr/A/1", 3, well={"images": [{"path": "f"}]})
    write_image(tmp_path / "in/plate.zarr/A/1/f", LABELS, "yx", levels=1)
    write_group(series := tmp_path / "in/deep/series.zarr", 2, **{"bioformats2raw.layout": 3})
    write_group(series / "OME", 2)
    (series / "OME/.zattrs").unlink()
    (series / "OME/METADATA.ome.xml").write_text('<OME><Pixels SizeX="45" SizeY="31"/></OME>')
    for name in "01":
        write_image(series / name, LABELS, "yx", 2, levels=1)
    zarr.create_array(tmp_path / "in/features.zarr", data=LABELS)
    answer = stretch(tmp_path / "in")
    assert [row[1] for row in answer.rows] == ["deep/series.zarr", "plate.zarr"]
    assert not answer.skipped
    assert not any("cannot hold" in note for note in answer.notes)
    out = tmp_path / "out"
    assert zarr.open_group(out / "plate.zarr", mode="r")["A"]["1"]["f"]["0"].shape == (47, 68)
    assert ome_of(out / "plate.zarr")["plate"] == plate
    assert level(out / "deep/series.zarr/1").shape == (47, 68)
    assert 'SizeX="68" SizeY="47"' in (out / "deep/series.zarr/OME/METADATA.ome.xml").read_text()


def test_a_store_is_replaced_only_if_it_is_ours_and_never_in_part(stretch, tmp_path, monkeypatch):
    source, out = write_image(tmp_path / "a.zarr", LABELS, "yx", levels=1), tmp_path / "b.zarr"
    for state in ("written", "unchanged"):
        assert stretch(source, out=f"{out}/").rows == [("a.zarr", "b.zarr", state)]
    zarr.open_array(source / "s0")[0, 0] = 5
    with monkeypatch.context() as patch:
        patch.setattr(enlarging, "enlarge_region", None)
        with pytest.raises(TypeError):
            stretch(source, out=out, scale=2)
    assert level(out).shape == (47, 68)
    assert stretch(source, out=out).rows[0][2] == "written"
    zarr.open_array(out / "0")[0, 0] = 77
    assert "changed since" in stretch(source, out=out, scale=2).skipped[str(source)]
    for images, target, message in [
        (source, source, "replace the input"),
        (source, source / "large", "inside an input"),
        (write_image(out / "inner", LABELS, "yx"), out, "replace the input"),
        (source, write_image(tmp_path / "theirs.zarr"), "did not write"),
    ]:
        with pytest.raises(InputError, match=message):
            stretch(images, out=target)


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("zarr.json", '"0.5"', '"0.6"', "it is OME-Zarr 0.6"),
        ("zarr.json", '"s0"', '"../s0"', "no path inside it"),
        ("zarr.json", '"s0"', '"gone"', "cannot be decoded"),
        ("zarr.json", '"axes"', '"axis"', "metadata is damaged"),
        ("zarr.json", "]", ",]", "zarr.json is not valid JSON"),
        ("zarr.json", '"ome"', '"own"', "without the metadata"),
        ("s0/zarr.json", "45", "900000", "1,350,000 pixels a side"),
        ("s0/zarr.json", '"int32"', '"int64"', "cannot be decoded"),
    ],
)
def test_a_store_that_cannot_be_read_is_named(stretch, client, tmp_path, file, old, new, reason):
    source = write_image(tmp_path / "a.zarr", LABELS, "yx")
    (source / file).write_text((source / file).read_text().replace(old, new))
    assert reason in stretch(source, client=client if "int" in old else None).skipped[str(source)]
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".mi-dask"]


@pytest.mark.slow
def test_stores_in_an_object_store(stretch, tmp_path):
    home = UPath(f"memory://{tmp_path.name}")
    storage.copy_folder(UPath(write_image(tmp_path / "a.zarr", version=2)), home / "in/a.zarr")
    storage.copy_folder(UPath(write_scenes(tmp_path / "b", [0])), home / "in")

    def states():
        return [row[2] for row in stretch(f"{home}/in", out=f"{home}/out", format="zarr").rows]

    assert states() == ["written"] * 2
    assert level(home / "out/a.zarr").shape == (2, 2, 47, 68)
    assert level(home / "out/0.zarr").shape == (126, 144)
    (home / "out/a.zarr/.zattrs").unlink()  # as when a job ends halfway
    assert states() == ["unchanged", "written"]
    storage.remove(home)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_hyperstack_becomes_an_ome_zarr(stretch, expected, tmp_path, kind):
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2}
    if kind == "ome":
        metadata = {"axes": "ZCYX"} | {f"PhysicalSize{a}": STEPS[a.lower()] for a in "ZYX"}
    tifffile.imwrite(
        tmp_path / "a.tif", PLANES, resolution=(4, 2), metadata=metadata, **{kind: True}
    )
    stretch(tmp_path / "a.tif", out=(out := tmp_path / "a.ome.zarr"))
    np.testing.assert_array_equal(level(out)[:], expected(PLANES).swapaxes(0, 1), strict=True)
    assert ome_of(out)["multiscales"][0]["axes"] == [{"name": a, **AXES[a]} for a in "czyx"]
    np.testing.assert_allclose(transforms_of(out)[0, 0] * (2, 2, 47, 68), [2, 4, 15.5, 11.25])


def test_a_photograph_and_plain_pages_become_ome_zarr(stretch, expected, tmp_path):
    picture = np.dstack([scene(seed, (12, 430)) for seed in range(3)])
    Image.fromarray(picture).save(tmp_path / "a.png")
    for plane in PLANES[0]:
        tifffile.imwrite(tmp_path / "b.tif", plane, append=True)
    stretch(tmp_path, format="zarr")
    np.testing.assert_array_equal(np.dstack(level(tmp_path / "out/a.zarr")[:]), expected(picture))
    assert level(tmp_path / "out/a.zarr", 1).shape == (3, 323, 9)
    np.testing.assert_array_equal(level(tmp_path / "out/b.zarr")[:], expected(PLANES[0]))
    assert "only as OME-Zarr" in json.dumps(
        stretch(tmp_path / "out/b.zarr", out=tmp_path / "c.tif").skipped
    )
