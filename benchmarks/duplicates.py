"""How many edited copies `duplicates` finds, and how many other images it groups wrongly.

    python benchmarks/duplicates.py DATA FOLDER --half confirmation

Thresholds are chosen on the half `development`. A perceptual hash is scored on the same files.
"""

import argparse
import csv
import io
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps
from scipy.fft import dctn
from scipy.sparse.csgraph import connected_components

HALVES = ("development", "confirmation")
# The most images to take from a half of each folder.
SOURCES = {
    "collections/caltech51/*": 15,
    "collections/scene15/*": 40,
    "collections/ukbench": 300,
    "sr/BSD200": 100,
    "sr/DIV2K-small": 50,
}


def scaled(image, x, y=None):
    size = max(round(image.width * x), 1), max(round(image.height * (y or x)), 1)
    return image.resize(size, Image.Resampling.LANCZOS)


def cropped(image, rng, x, y):
    left, top = rng.uniform(0, 1 - x), rng.uniform(0, 1 - y)
    return image.crop(tuple(np.rint(np.array([left, top, left + x, top + y]) * (image.size * 2))))


def recompressed(image, quality):
    image.save(buffer := io.BytesIO(), "jpeg", quality=quality)
    return Image.open(buffer).convert("RGB")


def hue_shifted(image, rng):
    hue, *rest = image.convert("HSV").split()
    shift = int(rng.integers(20, 236))
    return Image.merge("HSV", [hue.point(lambda h: (h + shift) % 256), *rest]).convert("RGB")


def lettered(image, places, size, opacity):
    layer = Image.new("RGBA", image.size)
    style = {"font": ImageFont.load_default(max(size * image.width, 4)), "anchor": "mm"}
    style |= {"fill": (255, 255, 255, opacity), "stroke_fill": (0, 0, 0, opacity)}
    for place in places:
        at = tuple(np.multiply(place, image.size))
        ImageDraw.Draw(layer).text(at, "© Stock 2024", stroke_width=1, **style)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def with_logo(image, rng):
    image, side = image.copy(), 0.33 * min(image.size)
    x, y = rng.uniform(0, 1, 2) * np.subtract(image.size, side)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(side / 2)
    draw.rounded_rectangle((x, y, x + side, y + side), side / 5, "crimson")
    draw.text((x + side / 2, y + side / 2), "TV", "white", font, "mm")
    return image


def bordered(image, rng):
    colour = tuple(rng.choice([0, 128, 255], 3).tolist())
    return ImageOps.expand(image, round(rng.uniform(0.04, 0.2) * min(image.size)), colour)


TILES = [(x, y) for x in (0.2, 0.5, 0.8) for y in (0.1, 0.3, 0.5, 0.7, 0.9)]
EDITS = {
    "grey": lambda image, rng: image.convert("L").convert("RGB"),
    "halved": lambda image, rng: scaled(image, 0.5),
    "quartered": lambda image, rng: scaled(image, 0.25),
    "squared": lambda image, rng: image.resize((224, 224)),
    "jpeg": lambda image, rng: recompressed(image, int(rng.integers(15, 26))),
    "blurred": lambda image, rng: image.filter(ImageFilter.GaussianBlur(image.width / 200)),
    "crop-80": lambda image, rng: cropped(image, rng, 0.8, 0.8),
    "crop-width": lambda image, rng: cropped(image, rng, 0.5, 1),
    "crop-sides": lambda image, rng: cropped(image, rng, 0.5, 0.5),
    "mirrored": lambda image, rng: ImageOps.mirror(image),
    "turned": lambda image, rng: image.rotate(90 * int(rng.integers(1, 4)), expand=True),
    "tilted": lambda image, rng: image.rotate(rng.uniform(-6, 6), Image.Resampling.BICUBIC),
    "brightness": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.choice([0.5, 1.5])),
    "contrast": lambda image, rng: ImageEnhance.Contrast(image).enhance(rng.choice([0.5, 1.7])),
    "hue": hue_shifted,
    "text": lambda image, rng: lettered(image, [(0.5, rng.uniform(0.2, 0.9))], 0.13, 220),
    "tiled-text": lambda image, rng: lettered(image, TILES, 0.045, 90),
    "logo": with_logo,
    "border": bordered,
}
KINDS = (*EDITS, "two edits", "three edits")
# A combination takes at most one edit of each family, and applies them in this order.
FAMILIES = (
    ("crop-80", "crop-width", "crop-sides"),
    ("mirrored", "turned"),
    ("grey", "brightness", "contrast", "hue"),
    ("text", "logo", "border"),
    ("halved", "squared"),
    ("jpeg",),
)


def edits_for(kind, rng):
    if kind in EDITS:
        return [kind]
    chosen = np.sort(rng.choice(len(FAMILIES), 2 if kind == "two edits" else 3, replace=False))
    return [str(rng.choice(FAMILIES[family])) for family in chosen]


def text_page(image, rng):
    page, font = Image.new("RGB", (620, 877), "white"), ImageFont.load_default(13)
    draw, letters = ImageDraw.Draw(page), list("eeettaaooiinnsshrdlucmwfgypb      ")
    draw.text((60, 40), "ACME Annual Report", "black", ImageFont.load_default(36))
    for line in range(rng.integers(12, 38)):
        draw.text((60, 110 + 19 * line), "".join(rng.choice(letters, 84)), "black", font)
    return page


def in_frame(image, rng):
    frame = Image.fromarray(np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype="u1"))
    frame = frame.resize((400, 300), Image.Resampling.BICUBIC)
    frame.paste(image.resize((320, 220)), (40, 40))
    return frame


def on_white(image, rng):
    page = Image.new("RGB", (400, 400), "white")
    page.paste(image.resize((150, 150)), (125, 100))
    return lettered(page, [(0.5, 0.9)], 0.13, 255)


# These make different images that share a part.
DECOYS = {
    "page": text_page,
    "frame": in_frame,
    "white": on_white,
    "stamp": lambda image, rng: lettered(image.resize((400, 300)), TILES, 0.045, 200),
}


def write_collection(data, folder, half, shrink, seed):
    """Write originals, decoys and one edited copy of some originals. Return the copies."""
    rng, originals = np.random.default_rng([seed, HALVES.index(half)]), []
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for pattern, most in SOURCES.items():
        for source in sorted(data.glob(pattern)):
            files = np.array_split(sorted(source.iterdir()), 2)[HALVES.index(half)]
            originals += list(files[: round(most / shrink)])
    waiting = [(originals[row], row) for row in rng.permutation(len(originals))]
    for kind, make in list(DECOYS.items()) * round(25 / shrink):
        path, row = waiting.pop()
        make(Image.open(path).convert("RGB"), rng).save(folder / f"{kind}-{row}.jpg", quality=90)
    for path, _ in waiting:
        shutil.copy(path, folder / f"{path.parent.name}-{path.name}")
    copies = {}
    kinds = (*KINDS, *KINDS[-2:]) * round(40 / shrink)
    for kind, (path, row) in zip(kinds, waiting, strict=False):
        image, edits = Image.open(path).convert("RGB"), edits_for(kind, rng)
        for edit in edits:
            image = EDITS[edit](image, rng)
        image.save(folder / (name := f"copy-{row}-{'+'.join(edits)}.jpg"), quality=90)
        copies[name] = kind, f"{path.parent.name}-{path.name}"
    return copies


def run(*words):
    started = time.perf_counter()
    command = [sys.executable, "-m", "mi_dask", *map(str, words), "--workers=1"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout, time.perf_counter() - started


def hashed_groups(paths, most_bits=10):
    """Group by pHash, as imagededup does by default, but in all eight poses."""
    greys = [Image.open(path).convert("L").resize((32, 32), Image.LANCZOS) for path in paths]
    turns = [np.rot90(np.array(greys, float), turn, (1, 2)) for turn in range(4)]
    poses = np.array([*turns, *(turn[..., ::-1] for turn in turns)])
    spectra = dctn(poses, axes=(2, 3))[..., :8, :8].reshape(8, -1, 64)
    signs = np.where(spectra > np.median(spectra, axis=2, keepdims=True), 1, -1).astype("f4")
    labels = connected_components((signs @ signs[0].T).max(axis=0) >= 64 - 2 * most_bits)[1]
    return {path.name: label for path, label in zip(paths, labels, strict=True)}


def score(groups, copies):
    """Return the copies found, by kind, and the other images that share a group with a stranger."""
    found = Counter(
        kind for copy, (kind, of) in copies.items() if groups.get(copy, -1) == groups.get(of, -2)
    )
    members = defaultdict(set)
    for name, group in groups.items():
        members[group].add(copies[name][1] if name in copies else name)
    mixed = [sorted(names) for names in members.values() if len(names) > 1]
    return found, mixed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=HALVES, default=HALVES[1])
    parser.add_argument("--shrink", type=float, default=1, help="divides the number of images")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--source", default="none", help="of `imitate`, or `default`")
    given = parser.parse_args()
    images, index, out = (given.folder / given.half / name for name in ("images", "index", "out"))
    shutil.rmtree(images.parent, ignore_errors=True)
    copies = write_collection(given.data, images, given.half, given.shrink, given.seed)
    paths = sorted(images.iterdir())

    source = [] if given.source == "default" else [f"--source={given.source}"]
    indexing = run("imitate", images, *source, f"--out={index}")[1]
    table, seconds = run("duplicates", index, f"--out={out}")
    groups = {row["image"]: row["group"] for row in csv.DictReader(io.StringIO(table))}
    started = time.perf_counter()
    hashed = hashed_groups(paths)
    times = seconds, time.perf_counter() - started

    scores, others = [score(one, copies) for one in (groups, hashed)], len(paths) - len(copies)
    lines = [["", "images", "`duplicates`", "pHash"], ["---"] * 4]
    for kind, count in Counter(kind for kind, _ in copies.values()).items():
        lines.append([kind, count, *(f"{found[kind] / count:.3f}" for found, _ in scores)])
    lines.append(
        ["all copies", len(copies), *(f"{f.total() / len(copies):.3f}" for f, _ in scores)]
    )
    wrong = (f"{sum(map(len, mixed)) / others:.2%}" for _, mixed in scores)
    lines.append(["others wrongly grouped", others, *wrong])
    lines.append(["ms an image", len(paths), *(f"{1e3 * t / len(paths):.1f}" for t in times)])
    print(*("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n")
    print(f"\n`imitate` took {1e3 * indexing / len(paths):.1f} ms an image. Counted as wrong:")
    print(*(" ".join(names) for names in scores[0][1]), sep="\n")


if __name__ == "__main__":
    main()
