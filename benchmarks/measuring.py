"""What the benchmarks share: their folders, clocks, memory probe and rows of results."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from mi_dask import Report, read_report
from mi_dask.runtime.cluster.local import core_count

CORES = core_count()


class Row(NamedTuple):
    """`ratio` is how many times as fast as the peer mi-dask is."""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float = float("nan")
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


class Footprint(NamedTuple):
    seconds: float
    client: float  # the peak in GB of the command's own process
    worker: float  # of the largest other one
    together: float

    def __str__(self) -> str:
        others = f" (client {self.client:.2f}, a worker {self.worker:.2f})" if self.worker else ""
        return f"{self.together:.2f} GB{others}"


@dataclass(frozen=True)
class Bench:
    data: Path
    folder: Path  # inputs that are slow to make stay here for the next time
    shrink: float  # divides the largest sizes, for a quick trial
    patience: float = 10  # with the main job's peer, in multiples of the job's own time

    def size(self, count: float) -> int:
        return int(count / self.shrink)

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def sr(self, out: Path, *options: object) -> tuple[Report, Footprint]:
        """Train on T91, and score on Set5 and Set14."""
        tests = [f"--test={self.data}/sr/{name}" for name in ("Set5", "Set14")]
        cost = command("sr", f"--train={self.data}/sr/T91", *tests, *options, f"--out={out}")
        return read_report(out), cost

    def compile_sr(self, *options: object) -> None:
        """A small job fills the cache of compiled code, as the peers' first calls do."""
        self.sr(self.fresh("small"), "--patches=1e5", *options)
        self.fresh("small")

    def kept(self, name: str, make: Callable[[], np.ndarray]) -> Path:
        if not (path := self.folder / f"{name}.npy").exists():
            np.save(draft := self.folder / "draft.npy", make())
            draft.rename(path)
        return path


def command(*arguments: object) -> Footprint:
    """Run `mi-dask`, and watch the resident memory of its processes."""
    words = [sys.executable, "-m", "mi_dask", *map(str, arguments)]
    started, peaks = time.perf_counter(), np.zeros(3)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        watched, pause = psutil.Process(process.pid), 0.01
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                own, *others = (p.memory_info().rss for p in (watched, *watched.children(True)))
                peaks = np.maximum(peaks, [own, max(others, default=0), own + sum(others)])
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(pause := min(1.2 * pause, 0.25))
    if process.returncode:
        raise SystemExit(f"this failed: {' '.join(words)}")
    return Footprint(time.perf_counter() - started, *peaks / 1e9)


def once(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def side_by_side(*works: Callable[[], object], repeats: int = 7) -> list[float]:
    """Each one's median time after a first call. They take turns, so drift favours none."""
    rounds = [[once(work) for work in works] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


@contextlib.contextmanager
def one_core():
    """For this process's new threads and children too."""
    from threadpoolctl import threadpool_limits

    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, allowed)


def product_rate() -> float:
    """Floating-point operations a second in a large float32 product, on all cores."""
    square = np.ones((4000, 4000), np.float32)
    return 2 * len(square) ** 3 / side_by_side(lambda: square @ square, repeats=3)[0]
