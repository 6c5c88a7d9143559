"""A command's work as a graph of steps, which a run executes and a dry run only reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import count
from operator import getitem
from typing import Any, Generic, TypeVar, cast

from mi_dask.runtime.identity import describe
from mi_dask.runtime.run import Run
from mi_dask.store.rows import Layout

_Result = TypeVar("_Result", covariant=True)
_Value = TypeVar("_Value")


class _Mark(Enum):
    RUN = "stands for the run among a step's arguments"
    SKIPPED = "the result of a step with nothing to do, and of any step that takes that result"


RUN, SKIPPED = _Mark.RUN, cast(Any, _Mark.SKIPPED)

_BLOCK_COPIES = 6  # that a task holds at once

_serials = count()


@dataclass(frozen=True)
class Estimate:
    """An estimate names a stage, and gives the bytes that it is expected to take."""

    name: str
    disk: float = 0
    scratch: float = 0  # more disk, while it runs
    memory: float = 0  # for one task
    is_output: bool = False  # whether it is written anew by every run


class Step(Generic[_Result]):
    """A step defers the call ``function(*arguments)``.

    Steps among the arguments, also inside lists and dicts, are replaced by their results, and
    `RUN` by the run. `after` names steps that must come first although their results are not used.
    A step that stores `stages` gives their estimates, and one that stores rows their `shape`.
    """

    def __init__(
        self,
        function: Callable[..., _Result],
        *arguments: object,
        stages: Sequence[Estimate] = (),
        shape: tuple[int, ...] = (),
        after: "Sequence[Step[Any]]" = (),
    ) -> None:
        self.function, self.arguments, self.stages, self.shape = function, arguments, stages, shape
        self._after, self._serial = after, next(_serials)

    def get(self, name: str | int, shape: tuple[int, ...] = ()) -> "Step[Any]":
        """Return the step whose result is an attribute, or an item, of this one's."""
        return Step(getattr if isinstance(name, str) else getitem, self, name, shape=shape)

    @cached_property
    def key(self) -> str:
        """A digest of the call and of those before it, apart from the user's files."""
        arguments = () if self.function is _same else _replaced(self.arguments, lambda s: s.key)
        return describe((self.function, arguments))

    def steps(self) -> "list[Step[Any]]":
        """Return this step and all that it needs, in the order in which they were made."""
        found, waiting = {self: None}, [self]
        while waiting:
            needs = list((step := waiting.pop())._after)
            _replaced(step.arguments, needs.append)
            waiting += [step for step in dict.fromkeys(needs) if step not in found]
            found |= dict.fromkeys(needs)
        return sorted(found, key=lambda step: step._serial)

    def inputs(self) -> list[object]:
        """Return what was `given` to these steps."""
        return [step.arguments for step in self.steps() if step.function is _same]

    def execute(self, run: Run, finished: Callable[["Step[Any]"], None] | None = None) -> _Result:
        """Run all the steps in order, and tell `finished` of each."""
        results: dict[Step[Any], Any] = {}
        for step in self.steps():
            arguments = [run if one is RUN else one for one in step.arguments]
            arguments = _replaced(arguments, results.__getitem__)
            is_skipped = any(argument is SKIPPED for argument in arguments)
            results[step] = SKIPPED if is_skipped else step.function(*arguments)
            if finished:
                finished(step)
        return results[self]  # type: ignore[no-any-return]


def given(value: _Value) -> Step[_Value]:
    """Mark a value as the user's files, which may change without changing what a stage stores."""
    return Step(_same, value)


def rows_estimate(name: str, rows: int, width: int) -> Estimate:
    """Return the estimate of a stage that stores float32 rows, a block at a time."""
    return Estimate(name, 4 * rows * width, 0, block_bytes(rows, width))


def block_bytes(rows: int, width: int) -> float:
    """Return the memory that a task needs for a block of float32 rows."""
    return _BLOCK_COPIES * 4 * width * min(rows, Layout.of(rows, 4 * width).block)


def _same(value: _Value) -> _Value:
    return value


def _replaced(value: Any, replace: Callable[[Step[Any]], Any]) -> Any:
    if isinstance(value, Step):
        return replace(value)
    if type(value) is dict:
        return {key: _replaced(item, replace) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, replace) for item in value)
    return value
