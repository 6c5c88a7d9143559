"""Keypoints align copies, the pixels tell them from look-alikes, and groups do not chain."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps
from scipy import ndimage
from skimage import data

from mi_dask.retrieval.methods.copies.copy_groups import Merits, group_copies
from mi_dask.retrieval.methods.copies.keypoints import Keypoints, find_keypoints
from mi_dask.retrieval.methods.copies.matching import guess_alignments
from mi_dask.retrieval.methods.copies.pixel_check import confirm
from mi_dask.retrieval.methods.copies.planes import blurred, sampled
from mi_dask.retrieval.methods.copies.signatures import draw_frequencies, signatures_of
from mi_dask.retrieval.methods.copies.thumbnails import THUMBNAIL_PIXELS, thumbnail_of


def photo(name):
    return Image.fromarray(getattr(data, name)()).convert("L").resize((320, 240))


def thumbnail(image):
    return thumbnail_of(np.asarray(image, np.float32))[0]


def related(*images):
    thumbnails = list(map(thumbnail, images))
    guesses = guess_alignments(*(Keypoints.unpack(find_keypoints(one)) for one in thumbnails))
    return next(filter(None, (confirm(*thumbnails, guess) for guess, _ in guesses)), None)


def recompressed(image):
    image.save(buffer := io.BytesIO(), "jpeg", quality=20)
    return Image.open(buffer)


def stamped(image):
    image = image.copy()
    style = {"font": ImageFont.load_default(40), "stroke_width": 1, "stroke_fill": 0}
    ImageDraw.Draw(image).text((40, 180), "Stock 2024", 255, **style)
    return image


def page(seed):
    image, rng = Image.new("L", (420, 560), 255), np.random.default_rng(seed)
    for line in range(25):
        text = "".join(rng.choice(list("etaoinshrdlu   "), 60))
        ImageDraw.Draw(image).text((30, 30 + 20 * line), text, 0, ImageFont.load_default(13))
    return image


def pasted(ground, image, size):
    ground = ground.copy()
    ground.paste(image.resize(size), ((320 - size[0]) // 2, (220 - size[1]) // 2))
    return ground


EDITS = {
    "quartered": lambda image: image.reduce(4),
    "stretched": lambda image: image.resize((160, 240)),
    "recompressed": recompressed,
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
    "stamped": stamped,
    "bordered": lambda image: ImageOps.expand(image, 50),
    "tilted": lambda image: image.rotate(4, Image.Resampling.BICUBIC),
    "combined": lambda image: recompressed(ImageOps.mirror(image.crop((100, 0, 260, 240)))),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_an_edited_copy_is_confirmed_either_way_round(name, edit):
    original, copy = photo(name), EDITS[edit](photo(name))
    assert related(original, copy)
    assert related(copy, original)


@pytest.mark.parametrize("way", [None, *Image.Transpose])
def test_the_transform_of_a_crop_is_exact_in_every_pose(way):
    def edited(image):
        crop = image.crop((120, 30, 280, 150))
        return crop if way is None else crop.transpose(way)

    y, x = (np.mgrid[:240, :320].astype(np.float32) + 0.5) / [[[240]], [[320]]]
    xs, ys = (np.asarray(edited(Image.fromarray(one.astype(np.float32)))) for one in (x, y))
    transform = related(edited(photo("coffee")), photo("coffee")).transform
    for row, column in [(0, 0), (100, 7), (9, 110)]:
        point = (column + 0.5) / xs.shape[1], (row + 0.5) / xs.shape[0], 1
        expected = xs[row, column], ys[row, column], 1
        assert transform @ point == pytest.approx(expected, abs=0.002)


def test_the_watermarked_one_of_two_copies_is_named():
    assert related(photo("coffee"), stamped(photo("coffee"))).marked == (False, True)
    assert related(stamped(photo("coffee")).reduce(2), photo("coffee")).marked == (True, False)
    assert related(photo("coffee"), recompressed(photo("coffee"))).marked == (False, False)


@pytest.mark.parametrize(
    "share",
    [
        stamped,
        lambda image: pasted(photo("gravel"), image, (250, 180)),
        lambda image: pasted(photo("camera"), image, (170, 150)),
        lambda image: stamped(pasted(Image.new("L", (320, 240), 255), image, (130, 110))),
    ],
    ids=["watermark", "frame", "background", "white"],
)
def test_images_that_share_only_a_part_are_no_copies(share):
    assert not related(share(photo("astronaut")), share(photo("coffee")))


def test_pages_are_copies_only_if_their_words_agree():
    assert related(page(0), recompressed(page(0).reduce(2)))
    assert not related(page(0), page(1))


def test_a_view_from_a_step_aside_is_no_copy():
    pixels, (y, x) = np.asarray(photo("coffee")), np.mgrid[:240, :320]
    parallax = 3 * np.sin(x / 35) * np.cos(y / 45)
    assert not related(pixels, ndimage.map_coordinates(pixels, [y, x + parallax], mode="nearest"))


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (3, 2), (13, 512), (200, 300)])
def test_images_without_detail_are_never_confirmed(shape):
    ramp = np.linspace(0, 255, shape[1]) * np.ones(shape)
    for pixels in (np.zeros(shape), ramp):
        assert thumbnail(pixels).size <= THUMBNAIL_PIXELS
        assert not related(pixels, 0.9 * pixels)


def test_a_crops_signature_is_nearest_to_its_originals():
    images = [photo(name) for name in ("astronaut", "coffee", "camera", "chelsea", "coins")]
    crops = [ImageOps.mirror(image.crop((60, 0, 220, 240))) for image in images]
    packed = np.array([find_keypoints(thumbnail(image)) for image in images + crops])
    rows = signatures_of(packed, draw_frequencies(np.random.default_rng(0)))
    assert (rows[5:] @ rows[:5].T).argmax(axis=1).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (31, 17)])
def test_the_compiled_loops_agree_with_scipy(shape):
    rng = np.random.default_rng(0)
    plane, (x, y) = rng.random(shape, np.float32), rng.uniform(-0.2, 1.2, (2, 50))
    expected = ndimage.gaussian_filter(plane, 2, mode="nearest", truncate=3)
    assert blurred(plane, 2) == pytest.approx(expected, abs=1e-5)
    places = [y * shape[0] - 0.5, x * shape[1] - 0.5]
    expected = ndimage.map_coordinates(plane, places, order=1, mode="nearest")
    assert sampled(plane, x, y) == pytest.approx(expected, abs=1e-4)


def merits(count, **columns):
    return Merits(*(np.array(columns.get(name, [1] * count)) for name in Merits._fields))


def window(left, width=1.0):
    """The transform from an image to a part of it, or to a view beside it."""
    return np.array([[1 / width, 0, -left / width], [0, 1, 0], [0, 0, 1]])


def test_the_views_of_a_panning_camera_do_not_chain():
    groups = group_copies([(n, n + 1, window(0.15)) for n in range(12)], merits(13))
    assert groups == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11, 12]]


def test_two_halves_join_the_whole_which_is_kept_even_if_they_were_enlarged():
    links = [(2, 0, window(0, 0.5)), (2, 1, window(0.5, 0.5))]
    assert group_copies(links, merits(3, pixels=[9, 9, 1], size=[9, 9, 1])) == [[2, 0, 1]]


@pytest.mark.parametrize(
    "better",
    [
        {"pixels": [1, 2], "has_colour": [1, 0]},
        {"has_colour": [1, 0], "is_unmarked": [0, 1]},
        {"has_colour": [0, 1]},
        {"pixels": [2, 1], "content": [0.5, 1], "has_colour": [1, 0]},
        {"size": [1, 2]},
    ],
)
def test_the_better_copy_is_kept(better):
    assert group_copies([(0, 1, np.eye(3))], merits(2, **{"size": [2, 1]} | better)) == [[1, 0]]
