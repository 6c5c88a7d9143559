"""What training a `rank` model again would drop of its attributes and pairs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from mi_dask.errors import DamagedError
from mi_dask.imitation.overwrite import rows_now
from mi_dask.ranking.comparisons import Comparisons
from mi_dask.ranking.model_format import ranker_folder
from mi_dask.runtime.overwrite import ExistingModel, some_of
from mi_dask.store.rows import load
from mi_dask.store.storage import read_json


def lost_judgements(
    model: ExistingModel, given: Comparisons, methods: Sequence[str]
) -> Iterator[str]:
    """Yield the attributes, pairs and metric that a `rank` model would lose."""
    # The other methods need nothing that every model does not hold.
    if "local-itml" in model.manifest.get("methods", ()) and "local-itml" not in methods:
        yield "the method local-itml"
    folder, (names, rows) = model.folder("folder"), rows_now(model, given.collection)
    for number, name in enumerate((read_json(folder / "record.json") or {}).get("attributes", ())):
        if name not in given.train:
            yield f"the attribute {name}"
            continue
        # A pair that is now judged otherwise was corrected, and not lost.
        with suppress(DamagedError, IndexError):
            pairs = load(ranker_folder(folder, number) / "ordered")
            if len(lost := pairs[~given.train[name].includes(rows[pairs])]):
                example = " and ".join(names[row] for row in lost[0])
                yield some_of(len(lost), len(pairs), f"pairs of the attribute {name}", example)
