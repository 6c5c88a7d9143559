"""The command `order`, which sorts images by the strength of an attribute."""

import numpy as np

from mi_dask.imitation.queries import read_queries
from mi_dask.ranking.model import RankModel
from mi_dask.report.record import Answer
from mi_dask.settings.ranking import OrderSettings


def order(settings: OrderSettings) -> Answer:
    """Sort images by each attribute of a `rank` run, as `mi-dask order` does.

    Parameters
    ----------
    settings : OrderSettings
        The run, the images and the options.

    Returns
    -------
    Answer
        The columns attribute, image and score. Each attribute's images run from most to least,
        by the global ranker.
    """
    model = RankModel(settings.run)
    attributes = model.chosen(settings.attribute)
    images = read_queries(model, settings.images, settings.landmarks)
    rows = []
    for attribute in attributes:
        scores = model.ranker(attribute).scores(images.points)
        descending = np.argsort(-scores, kind="stable")
        rows += [(attribute, images.names[i], float(scores[i])) for i in descending]
    return Answer(("attribute", "image", "score"), rows, images.skipped, images.notes)
