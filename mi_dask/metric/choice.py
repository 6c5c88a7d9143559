"""The hyperparameters of a metric, and the outcome of choosing among several."""

from dataclasses import dataclass
from typing import NamedTuple


class Choice(NamedTuple):
    """A choice holds the hyperparameters of one candidate metric."""

    neighbors: int | None  # None where there is no graph
    scaling: str
    ridge: float
    kernel_neighbors: int | None = None
    kernel_ridge: float | None = None  # None for a linear metric
    # For a kernel layer that predicts the source: its share of the squared distances, and whether
    # the rows that it learns from get the source's own values.
    source_weight: float | None = None
    source_rows: bool = False

    @property
    def method(self) -> str:
        return "mi" if self.kernel_ridge is None else "mi-kernel"


@dataclass(frozen=True)
class Selection:
    """A selection holds the chosen candidate, and the cross-validated score of each one tried."""

    choice: Choice
    scores: dict[Choice, float]  # empty if there were too few rows to hold any out
    cosine: float | None = None  # between the predicted and the true source, on held-out rows
    uncertainty: float = 0.0  # what their predictions' squared distances lack

    def best_score(self, method: str) -> float | None:
        return max((s for c, s in self.scores.items() if c.method == method), default=None)
