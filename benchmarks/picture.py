"""Draw the README's picture: python benchmarks/picture.py RUN docs/enlarged.png

RUN is a x4 cascade that never saw these photographs, which scikit-image ships: NASA's portrait of
Eileen Collins (public domain), and Rachel Michetti's cup of coffee (CC0).
"""

import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from mi_dask import Upscaler

CROPS = [(data.astronaut(), (120, 300, 360, 460)), (data.coffee(), (220, 150, 460, 310))]
GAP, TITLE = 6, 26


def versions(pixels: np.ndarray, upscaler: Upscaler) -> dict[str, Image.Image]:
    original = Image.fromarray(pixels)
    small = original.resize([side // upscaler.scale for side in original.size], Image.BICUBIC)
    return {
        "input": small.resize(original.size, Image.NEAREST),
        f"bicubic x{upscaler.scale}": small.resize(original.size, Image.BICUBIC),
        f"mi-dask x{upscaler.scale}": Image.fromarray(upscaler.enlarge(np.asarray(small))),
        "original": original,
    }


def main(run: str, path: str) -> None:
    upscaler, (left, top, right, bottom) = Upscaler(run), CROPS[0][1]
    across, down = right - left + GAP, bottom - top + GAP
    sheet = Image.new("RGB", (4 * across - GAP, TITLE + len(CROPS) * down - GAP), "white")
    for row, (pixels, box) in enumerate(CROPS):
        for column, (title, image) in enumerate(versions(pixels, upscaler).items()):
            sheet.paste(image.crop(box), (column * across, TITLE + row * down))
            if row == 0:
                font = ImageFont.load_default(16)
                ImageDraw.Draw(sheet).text((column * across + 2, 3), title, "black", font)
    sheet.save(path, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
