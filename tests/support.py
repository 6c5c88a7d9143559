"""Made-up inputs, and plain versions of what the package computes cleverly."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.distance import cdist


def scene(seed, size=(96, 84)):
    """Sharp-edged grey shapes, as 8-bit pixels."""
    rng = np.random.default_rng(seed)
    large = (4 * size[0], 4 * size[1])
    image = Image.new("L", large, 128)
    draw = ImageDraw.Draw(image)
    for _ in range(max(size) // 4):
        corners = rng.uniform(-0.2, 1.2, (3, 2)) * large
        draw.polygon([tuple(corner) for corner in corners], fill=int(rng.integers(20, 235)))
    return np.asarray(image.reduce(4))


def write_scenes(folder, seeds, size=(96, 84)):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        Image.fromarray(scene(seed, size)).save(folder / f"{seed}.png")
    return folder


def psnr(found, truth, border=3):
    """Of values from 0 to 255, rounded and clipped."""
    misses = np.clip(np.round(found), 0, 255) - truth.astype(float)
    return 10 * np.log10(255**2 / np.mean(misses[border:-border, border:-border] ** 2))


def manifold(rows, width=16, seed=0):
    """Points on a curved surface of few dimensions, as real features are."""
    rng = np.random.default_rng(seed)
    return np.sin(rng.normal(size=(rows, 4)) @ rng.normal(size=(4, width))).astype(np.float32)


def two_views(rows=600, seed=0):
    """A target whose few telling directions are buried in loud noise, and a clean source."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(6, size=rows)
    hidden = 2 * rng.normal(size=(6, 4))[labels] + 0.5 * rng.normal(size=(rows, 4))
    rotation = np.linalg.qr(rng.normal(size=(14, 14)))[0]
    target = np.hstack([hidden, 5 * rng.normal(size=(rows, 10))]) @ rotation
    return target, hidden @ rng.normal(size=(4, 20)), labels


def label_agreement(points, labels, k=10):
    nearest = np.argsort(cdist(points, points), axis=1)[:, 1 : k + 1]
    return np.mean(labels[nearest] == labels[:, None])


def checked_recall(rows, indices, distances, sample=400):
    """A graph's recall by brute force in float64, once its lists have proved well formed."""
    rows, (count, k) = np.asarray(rows, float), indices.shape
    assert count == len(rows)
    assert indices.min() >= 0
    assert indices.max() < count
    assert not (indices == np.arange(count)[:, None]).any()
    assert (np.diff(np.sort(indices), axis=1) > 0).all()
    assert (np.diff(distances, axis=1) >= 0).all()

    chosen = np.random.default_rng(1).permutation(count)[:sample]
    true = cdist(rows[chosen], rows)
    true[np.arange(len(chosen)), chosen] = np.inf
    listed = np.take_along_axis(true, indices[chosen].astype(int), axis=1)
    np.testing.assert_allclose(distances[chosen], listed, rtol=1e-3, atol=1e-5 * listed.mean())
    return np.mean(listed <= np.sort(true)[:, k - 1 : k] * (1 + 1e-5))


def quality_of(report):
    """A report's results, without the times."""
    return [row for row in report.results if row["metric"] != "seconds"]


def computed(report):
    return [stage["name"] for stage in report.stages if not stage["reused"]]


def write_textures(folder, numbers, kinds=3):
    """Tinted, noisy stripes in a folder a kind. A kind is a direction, and tints are random."""
    y, x = np.mgrid[:48, :56]
    for number in numbers:
        rng, kind = np.random.default_rng(number), number % kinds
        angle = np.pi * kind / kinds + rng.normal(0, 0.05)
        wave = np.sin(
            (x * np.cos(angle) + y * np.sin(angle)) * rng.uniform(0.5, 0.7) + rng.uniform(0, 6)
        )
        pixels = (0.5 + 0.3 * wave[..., None]) * rng.uniform(0.3, 1, 3) + rng.normal(
            0, 0.02, (48, 56, 3)
        )
        (folder / f"kind{kind}").mkdir(parents=True, exist_ok=True)
        image = Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))
        image.save(folder / f"kind{kind}" / f"{number:03}.png")
    return folder
