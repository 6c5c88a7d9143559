"""The end of every job: its report, and tidying the run."""

from collections.abc import Sequence
from typing import Any

from mi_dask.report.page import Section, write_page
from mi_dask.report.record import Report, Result, write_report
from mi_dask.runtime.cluster.checks import versions
from mi_dask.runtime.run import Run
from mi_dask.settings.common import BatchSettings
from mi_dask.store.storage import redact


def finish(
    run: Run,
    settings: BatchSettings,
    results: Sequence[Result],
    details: dict[str, Any],
    sections: Sequence[Section] = (),
) -> Report:
    run.before_replacing()
    report = Report(
        command=settings.command,
        folder=redact(run.folder),
        settings={name: _public(value) for name, value in settings.model_dump().items()},
        versions=versions(),
        seconds=round(run.elapsed(), 2),
        stages=[
            {"name": s.name, "seconds": s.seconds, "reused": s.reused, "bytes": s.size}
            for s in run.stages
        ],
        results=list(results),
        details=details,
        notes=run.notes,
        skipped=run.skipped,
    )
    write_report(run.folder, report)
    write_page(run.folder, report, sections)
    run.drop_superseded()
    return report


def _public(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_public(item) for item in value]
    return redact(value) if isinstance(value, str) else value
