"""A folder as users bring it, and a run of every command on it."""

import os
import shutil

import numpy as np
import tifffile
from click.testing import CliRunner
from PIL import Image
from support import manifold, scene, write_scenes

from mi_dask.cli.main import main

MARKUP = "<img src=x onerror=alert(1)>"
ODD = [f"{MARKUP}.PNG", "=1+1.png", "caf\u00e9 [1], 'x'.JPG", os.fsdecode(b"\xff.png")]


def invoke(*arguments):
    return CliRunner().invoke(main, [str(word) for word in arguments], catch_exceptions=False)


def write_folder(root):
    """The names of the readable images."""
    folder = root / "images"
    write_scenes(folder / "a", range(8))
    other = write_scenes(folder / "b", range(8, 12))
    for seed, name in enumerate(ODD):
        Image.fromarray(scene(20 + seed)).save(other / name)
    shutil.copy(folder / "a/0.png", other / "copy.png")
    colours = Image.fromarray(np.dstack([scene(seed) for seed in range(30, 34)]))
    colours.save(other / "alpha.webp")
    colours.convert("CMYK").save(other / "print.jpg")
    colours.convert("RGB").convert("P").save(other / "palette.bmp")
    Image.new("1", (1, 1)).save(other / "dot.png")
    Image.new("RGB", (40, 40), "white").save(other / "blank.png")
    tifffile.imwrite(other / "deep.tif", scene(40).astype(np.uint16) * 257)
    tifffile.imwrite(other / "float.tiff", scene(41) / np.float32(255))
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.*"))

    for litter in (".DS_Store", "._0.png", "Thumbs.db"):
        (folder / "a" / litter).write_bytes(b"\0\5\26\7")
    (folder / "a/cut.png").write_bytes((folder / "a/1.png").read_bytes()[:300])
    typed = ["a/cut.png", *(name for name in names if ODD[-1] not in name)]
    pairs = np.random.default_rng(0).permutation(np.tile(typed, 8)).reshape(-1, 2)
    lines = [f"{MARKUP};{a};{b};{'<>'[int(a < b)]}\r\n" for a, b in pairs]
    (root / "pairs.csv").write_text("".join(["Attribute;Left;Right;Relation\r\n", *lines]))
    np.save(root / "rows.npy", manifold(50))
    return names


def commands(root, images):
    """In an order in which each finds the model that it needs."""
    cheap = "--target=lbp,colour", "--source=gist"
    pair = images / "a/0.png", images / "a/cut.png"
    return {
        "sr": [f"--train={images}", "--patches=3000", "--method=bicubic,jor-mi,anchored"],
        "upscale": [images, f"--model={root}/sr"],
        "features": [images, "--features=lbp"],
        "imitate": [images, *cheap],
        "search": [root / "imitate", images, f"--html={root}/search.html"],
        "group": [root / "imitate", "--groups=2", f"--html={root}/group.html"],
        "duplicates": [root / "imitate", f"--html={root}/duplicates.html"],
        "export": [root / "imitate", root / "export.parquet"],
        "evaluate": [images, *cheap, "--labels=folders", "--repeats=2", "--method=target,mi"],
        "rank": [images, f"--train={root}/pairs.csv"],
        "order": [root / "rank", images],
        "compare": [root / "rank", *pair],
        "graph": [root / "rows.npy"],
        "status": [root / "graph"],
        "cancel": [root / "graph"],
    }


def run(client, name, words, out):
    is_batch = any(option.name == "scheduler" for option in main.commands[name].params)
    return invoke(
        name, *words, *[f"--scheduler={client.scheduler.address}", f"--out={out}"] * is_batch
    )
