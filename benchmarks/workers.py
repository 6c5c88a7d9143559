"""Two workers beside one, start-up included, on a small job and on the main one."""

from collections.abc import Iterator

from measuring import Bench, Row


def rows(bench: Bench) -> Iterator[Row]:
    bench.compile_sr("--graph=cells")
    for count in map(bench.size, (1e6, 5e6)):
        options = f"--patches={count}", "--graph=cells"
        two, one = (
            bench.sr(bench.fresh("workers"), *options, f"--workers={n}")[1].seconds for n in (2, 1)
        )
        yield Row(f"`sr --graph cells`, {count:,} patches, 2 workers", two, "1 worker", one)
    bench.fresh("workers")
