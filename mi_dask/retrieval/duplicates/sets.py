"""The images that are searched for copies: an index's, and those of a second set."""

from dataclasses import dataclass
from typing import Self

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.inputs.collection import Collection, paths_under
from mi_dask.inputs.listing import ImageFile, folders_of, list_images
from mi_dask.numeric import Array
from mi_dask.pixels.ranges import RangeRule
from mi_dask.retrieval.model import POINTS, ROWS, CollectionModel
from mi_dask.settings.duplicates import DuplicatesSettings
from mi_dask.store.models import load_names, open_manifest
from mi_dask.store.records import load_record, reporting_damage
from mi_dask.store.rows import Rows
from mi_dask.store.storage import locate, redact

INDEXED, AGAINST, BOTH = "run", "against", "both"


@dataclass(frozen=True)
class ImageSets:
    """The indexed images come first, in the order of their points, and then the other set's."""

    folder: UPath  # of the model, whose name is a fingerprint of it
    model: CollectionModel
    points: Rows
    rows: Array  # of each point in its collection
    indexed: list[ImageFile]
    others: Collection  # without the files that are indexed too
    shared: list[str]  # the paths of those

    @classmethod
    def open(cls, settings: DuplicatesSettings) -> Self:
        home, manifest, hold = open_manifest(settings.run, "imitate")
        with reporting_damage(home):
            folder = home / manifest["folder"]
            model, (names, paths) = load_record(folder, CollectionModel), load_names(folder)
            points, rows = hold.rows(folder, POINTS), hold.rows(folder, ROWS)[:]
        if paths is None:
            raise InputError(
                f"{redact(settings.run)} was made from arrays alone, and copies are confirmed on "
                "their pixels. Give IMAGES to `mi-dask imitate` too."
            )
        paths = paths_under(settings.collection, names) if settings.collection else paths
        indexed = [ImageFile(names[row], locate(paths[row])) for row in rows.tolist()]
        if not any(file.path and file.path.exists() for file in indexed):
            raise InputError(
                f"the indexed images, such as {paths[0]}, are gone. If they have moved, give "
                "their folder as --collection."
            )
        if not settings.against:
            return cls(folder, model, points, rows, indexed, Collection("", [], []), [])
        if not all(recipe and not recipe.points for recipe in model.recipes):
            raise InputError(
                f"the features of {redact(settings.run)} came from an array or a table, so they "
                "cannot be computed for --against. Index both sets together instead."
            )
        against, known = Collection.of(list_images(settings.against)), set(paths)
        listed = against.paths or []
        others = against.subset([row for row, path in enumerate(listed) if path not in known])
        return cls(folder, model, points, rows, indexed, others, [p for p in listed if p in known])

    @property
    def files(self) -> list[ImageFile]:
        return [*self.indexed, *(self.others.files or ())]

    @property
    def range_rule(self) -> RangeRule:
        return next((recipe.range_rule for recipe in self.model.recipes if recipe), "usual")

    def inputs(self) -> list[UPath]:
        """Return the folders that workers will read."""
        return [self.folder, *(folder for folder in folders_of(self.files) if folder.exists())]

    def memberships(self) -> list[str]:
        """Return the set that each image is in."""
        shared = set(self.shared)
        own = [BOTH if shared and str(file) in shared else INDEXED for file in self.indexed]
        return own + [AGAINST] * len(self.others)
