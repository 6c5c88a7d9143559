"""Dask's scheduler and worker, without the HTTP servers that they otherwise always start.

TLS does not guard those, and they show logs, paths and tasks to every user of the machine.
"""

from typing import Any

import distributed


class Scheduler(distributed.Scheduler):
    def start_http_server(self, *args: Any, **options: Any) -> None:
        """Start nothing."""


class Worker(distributed.Worker):
    def start_http_server(self, *args: Any, **options: Any) -> None:
        """Start nothing."""
