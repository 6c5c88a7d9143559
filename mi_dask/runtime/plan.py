"""What a job would do, and what that would take."""

from collections.abc import Sequence
from dataclasses import dataclass

WORKER_BYTES = 400_000_000  # Python and the libraries, before any data


@dataclass(frozen=True)
class Estimate:
    """A stage's expected bytes."""

    name: str
    needs: tuple[str, ...] = ()  # earlier stages
    disk: float = 0
    scratch: float = 0  # more disk, while it runs
    memory: float = 0  # for one task


@dataclass(frozen=True)
class Plan:
    folder: str
    stages: list[tuple[Estimate, str]]  # each with "reuse", "compute" or "reuse if unchanged"

    @property
    def disk(self) -> float:
        """The most that the run holds at any time."""
        held = peak = 0.0
        for stage, _ in self.stages:
            held += stage.disk
            peak = max(peak, held + stage.scratch)
        return peak

    @property
    def memory(self) -> float:
        """The most that a worker with one thread needs."""
        return WORKER_BYTES + max((stage.memory for stage, _ in self.stages), default=0)


class UnfinishedError(Exception):
    """A dry run has reached work that remains to be done."""

    def __init__(self, stage: str | None = None) -> None:
        self.stage = stage


def actions(
    projected: Sequence[Estimate], reused: set[str], missing: str | None, stored: set[str]
) -> list[tuple[Estimate, str]]:
    """Stages were checked up to the first `missing` one. Later fingerprints are not yet known."""
    computed, planned = {missing}, []
    for stage in projected:
        if stage.name in reused and stage.name != missing:
            action = "reuse"
        elif stage.name in stored - computed and computed.isdisjoint(stage.needs):
            action = "reuse if unchanged"
        else:
            action = "compute"
            computed.add(stage.name)
        planned.append((stage, action))
    return planned
