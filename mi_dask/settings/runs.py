"""The settings of `status` and `cancel`, and those shared by runs that read images."""

from typing import Annotated

from mi_dask.settings.common import BatchSettings, Settings
from mi_dask.settings.fields import AsPath, DataRange, Shown

RunFolder = Annotated[str, AsPath, Shown("RUN", is_path=True)]


class ImageSettings(BatchSettings):
    """These options belong to a batch command that reads images."""

    data_range: DataRange = None
    """The values of black and white in images of more than 8 bits, such as 4095 or -1024:3071. By
    default, found from the samples, and shared by a collection."""


class ModelSettings(ImageSettings):
    """These options belong to a batch command that stores a model."""

    overwrite: bool = False
    """Replace the run even if that loses its model, a method, an attribute or images."""


class StatusSettings(Settings):
    """Show a run's progress, or why it failed.

    This needs only the run's folder, and no cluster.

    Example: mi-dask status s3://bucket/runs/sr
    """

    command = "status"
    arguments = ("run",)

    run: RunFolder


class CancelSettings(StatusSettings):
    """Stop a run's job, wherever it runs.

    Run its command again to resume it.

    Example: mi-dask cancel s3://bucket/runs/sr
    """

    command = "cancel"
