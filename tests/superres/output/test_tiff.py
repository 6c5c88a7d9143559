"""What the channels of an enlarged TIFF mean, and where GDAL puts it."""

import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer
from support import scene

from mi_dask import InputError, Upscaler
from mi_dask.inputs.images.viewing import lumas_of, picture_of
from mi_dask.superres.output import tiff

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

BANDS = np.stack([scene(seed, (24, 16)) for seed in range(5)])
PLACE = {"crs": "EPSG:32633", "transform": Affine(10, 2, 5e5, 1, -10, 4e6)}
DISC = np.hypot(*np.mgrid[-8:8, -12:12]) < 7
ROI = '<ROI ID="ROI:1"><Union><Line ID="Shape:1" X1="2" Y1="1.5" X2="4" Y2="3"/></Union></ROI>'
RAMP = np.outer([257, 100, 0], np.arange(256)).astype("u2")


def created(path, values, driver="GTiff", **options):
    file = rasterio.open(path, "w", driver, 24, 16, len(values), dtype=values.dtype, **options)
    file.write(values)
    return file


def repeated(values):
    return values.repeat(3, axis=-2).repeat(3, axis=-1)


@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_each_plane_of_data_is_restored_by_itself(cascade, enlarge, tmp_path, count, dtype):
    planes = (BANDS * np.array([1, 40, 0, 5, 200])[:, None, None] + 100).astype(dtype)[:count]
    created(tmp_path / "gdal.tif", planes, interleave="band").close()
    photometric = "rgb" if count in (3, 4) else "minisblack"  # as tifffile would guess
    for name, layout in [("planes", "separate"), ("pixels", "contig")]:
        stored = planes if layout == "separate" else np.dstack(planes)
        tifffile.imwrite(
            tmp_path / f"{name}.tif", stored, photometric=photometric, planarconfig=layout
        )
    enlarge(tmp_path, quality="fast")
    expected = [Upscaler(cascade.report.folder, quality="fast").enlarge(one) for one in planes]
    for name in ("gdal", "planes", "pixels"):
        with rasterio.open(tmp_path / f"out/{name}.tif") as file:
            np.testing.assert_array_equal(file.read(), expected, strict=True)
    assert tifffile.imread(tmp_path / "out/planes.tif").shape == (count, 48, 72)


def test_an_unused_colour_stays_empty(enlarge, tmp_path):
    Image.fromarray(np.dstack([BANDS[0], BANDS[1], 0 * DISC]).astype("u1")).save(tmp_path / "a.png")
    enlarge(tmp_path, quality="fast")
    assert not np.asarray(Image.open(tmp_path / "out/a.png"))[..., 2].any()


@pytest.mark.parametrize("hole", [np.nan, np.inf, -3.4e38])
def test_what_is_no_number_is_a_hole(enlarge, tmp_path, hole):
    values = np.where(DISC, hole, 1000.5).astype("f4")
    tifffile.imwrite(tmp_path / "a.tif", values)
    enlarge(tmp_path)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out/a.tif"), repeated(values), rtol=1e-5)


def test_a_mask_hides_the_same_ground_and_darkens_none(enlarge, tmp_path):
    with created(
        tmp_path / "a.tif", np.stack([DISC * np.uint8(v) for v in (200, 90, 30)]), **PLACE
    ) as file:
        file.write_mask(DISC)
        file.build_overviews([2])
    enlarge(tmp_path)
    with rasterio.open(tmp_path / "out/a.tif") as file:
        np.testing.assert_array_equal(file.dataset_mask() > 0, repeated(DISC))
        np.testing.assert_allclose(file.read()[:, repeated(DISC)].T - [200.0, 90, 30], 0, atol=1)
        assert (file.count, file.overviews(1)) == (3, [2])
        assert file.transform.almost_equals(PLACE["transform"] * Affine.scale(1 / 3))


@pytest.mark.parametrize(
    ("name", "dtype", "hole", "options"),
    [
        ("a.tif", "f4", np.nan, {"compress": "lerc"}),
        ("a.tif", "f4", -3.4028235e38, {"sparse_ok": True, "blockysize": 1}),
        ("a.tif", "u1", 15, {"nbits": 4}),
        ("a.jp2", "i2", -20_000, {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
    ],
)
def test_holes_that_gdal_sees_stay_holes(enlarge, tmp_path, name, dtype, hole, options):
    values = np.where(DISC, 9, hole).astype(dtype)[None]
    created(tmp_path / name, values, nodata=hole, **options).close()
    enlarge(tmp_path, quality="fast")
    with rasterio.open(tmp_path / "out/a.tif") as file:
        np.testing.assert_array_equal(file.read_masks(1) > 0, repeated(DISC))
        np.testing.assert_allclose(file.read(1)[repeated(DISC)], 9, atol=0.01)


def test_a_mask_beside_the_file_and_those_of_pages_stay_theirs(enlarge, tmp_path):
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False),
        created(tmp_path / "a.tif", BANDS[:1]) as file,
    ):
        file.write_mask(DISC)
    with tifffile.TiffWriter(tmp_path / "b.tif") as writer:
        for mask in (DISC, ~DISC):
            writer.write(BANDS[0], metadata=None)
            writer.write(mask, photometric="mask", subfiletype=4, metadata=None)
    enlarge(tmp_path, quality="fast")
    with rasterio.open(tmp_path / "out/a.tif") as file:
        np.testing.assert_array_equal(file.dataset_mask() > 0, repeated(DISC))
    masks = tifffile.imread(tmp_path / "out/b.tif", key=slice(1, None, 2))
    np.testing.assert_array_equal(masks, repeated(np.stack([DISC, ~DISC])))


def test_overviews_and_thumbnails_are_no_pictures(enlarge, tmp_path):
    with created(tmp_path / "a.tif", BANDS[:1]) as file:
        file.build_overviews([2])
    with tifffile.TiffWriter(tmp_path / "b.tif") as writer:
        writer.write(BANDS[0, ::4, ::4], subfiletype=1, subifds=1, metadata=None)
        writer.write(BANDS[0], metadata=None)
    enlarge(tmp_path, quality="fast", format="png")
    for name in "ab":
        assert Image.open(tmp_path / f"out/{name}.png").size == (72, 48)
        assert [luma.shape for luma in lumas_of(tmp_path / f"{name}.tif")] == [(16, 24)]


@pytest.mark.parametrize("count", [2, 4, 5])
def test_channels_that_tifffile_saved_last_are_data(cascade, enlarge, tmp_path, count):
    planes = [scene(seed, (40, 30)) / np.float32(255) for seed in range(count - 1)]
    values = np.dstack([*planes, planes[0] > 0.5])
    tifffile.imwrite(tmp_path / "a.tif", values)
    enlarge(tmp_path, quality="fast")
    expected = Upscaler(cascade.report.folder, quality="fast").enlarge(values, channel_axis=2)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out/a.tif"), expected)


@pytest.mark.parametrize(("opaque", "options"), [(255, {}), (4095, {"nbits": 12}), (65535, {})])
def test_alpha_has_its_own_unit(enlarge, tmp_path, opaque, options):
    values = np.r_[BANDS[:3].astype("u2") * 16, np.uint16(opaque * DISC[None])]
    created(tmp_path / "a.tif", values, photometric="rgb", alpha="yes", **options).close()
    expected = np.where(DISC[..., None], np.dstack(values[:3]) / 4095, 1)
    np.testing.assert_allclose(picture_of(tmp_path / "a.tif").pixels, expected, atol=0.001)
    enlarge(tmp_path, quality="fast")
    assert tifffile.imread(tmp_path / "out/a.tif")[..., 3].max() == opaque


def test_classes_are_never_mixed(enlarge, tmp_path):
    classes, colours = (
        BANDS[:1] % 4 * 3,
        {0: (255, 0, 0), 3: (0, 0, 0), 6: (0, 9, 0), 9: (0, 0, 99)},
    )
    with created(tmp_path / "a.tif", classes, nodata=0, photometric="palette", **PLACE) as file:
        file.write_colormap(1, colours)
    enlarge(tmp_path)
    with rasterio.open(tmp_path / "out/a.tif") as file:
        np.testing.assert_array_equal(file.read(), repeated(classes))
        np.testing.assert_array_equal(file.read_masks() > 0, repeated(classes > 0))
        assert file.colormap(1)[9][:3] == colours[9]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_measurements_keep_their_display_table(cascade, enlarge, tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", BANDS[:2].astype(dtype), imagej=True, colormap=RAMP)
    enlarge(tmp_path)
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        np.testing.assert_array_equal(file.pages[0].colormap, RAMP)
        expected = Upscaler(cascade.report.folder).enlarge(BANDS[1].astype(dtype))
        np.testing.assert_array_equal(file.asarray()[1], expected)


@pytest.mark.parametrize("kind", [1, 2])
def test_alpha_stays_alpha_beside_another_channel(cascade, enlarge, tmp_path, kind):
    colours = np.where(DISC[..., None], [200, 100, 50], [0, 255, 0] if kind == 2 else 0)
    stored = np.dstack([colours, 255 * DISC, BANDS[0]]).astype("u1")
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=[kind, 0])
    enlarge(tmp_path)
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        found, roles = file.asarray(), file.pages[0].extrasamples
    assert roles == (kind, 0)
    visible = found[found[..., 3] > 0].astype(float)
    expected = [200, 100, 50] * (visible[:, 3:4] / 255 if kind == 1 else np.ones((1, 1)))
    np.testing.assert_allclose(visible[:, :3] - expected, 0, atol=1.5)
    np.testing.assert_array_equal(found[..., 4], Upscaler(cascade.report.folder).enlarge(BANDS[0]))


@pytest.mark.parametrize(
    "options", [{}, {"profile": "baseline", "rpb": "yes"}, {"profile": "baseline", "rpctxt": "yes"}]
)
def test_a_camera_model_sees_the_same_ground(enlarge, tmp_path, options):
    rows, columns, one = np.eye(20)[[2, 1, 0]].tolist()
    camera = RPC(0, 100, 46, 0.01, one, rows, 7.5, 8, 7, 0.01, one, columns, 11.5, 12)
    created(tmp_path / "a.tif", BANDS[:1], rpcs=camera, **options).close()
    enlarge(tmp_path / "a.tif", quality="fast")
    with rasterio.open(tmp_path / "out/a.tif") as file:
        small, large = (
            RPCTransformer(rpcs).rowcol(7.003, 46.002, op=float) for rpcs in (camera, file.rpcs)
        )
    np.testing.assert_allclose(large, 3 * np.array(small))


@pytest.mark.parametrize(
    ("name", "driver", "options", "output"),
    [
        ("a.tif", "GTiff", {"profile": "baseline", "tfw": "yes"}, "a.tif"),
        ("a.png", "PNG", {"worldfile": "yes"}, "a.tif"),
        ("a.jpg", "JPEG", {}, "a.jpg"),
        ("a.jp2", "JP2OpenJPEG", {"blockxsize": 32, "blockysize": 32}, "a.tif"),
    ],
)
def test_files_beside_an_image_and_boxes_in_it_keep_it_in_place(
    enlarge, tmp_path, name, driver, options, output
):
    created(tmp_path / name, BANDS[:3], driver, **PLACE, **options).close()
    for _ in range(2):
        assert not enlarge(tmp_path, quality="fast", format=output[2:]).skipped
    with rasterio.open(tmp_path / "out" / output) as file:
        assert file.transform.almost_equals(PLACE["transform"] * Affine.scale(1 / 3))
        assert file.crs == PLACE["crs"]


def test_a_world_file_alone_places_an_image_and_replaces_none(enlarge, tmp_path):
    (tmp_path / "out").mkdir()
    Image.fromarray(BANDS[0]).save(tmp_path / "a.PNG")
    (tmp_path / "a.pgw").write_text("10\r\n1\r\n2\r\n-10\r\n500006\r\n3999995.5\r\n")
    (tmp_path / "out/a.tfw").write_text("theirs")
    with pytest.raises(InputError, match=r"would replace: a\.tfw"):
        enlarge(tmp_path / "a.PNG", format="tif")
    enlarge(tmp_path / "a.PNG", format="jpg")
    with rasterio.open(tmp_path / "out/a.jpg") as file:
        assert file.transform.almost_equals(PLACE["transform"] * Affine.scale(1 / 3))


@pytest.mark.parametrize("driver", ["GTiff", "PNG"])
def test_control_points_stay_on_their_pixels(enlarge, tmp_path, driver):
    points = [GroundControlPoint(row, 2 * row + 1, 5e5 + row, 4e6) for row in (1, 5, 9)]
    name = {"GTiff": "a.tif", "PNG": "a.png"}[driver]
    created(tmp_path / name, BANDS[:1], driver, gcps=points, crs=PLACE["crs"]).close()
    enlarge(tmp_path, quality="fast")
    with rasterio.open(tmp_path / "out" / name) as file:
        assert [(one.row, one.col) for one in file.gcps[0]] == [(3, 9), (15, 33), (27, 57)]


def test_two_descriptions_are_kept_and_what_is_not_is_named(enlarge, tmp_path):
    (ome := tifffile.OmeXml()).addimage("u1", (16, 24), (1, 1, 1, 16, 24, 1), PhysicalSizeX=0.6)
    tags = [
        (270, 2, 0, text)
        for text in (
            ome.tostring(declaration=True).replace("</OME>", ROI + "</OME>").encode(),
            "ImageJ=1.53\nxorigin=2",
        )
    ]
    options = {"ome": False, "metadata": None, "extratags": [*tags, (65000, 4, 1, 1234)]}
    tifffile.imwrite(tmp_path / "a.ome.tif", BANDS[0], byteorder=">", **options)
    notes = enlarge(tmp_path, quality="fast").notes
    with tifffile.TiffFile(tmp_path / "out/a.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert 'ID="Shape:1" X1="6" Y1="4.5" X2="12" Y2="9"' in file.ome_metadata
        assert file.pages[0].description1 == "ImageJ=1.53\nxorigin=6"
    assert (pixels["SizeX"], pixels["PhysicalSizeX"]) == (72, pytest.approx(0.2))
    assert notes == ["the output a.ome.tif cannot hold its tags 65000."]


@pytest.mark.parametrize("source", ["jpg", "tif"])
@pytest.mark.parametrize("target", ["jpg", "png", "tif", "big"])
def test_exif_and_gps_stay_with_their_sizes_scaled(enlarge, tmp_path, monkeypatch, source, target):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ExposureTime: 0.25, Base.ExifImageWidth: 24, 0xA20E: IFDRational(100)}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (46.0, 30.0, 1.5)}
    exif.load(exif.tobytes())
    Image.fromarray(BANDS[0]).save(tmp_path / f"a.{source}", exif=exif)
    if target == "big":
        monkeypatch.setattr(tiff, "_CLASSIC_BYTES", 0)
    enlarge(tmp_path, quality="fast", format=(target := target.replace("big", "tif")))
    with Image.open(tmp_path / f"out/a.{target}") as image:
        found, place = (image.getexif().get_ifd(code) for code in (IFD.Exif, IFD.GPSInfo))
    assert (found[Base.ExposureTime], found[Base.ExifImageWidth], found[0xA20E]) == (0.25, 72, 300)
    assert place[GPS.GPSLatitude] == (46, 30, 1.5)
