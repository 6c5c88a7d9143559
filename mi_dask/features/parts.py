"""A bag of SIFT words around each landmark of a face (Sandeep, Verma and Jawahar 2014)."""

import hashlib
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mi_dask.errors import InputError, missing_extra
from mi_dask.features.picture import Picture
from mi_dask.features.sift import dense_sift
from mi_dask.neighbors.kmeans import assign
from mi_dask.numeric import Array, unit_sum

WORDS = 100
DLIB_MODEL = "/usr/share/dlib/shape_predictor_68_face_landmarks.dat"

_SIDE, _STEP = 192, 3
_RADIUS = 0.12  # of a part, as a fraction of the landmarks' extent
_ONE_AT_A_TIME = threading.Lock()  # dlib's detector keeps state


def parts(picture: Picture, codebook: Array, landmarks: Array) -> Array:
    """Return a histogram of visual words around each landmark, as (points * WORDS,).

    `codebook` is (WORDS, 128). `landmarks` (points, 2) are x and y, as fractions of the width and
    height.
    """
    grey = picture.grey_within(_SIDE)
    descriptors, centres = dense_sift(grey, _STEP)
    size = np.array(grey.shape[::-1])
    radius = max(_RADIUS * np.ptp(landmarks * size, axis=0).max(), 4 * _STEP)
    inside = (np.abs(landmarks[:, None] - centres) * size <= radius).all(axis=2)
    words = assign(descriptors, codebook)[:, None] == np.arange(WORDS)
    return unit_sum(inside.astype(np.float32) @ words).ravel()


def find_landmarks(picture: Picture, model: str) -> Array:
    """Return the (points, 2) landmarks of the largest face, in the form that `parts` takes.

    Where dlib finds no face, the whole image is taken to be one.
    """
    grey = np.round(255 * np.clip(picture.grey_within(256), 0, 1)).astype(np.uint8)
    height, width = grey.shape
    with _ONE_AT_A_TIME:
        dlib, detect, predict = _load(model)
        faces = detect(grey) or [dlib.rectangle(0, 0, width - 1, height - 1)]
        shape = predict(grey, max(faces, key=lambda face: face.area()))
    return np.array([((at.x + 0.5) / width, (at.y + 0.5) / height) for at in shape.parts()])


def detector_digest(model: str) -> str:
    """Return the hash of a dlib shape predictor's file, after checking that it loads."""
    with _ONE_AT_A_TIME:
        _load(model)  # says what is missing
    return hashlib.sha256(Path(model).read_bytes()).hexdigest()


@cache
def _load(model: str) -> tuple[Any, Any, Any]:
    try:
        import dlib
    except ImportError as error:
        raise missing_extra("parts, without a table as --landmarks,", "faces") from error
    try:
        return dlib, dlib.get_frontal_face_detector(), dlib.shape_predictor(model)
    except RuntimeError as error:
        problem = "is not a dlib shape predictor" if Path(model).exists() else "does not exist"
        raise InputError(
            f"{model} {problem}. Give --landmarks dlib's 68-point model, which Debian ships as "
            "libdlib-data."
        ) from error
