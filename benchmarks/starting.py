"""How soon a small command is done, once its compiled code is cached."""

from collections.abc import Iterator

from measuring import Bench, Row, command, side_by_side


def rows(bench: Bench) -> Iterator[Row]:
    images, run = bench.data / "collections/ukbench", bench.folder / "index"
    command("imitate", images, f"--out={run}")
    image = next(images.glob("*.jpg"))
    commands = {
        "`--help`": lambda: command("--help"),
        "`upscale`, one 320 x 240 JPEG": lambda: command(
            "upscale", image, f"--out={bench.fresh('large')}"
        ),
        "`search`, one JPEG among 1,000": lambda: command("search", run, image),
    }
    for name, seconds in zip(commands, side_by_side(*commands.values()), strict=True):
        yield Row(name, seconds)
