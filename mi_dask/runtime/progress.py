"""The interface through which a running job reports to its caller."""

import logging

logger = logging.getLogger("mi_dask")


class Progress:
    """Receive a job's progress and messages, and send them to the `mi_dask` logger.

    Subclass it to draw progress instead, and pass an instance to a batch command.
    """

    def start(self, label: str, total: int) -> None:
        """Report that a step begins.

        Parameters
        ----------
        label : str
            What the step does.
        total : int
            The number of its tasks.
        """
        logger.info("%s", label)

    def advance(self, share: float) -> None:
        """Report that one task of the current step has ended.

        Parameters
        ----------
        share : float
            The task's cost relative to the step's average task, so that a step's sum to `total`.
        """

    def say(self, message: str) -> None:
        """Report a fact, such as the run's folder.

        Parameters
        ----------
        message : str
            The text, which is logged at the level INFO.
        """
        logger.info("%s", message)

    def warn(self, message: str) -> None:
        """Report a problem that does not stop the job, such as a skipped file.

        Parameters
        ----------
        message : str
            The text, which is logged at the level WARNING.
        """
        logger.warning("%s", message)
