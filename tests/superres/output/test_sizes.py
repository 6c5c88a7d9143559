"""Outputs of any size, whose two sides round to different factors, and outputs with a name."""

import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer
from support import psnr, scene, write_scenes

from mi_dask import InputError, Upscaler, UpscaleSettings
from mi_dask.superres import upscale as command
from mi_dask.superres.methods.resize import resize
from mi_dask.superres.output import enlarging

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

SMALL = scene(0, (23, 15))
X, Y = 30 / 23, 20 / 15  # of --scale 1.3
PLACE = {"crs": "EPSG:32633", "transform": Affine(10, 2, 5e5, 1, -10, 4e6)}


@pytest.fixture
def stretch(enlarge):
    return lambda images, **changes: enlarge(images, **{"scale": 1.3, "quality": "fast"} | changes)


def created(path, driver="GTiff", values=SMALL, **options):
    file = rasterio.open(path, "w", driver, 23, 15, 1, dtype="uint8", **options)
    file.write(values, 1)
    return file


def states(answer):
    return [state for *_, state in answer.rows]


@pytest.mark.parametrize("side", [64, 40, 16])
def test_any_factor_beats_interpolation(cascade, side):
    truth = scene(6, (96, 96))
    small = resize(truth, side, side).round().clip(0, 255).astype("u1")
    found = Upscaler(cascade.report.folder, width=96).enlarge(small)
    plain = np.array(Image.fromarray(small).resize((96, 96), Image.Resampling.LANCZOS))
    assert psnr(found, truth) > psnr(plain, truth) + 0.3


@pytest.mark.parametrize(("scale", "on_cluster"), [(1.3, False), (1.3, True), (3.7, True)])
def test_slabs_equal_the_whole(cascade, stretch, client, tmp_path, monkeypatch, scale, on_cluster):
    picture = np.dstack([scene(seed, (21, 431)) for seed in range(4)])
    picture[..., 3] *= picture[..., 3] > 100
    Image.fromarray(picture).save(tmp_path / "tall.tif")
    monkeypatch.setattr(enlarging, "_LARGE_ON_A_CLUSTER", 1000)
    for state in ("written", "unchanged"):
        assert states(stretch(tmp_path, client=client if on_cluster else None, scale=scale)) == [
            state
        ]
    expected = Upscaler(cascade.report.folder, scale=scale, quality="fast").enlarge(
        picture, alpha=True
    )
    np.testing.assert_array_equal(Image.open(tmp_path / "out/tall.tif"), expected)


def test_a_width_is_met_by_each_image_and_one_beyond_it_is_copied(stretch, tmp_path):
    for name, size in {"a.png": (23, 15), "b.png": (5, 9), "c.jpg": (70, 20)}.items():
        Image.fromarray(scene(0, size)).save(tmp_path / name)
    answer = stretch(tmp_path, scale=None, width=50)
    assert [Image.open(tmp_path / f"out/{one}.png").size for one in "ab"] == [(50, 33), (50, 90)]
    assert (tmp_path / "out/c.jpg").read_bytes() == (tmp_path / "c.jpg").read_bytes()
    assert answer.notes == ["c.jpg was already large enough and keeps its size."]
    assert states(stretch(tmp_path, scale=None, width=60)) == ["written", "written", "unchanged"]
    stretch(tmp_path, scale=None, height=18, format="tif")
    assert Image.open(tmp_path / "out/b.tif").size == (10, 18)
    np.testing.assert_array_equal(
        Image.open(tmp_path / "out/c.tif"), Image.open(tmp_path / "c.jpg")
    )


def test_only_the_built_in_models_that_are_needed_are_asked_for(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(command, "find_built_in", lambda scale, _: (asked.append(scale), True))
    write_scenes(tmp_path, [0], (20, 16))
    write_scenes(tmp_path, [1], (40, 16))
    (tmp_path / "broken.png").write_text("no image")
    command.upscale.plan(UpscaleSettings(images=tmp_path, out=tmp_path / "out", width=70))
    assert asked == [2, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 0.5}, "greater than or equal to 1"),
        ({"scale": "nan"}, "--scale"),
        ({"width": 99}, "only one of"),
        ({"scale": 1, "model": None}, "no built-in model restores without enlarging"),
        ({"out": "a.gif"}, r"End --out with \.png"),
        ({"out": "a.png", "format": "jpg"}, "Leave out --format"),
        ({"out": "0.png"}, "replace the input"),
        ({"out": "1.png"}, "did not write"),
    ],
)
def test_what_cannot_work_is_refused(stretch, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(write_scenes(tmp_path, [0, 1], (20, 16)))
    with pytest.raises(InputError, match=message):
        stretch("0.png", **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.png", "1.png"]


def test_a_size_beyond_the_format_is_refused_from_the_header(stretch, tmp_path):
    whole = (write_scenes(tmp_path, [0], (200, 300)) / "0.png").read_bytes()
    (tmp_path / "0.png").write_bytes(whole[:-200])
    (reason,) = stretch(tmp_path, scale=None, width=50_000, format="jpg").skipped.values()
    assert reason.endswith("50,000 x 75,000 pixels: the limit is 65,500 a side. Give --format tiff")
    (reason,) = stretch(tmp_path, scale=None, width=500_000).skipped.values()
    assert reason.endswith("pixels: the limit is 17,179,869,184")


def test_one_image_goes_to_a_named_file(stretch, tmp_path):
    write_scenes(tmp_path, [0], (20, 16))
    for state in ("written", "unchanged"):
        answer = stretch(tmp_path / "0.png", out=tmp_path / "large.JPG")
        assert answer.rows == [("0.png", "large.JPG", state)]
    stretch(tmp_path / "large.JPG", out=tmp_path / "larger.tif", scale=2)
    with Image.open(tmp_path / "large.JPG") as first, Image.open(tmp_path / "larger.tif") as second:
        assert (first.format, second.format, second.size) == ("JPEG", "TIFF", (52, 42))
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"0.png", "large.JPG", "larger.tif", ".mi-dask"}
    with pytest.raises(InputError, match="one file for 3 images"):
        stretch(tmp_path, out=tmp_path / "all.png")
    (tmp_path / "large.JPG").write_text("retouched")
    assert stretch(tmp_path / "0.png", out=tmp_path / "large.JPG", scale=2).skipped
    assert (tmp_path / "large.JPG").read_text() == "retouched"
    stretch(tmp_path / "0.png", out=f"{tmp_path}/folder.png/")
    assert (tmp_path / "folder.png/0.png").is_file()


@pytest.mark.parametrize(
    ("name", "driver", "options", "is_point"),
    [
        ("a.tif", "GTiff", {}, False),
        ("a.tif", "GTiff", {}, True),
        ("a.tif", "GTiff", {"transform": Affine(10, 0, 5e5, 0, -20, 4e6)}, True),
        ("a.tif", "GTiff", {"profile": "baseline", "tfw": "yes"}, False),
        ("a.jpg", "JPEG", {}, False),
    ],
)
def test_a_map_covers_the_same_ground(stretch, tmp_path, name, driver, options, is_point):
    with created(tmp_path / name, driver, **PLACE | options) as file:
        file.update_tags(**{"AREA_OR_POINT": "Point"} if is_point else {})
    if "tfw" in options:
        (tmp_path / "a.tif.aux.xml").unlink()
    stretch(tmp_path / name)
    with rasterio.open(tmp_path / name) as small, rasterio.open(tmp_path / "out" / name) as large:
        assert large.shape == (20, 30)
        assert large.transform.almost_equals(small.transform @ Affine.scale(1 / X, 1 / Y))


@pytest.mark.parametrize("options", [{}, {"profile": "baseline", "rpb": "yes"}])
def test_a_camera_model_and_control_points_follow_each_axis(stretch, tmp_path, options):
    rows, columns, one = np.eye(20)[[2, 1, 0]].tolist()
    camera = RPC(0, 100, 46, 0.01, one, rows, 7.5, 8, 7, 0.01, one, columns, 11.5, 12)
    points = [GroundControlPoint(row, 2 * row + 1, 5e5 + row, 4e6) for row in (1, 5, 9)]
    created(tmp_path / "a.tif", rpcs=camera, gcps=points, crs=PLACE["crs"], **options).close()
    stretch(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "out/a.tif") as file:
        small, large = (
            RPCTransformer(rpcs).rowcol(7.003, 46.002, op=float) for rpcs in (camera, file.rpcs)
        )
        assert (file.gcps[0][1].row, file.gcps[0][1].col) == pytest.approx((5 * Y, 11 * X))
    np.testing.assert_allclose(large, np.multiply(small, (Y, X)))


@pytest.mark.parametrize("is_inside", [False, True])
def test_classes_and_masks_are_where_gdal_resamples_them(stretch, tmp_path, is_inside):
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_inside),
        created(tmp_path / "a.tif", values=SMALL % 4, nbits=2, **PLACE) as file,
    ):
        file.write_mask(SMALL > 100)
    stretch(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as small, rasterio.open(tmp_path / "out/a.tif") as large:
        np.testing.assert_array_equal(large.read(1), small.read(1, out_shape=(20, 30)))
        np.testing.assert_array_equal(large.read_masks(1), small.read_masks(1, out_shape=(20, 30)))


def test_a_photograph_keeps_its_size_on_paper_and_on_the_sensor(stretch, tmp_path):
    exif, dots = Image.Exif(), IFDRational(4_000_000_000, 1_000_003)
    exif[IFD.Exif] = {Base.ExifImageHeight: 15, 0xA20E: dots, 0xA20F: dots, 0xA214: (22, 15)}
    xmp = b'<x GPano:FullPanoWidthPixels="100" GPano:CroppedAreaTopPixels="100"/>'
    Image.fromarray(SMALL).save(tmp_path / "a.png", exif=exif, dpi=(300, 300))
    Image.fromarray(SMALL).save(tmp_path / "b.jpg", xmp=xmp)
    stretch(tmp_path)
    with Image.open(tmp_path / "out/a.png") as image:
        found = image.getexif().get_ifd(IFD.Exif)
        assert image.info["dpi"] == pytest.approx((300 * X, 300 * Y), abs=0.05)
    assert (found[Base.ExifImageHeight], found[0xA214]) == (20, (29, 20))
    assert [float(found[code]) / float(dots) for code in (0xA20E, 0xA20F)] == pytest.approx(
        [X, Y], 1e-5
    )
    expected = b'<x GPano:FullPanoWidthPixels="130" GPano:CroppedAreaTopPixels="133"/>'
    assert Image.open(tmp_path / "out/b.jpg").info["xmp"] == expected


def test_hyperstacks_keep_their_axes_and_calibration(cascade, stretch, tmp_path):
    stack = np.uint16([scene(seed, (23, 15)) for seed in range(12)]).reshape(2, 3, 2, 15, 23)
    imagej = {"axes": "TZCYX", "unit": "um", "spacing": 2.5, "finterval": 9, "yorigin": 3}
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(4, 5), metadata=imagej)
    ome = {"axes": "TZCYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.4, "PhysicalSizeZ": 2.5}
    with tifffile.TiffWriter(tmp_path / "b.ome.tif") as writer:
        writer.write(stack, metadata=ome)
        writer.write(stack[..., :5, :9], metadata=ome)
    stretch(tmp_path)
    expected = Upscaler(cascade.report.folder, scale=1.3, quality="fast").enlarge(stack)
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        np.testing.assert_array_equal(file.asarray(), expected, strict=True)
        found = [file.imagej_metadata[key] for key in ("unit", "spacing", "finterval", "yorigin")]
        assert (file.series[0].axes, found) == ("TZCYX", ["um", 2.5, 9, 4])
        assert file.pages[0].resolution == pytest.approx((4 * X, 5 * Y))
    with tifffile.TiffFile(tmp_path / "out/b.ome.tif") as file:
        np.testing.assert_array_equal(file.asarray(), expected, strict=True)
        assert file.series[1].shape == (2, 3, 2, 7, 12)
        images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
    sizes = [[one["Pixels"][f"PhysicalSize{axis}"] for axis in "XYZ"] for one in images]
    np.testing.assert_allclose(sizes, [[0.5 / X, 0.4 / Y, 2.5], [0.5 * 9 / 12, 0.4 * 5 / 7, 2.5]])
