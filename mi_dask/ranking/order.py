import numpy as np

from mi_dask.imitation.queries import read_queries
from mi_dask.ranking.model import RankModel
from mi_dask.report.record import Answer
from mi_dask.settings.ranking import OrderSettings


def order(settings: OrderSettings) -> Answer:
    """Run `mi-dask order`."""
    model = RankModel(settings.run)
    attributes = model.chosen(settings.attribute)
    images = read_queries(model, settings.images, settings.landmarks)
    rows = []
    for attribute in attributes:
        scores = model.ranker(attribute).scores(images.points)
        rows += [
            (attribute, images.names[i], float(scores[i]))
            for i in np.argsort(-scores, kind="stable")
        ]
    return Answer(("attribute", "image", "score"), rows, images.skipped, images.notes)
