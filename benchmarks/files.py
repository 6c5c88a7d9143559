"""The PSNR on Set5 of files that `upscale` writes, with the seconds that the command takes."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from measuring import Bench, Row, command
from PIL import Image

from mi_dask.superres.methods.resize import crop_to_multiple, enlarge_bicubic, shrink


def rows(bench: Bench) -> Iterator[Row]:
    os.environ["MI_DASK_CACHE"] = str(bench.fresh("cache"))
    for scale in (2, 3, 4):
        yield _row(bench, f"built-in x{scale}, first use", scale, "png")
    yield _row(bench, "built-in x2, JPEG 90", 2, 90)
    yield _row(bench, "built-in x3, JPEG 90", 3, 90)

    run = bench.folder / "cascade"
    report, _ = bench.sr(run, f"--patches={bench.size(2e7)}", "--method=anchored,cascade")
    work = f"T91 cascade, reported as {report.value('Set5', 'cascade', 'psnr'):.2f} dB"
    for form in ("tif", "png", 50):
        yield _row(bench, f"{work}, {form}", 3, form, f"--model={run}")
    options = f"--patches={bench.size(5e6)}", "--method=cascade", "--jpeg=50"
    bench.sr(run := bench.fresh("jpeg"), *options)
    yield _row(bench, "T91 cascade for JPEG 50, 50", 3, 50, f"--model={run}")


def _row(bench: Bench, work: str, scale: int, form: str | int, *options: str) -> Row:
    """`form` is tif for 16-bit RGB, png for 8-bit RGB, or a JPEG's quality."""
    (folder := bench.fresh("small")).mkdir()
    truths = {}
    for path in (bench.data / "sr/Set5").iterdir():
        bands = [crop_to_multiple(band, scale) for band in np.moveaxis(_read(path), 2, 0)]
        truths[path.stem] = np.dstack(bands)
        _write(folder / path.stem, np.dstack([shrink(band, scale) for band in bands]), form)
    options += (f"--scale={scale}", "--format=tiff", f"--out={(out := bench.fresh('large'))}")
    seconds = command("upscale", folder, *options).seconds

    own, bicubic = [], []
    for path in folder.iterdir():
        truth, (output,) = truths[path.stem], out.glob(f"{path.stem}.*")
        own.append(_psnr(_luma(_read(output)), truth, scale))
        bicubic.append(_psnr(enlarge_bicubic(_luma(_read(path)), scale), truth, scale))
    return Row(work, seconds, note=f"{np.mean(own):.2f} dB; bicubic {np.mean(bicubic):.2f}")


def _write(stem: Path, pixels: np.ndarray, form: str | int) -> None:
    if form == "tif":
        tifffile.imwrite(f"{stem}.tif", np.uint16(np.round(65535 * pixels.clip(0, 1))))
        return
    image = Image.fromarray(np.uint8(np.round(255 * pixels.clip(0, 1))))
    image.save(f"{stem}.png") if form == "png" else image.save(f"{stem}.jpg", quality=form)


def _read(path: Path) -> np.ndarray:
    is_tiff = path.suffix.startswith(".tif")
    pixels = tifffile.imread(path) if is_tiff else np.asarray(Image.open(path).convert("RGB"))
    return pixels / np.iinfo(pixels.dtype).max


def _luma(pixels: np.ndarray) -> np.ndarray:
    return (pixels @ [65.481, 128.553, 24.966] + 16) / 255


def _psnr(luma: np.ndarray, truth: np.ndarray, scale: int) -> float:
    misses = np.round(255 * luma.clip(0, 1)) - np.round(255 * _luma(truth))
    return 10 * np.log10(255**2 / np.mean(misses[scale:-scale, scale:-scale] ** 2))
