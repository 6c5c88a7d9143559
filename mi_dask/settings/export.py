"""The settings of `export`."""

from typing import Annotated

from mi_dask.settings.common import Settings
from mi_dask.settings.fields import AsPath, Shown
from mi_dask.settings.runs import RunFolder


class ExportSettings(Settings):
    """Write an index's embeddings for pandas, faiss or UMAP, or a trained network as ONNX.

    For a run of `imitate`, FILE ends in .parquet, .zarr or .npy. The last gets its names beside it,
    in NAME.names.csv. For a run of `sr --method network`, it ends in .onnx.

    Example: mi-dask export runs/photos photos.parquet
    """

    command = "export"
    arguments = ("run", "file")

    run: RunFolder
    file: Annotated[str, AsPath, Shown("FILE", is_path=True)]

    overwrite: bool = False
    """Replace FILE if it exists."""
