"""What a job tells its caller while it runs."""

import logging

logger = logging.getLogger("mi_dask")


class Progress:
    """Sends everything to the `mi_dask` logger. Subclass it to draw progress instead."""

    def start(self, label: str, total: int) -> None:
        """A step of `total` tasks begins."""
        logger.info("%s", label)

    def advance(self, share: float) -> None:
        """One of its tasks has ended, `share` times as costly as the average one."""

    def say(self, message: str) -> None:
        logger.info("%s", message)

    def warn(self, message: str) -> None:
        logger.warning("%s", message)
