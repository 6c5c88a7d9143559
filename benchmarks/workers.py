"""Two workers beside one, start-up included."""

from collections.abc import Iterator

from measuring import Bench, Row


def rows(bench: Bench) -> Iterator[Row]:
    options = f"--patches={bench.size(1e6)}", "--graph=cells"
    two, one = (bench.sr(bench.fresh("workers"), *options, f"--workers={n}")[1] for n in (2, 1))
    yield Row("`sr --patches 1e6 --graph cells`, 2 workers", two.seconds, "1 worker", one.seconds)
    bench.fresh("workers")
