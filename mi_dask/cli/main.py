"""The `mi-dask` command."""

import atexit
import gc
import inspect
import io
import logging
import shlex
import sys
from functools import partial
from typing import Any

import click

import mi_dask
from mi_dask.cli import interrupts
from mi_dask.cli.help import Command, Group
from mi_dask.cli.options import parameters_of
from mi_dask.errors import InputError, RunError
from mi_dask.settings.common import BatchSettings, Settings

# Every class of settings that the package exports is a command, which runs the function it names.
COMMANDS: list[type[Settings]] = [
    getattr(mi_dask, name) for name in dir(mi_dask) if name.endswith("Settings")
]

_CLUSTER_OPTIONS = {"workers", "scheduler", "scheduler_file"}
_CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


@click.group(cls=Group, context_settings=_CONTEXT)
@click.version_option(package_name="mi-dask")
def main() -> None:
    """Enlarge images, search and group collections, and rank images by attributes.

    mi-dask learns from something expensive, such as a sharp image or a deep network, a metric for
    something cheap. It runs on Dask and Zarr, on a laptop or a cluster, and needs no GPU. Run an
    interrupted command again to resume it.

    Example: mi-dask sr --patches 5e4
    """


def _invoke(
    kind: type[Settings],
    config: str | None,
    dry_run: bool = False,
    detach: bool = False,
    **options: Any,
) -> None:
    # Imports make many lasting objects, and searching those for garbage slows a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from mi_dask.cli import display  # not before --help has had its turn
    from mi_dask.store.storage import explaining_store_errors, redact

    logging.disable(logging.CRITICAL)  # libraries log, with tracebacks, what is explained below
    interrupts.heed()
    try:
        with explaining_store_errors():
            status = _run(_settings(kind, config, options), dry_run, detach)
        sys.exit(status)
    except (InputError, RunError) as error:
        click.echo(f"error: {display.printable(redact(error))}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        click.echo("interrupted. Run the same command to resume.", err=True)
        sys.exit(1)


def _settings(kind: type[Settings], config: str | None, options: dict[str, Any]) -> Settings:
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if not config:
        return kind(**given)
    from mi_dask.cli.config import read_config

    overridden = given.keys() | (_CLUSTER_OPTIONS if _CLUSTER_OPTIONS & given.keys() else set())
    return kind(**read_config(config, kind, overridden), **given)


def _run(settings: Settings, dry_run: bool, detach: bool) -> int:
    from mi_dask.cli import display
    from mi_dask.inputs.tables import write_csv
    from mi_dask.report.tables import score_table

    function = getattr(mi_dask, settings.function or settings.command)
    if dry_run:
        display.print_plan(function.plan(settings))
        return 0
    if detach:
        click.echo(folder := function.submit(settings))
        click.echo(f"submitted. Follow it with: mi-dask status {shlex.quote(folder)}", err=True)
        return 0
    if isinstance(settings, mi_dask.StatusSettings):
        display.print_status(function(settings))
        return 0
    if isinstance(settings, BatchSettings):
        with display.showing_progress() as progress:
            outcome = function(settings, progress=progress)
    else:
        outcome = function(settings)
        skipped = (f"skipped {name}: {reason}" for name, reason in outcome.skipped.items())
        for note in (*outcome.notes, *skipped):
            click.echo(display.printable(f"note: {note}"), err=True)
    if isinstance(outcome, mi_dask.Report):
        if outcome.results:
            display.print_table(score_table(outcome.results))
        click.echo(display.printable(f"report: {outcome.folder}/report.html"), err=True)
    else:
        text = io.StringIO()
        write_csv(text, [outcome.header, *outcome.rows])
        click.echo(text.getvalue().encode(errors="surrogateescape"), nl=False)
    if outcome.skipped:
        click.echo(f"skipped files: {len(outcome.skipped)}", err=True)
    return 1 if outcome.skipped else 0


for _kind in COMMANDS:
    main.add_command(
        Command(
            _kind.command,
            params=list(parameters_of(_kind)),
            callback=partial(_invoke, _kind),
            help=inspect.getdoc(_kind),
        )
    )
