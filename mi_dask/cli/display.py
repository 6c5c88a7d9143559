"""Progress on standard error, and results on standard output."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import click
from rich import progress as bars
from rich.console import Console
from rich.filesize import decimal

from mi_dask.cli import interrupts
from mi_dask.report.tables import Table
from mi_dask.runtime.plan import Plan
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.status import Status

_SECONDS_BETWEEN_LINES = 15


class _Lines(Progress):
    """Print progress for logs: a line as each step starts, and now and then the time left."""

    def start(self, label: str, total: int) -> None:
        interrupts.repeat()
        self._label, self._total, self._done = label, total, 0.0
        self._started = self._printed = time.monotonic()
        self.say(label)

    def advance(self, share: float) -> None:
        interrupts.repeat()
        self._done += share
        now, fraction = time.monotonic(), self._done / self._total
        if now - self._printed >= _SECONDS_BETWEEN_LINES and fraction < 0.999:
            self._printed = now
            left = timedelta(seconds=round((now - self._started) * (1 / fraction - 1)))
            self.say(f"{self._label}: {fraction:.0%}, {left} remaining")

    def say(self, message: str) -> None:
        click.echo(printable(message), err=True)

    def warn(self, message: str) -> None:
        self.say(f"note: {message}")


class _Bars(Progress):
    """Draw progress on a terminal: one bar, which leaves a line if its step took a while."""

    def __init__(self, display: bars.Progress) -> None:
        self._display = display

    def start(self, label: str, total: int) -> None:
        interrupts.repeat()
        for task in self._display.tasks:
            if (task.elapsed or 0) >= 2:
                self.say(f"{task.description}: {timedelta(seconds=round(task.elapsed or 0))}")
            self._display.remove_task(task.id)
        self._task = self._display.add_task(printable(label), total=total)

    def advance(self, share: float) -> None:
        interrupts.repeat()
        self._display.advance(self._task, share)

    def say(self, message: str) -> None:
        self._display.console.out(printable(message), highlight=False)

    def warn(self, message: str) -> None:
        self._display.console.out(f"note: {printable(message)}", style="yellow", highlight=False)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Yield a progress bar if standard error is a terminal, and plain lines otherwise."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        "remaining",
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=3600,
    ) as display:
        yield _Bars(display)


def print_table(table: Table) -> None:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if place < table.labels else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        click.echo("  ".join(cells))


def print_plan(plan: Plan) -> None:
    def size(count: float) -> str:
        return decimal(int(count)) if count >= 1e5 else ""

    rows = [
        [stage.name, action, size(stage.disk), size(stage.scratch), size(stage.memory)]
        for stage, action in plan.stages
    ]
    print_table(Table(["stage", "action", "disk", "scratch", "memory"], rows, labels=2))
    click.echo(printable(f"run folder: {plan.folder}"))
    click.echo(
        f"projected: {size(plan.disk) or 'little'} disk, {size(plan.memory)} memory a worker"
    )


def print_status(status: Status) -> None:
    state, step = status.state, ""
    if status.has_died or status.is_silent:
        state = "stopped without a word. Run its command again to resume"
        if status.state == "queued":
            state = "queued for long. Does the cluster have a free worker?"
    if status.step and status.state != "done":
        step = f"{status.step}, {status.fraction:.0%}"
    if state == "running" and status.remaining:
        step += f", {timedelta(seconds=round(status.remaining))} remaining"
    age = timedelta(seconds=max(round(time.time() - status.updated), 0))
    lines = {
        "command": status.command,
        "state": state,
        "error": status.error,
        "skipped files": str(status.skipped or ""),
        "finished stages": ", ".join(status.stages),
        "step": step,
        "updated": f"{age} ago on {status.host}",
    }
    for name, text in lines.items():
        if text:
            click.echo(printable(f"{name}: {text}"))


def printable(text: str) -> str:
    """Escape terminal codes and undecodable bytes, which file names may contain."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
