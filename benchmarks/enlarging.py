"""`upscale` beside FSRCNN and SRCNN, at x3, and its memory on a huge image."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import networks
import numpy as np
import tifffile
from measuring import Bench, Row, command, one_core, side_by_side
from skimage import data

import mi_dask

SCALE, FILES = 3, 24


def rows(bench: Bench) -> Iterator[Row]:
    run = bench.folder / "cascade"
    report, _ = bench.sr(run, f"--patches={bench.size(2e7)}", "--method=anchored,cascade")
    photograph = data.stereo_motorcycle()[0]
    rgb = np.ascontiguousarray(photograph[:360, :640])
    luma = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) / np.float32(255)

    with one_core():
        fast, good = (mi_dask.Upscaler(run, quality=q, threads=1) for q in ("fast", "good"))
        fsrcnn, srcnn = (networks.on_onnxruntime(name, SCALE, 1) for name in ("fsrcnn", "srcnn"))
        opencv = networks.on_opencv("fsrcnn", SCALE)
        own, *peers = side_by_side(
            lambda: fast.enlarge(luma), lambda: fsrcnn(luma), lambda: opencv(luma)
        )
        note = f"Set5 {report.value('Set5', 'anchored', 'psnr'):.2f} dB"
        yield Row("`fast`, 640 x 360 luma", own, "FSRCNN, onnxruntime", peers[0], note)
        yield Row("the same", own, "FSRCNN, OpenCV", peers[1])

        own, peer = side_by_side(lambda: good.enlarge(luma), lambda: srcnn(_bicubic(luma)))
        note = f"Set5 {report.value('Set5', 'cascade', 'psnr'):.2f} dB"
        yield Row("`good`, 640 x 360 luma", own, "SRCNN, onnxruntime", peer, note)

        (folder := bench.fresh("tiffs")).mkdir()
        for number in range(FILES):
            tifffile.imwrite(folder / f"{number}.tif", photograph[number : number + 360, :640])

        def upscale() -> None:
            options = {"model": run, "quality": "fast", "workers": 1, "out": bench.fresh("large")}
            mi_dask.upscale(mi_dask.UpscaleSettings(images=folder, **options))

        own, peer = side_by_side(
            upscale, lambda: _enlarge_files(fsrcnn, folder, bench.fresh("large")), repeats=3
        )
        yield Row(f"`fast`, {FILES} RGB TIFFs to files", own, "FSRCNN, onnxruntime", peer)

    side = int(10_000 / bench.shrink**0.5)
    huge = np.pad(photograph, [(0, side), (0, side), (0, 0)], "symmetric")[:side, :side]
    tifffile.imwrite(path := bench.folder / "huge.tif", huge)
    mi_dask.Upscaler()  # trains the built-in model, if need be
    cost = command("upscale", path, f"--out={bench.fresh('large')}")
    yield Row(f"`good` x2, a {side:,} x {side:,} RGB TIFF", cost.seconds, note=str(cost))
    bench.fresh("large")


def _bicubic(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=SCALE, fy=SCALE, interpolation=cv2.INTER_CUBIC)


def _enlarge_files(network: networks.Network, folder: Path, out: Path) -> None:
    """As OpenCV's dnn_superres treats colour."""
    out.mkdir()
    for path in folder.iterdir():
        small = cv2.cvtColor(tifffile.imread(path), cv2.COLOR_RGB2YCrCb)
        large = _bicubic(small)
        large[..., 0] = cv2.convertScaleAbs(network(small[..., 0] / np.float32(255)), alpha=255)
        tifffile.imwrite(out / path.name, cv2.cvtColor(large, cv2.COLOR_YCrCb2RGB))
