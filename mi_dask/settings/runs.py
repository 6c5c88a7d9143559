from typing import Annotated

from mi_dask.settings.common import BatchSettings, Settings
from mi_dask.settings.fields import AsPath, DataRange, Shown

RunFolder = Annotated[str, AsPath, DataRange, Shown("RUN", is_path=True)]


class ImageSettings(BatchSettings):
    data_range: DataRange = None
    """The values of black and white in images of more than 8 bits, such as 4095 or -1024:3071. By
    default, found from each file's samples."""


class ModelSettings(ImageSettings):
    overwrite: bool = False
    """Go on even if the run then loses its model, a method, an attribute or images."""


class StatusSettings(Settings):
    """Show how far a run is, or why it failed. This needs only the run's folder.

    Example: mi-dask status s3://bucket/runs/sr
    """

    command = "status"
    arguments = ("run",)

    run: RunFolder


class CancelSettings(StatusSettings):
    """Stop a run's job, wherever it runs. Its command can resume it later.

    Example: mi-dask cancel s3://bucket/runs/sr
    """

    command = "cancel"
