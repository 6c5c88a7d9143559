"""The layout of `--help`: commands by what they are for, and the cluster's options apart."""

import click

from mi_dask.settings.common import BatchSettings

# Each heading's commands, in the order of their use. Any that is not named here comes last.
_HEADINGS = {
    "Enlarge images": ("upscale", "sr"),
    "Search and group collections": (
        "imitate",
        "search",
        "group",
        "duplicates",
        "export",
        "features",
        "evaluate",
    ),
    "Rank images by attributes": ("rank", "order", "compare"),
    "Build neighbour graphs": ("graph",),
    "Manage runs": ("status", "cancel"),
}
_CLUSTER = {*BatchSettings.model_fields, "detach"} - {"out", "seed"}


class Group(click.Group):
    """List the commands under headings, each with the whole first paragraph of its help."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        others = sorted(set(self.commands).difference(*_HEADINGS.values()))
        width = max(map(len, self.commands))
        for heading, names in (*_HEADINGS.items(), ("Other commands", others)):
            texts = {name.ljust(width): self.commands[name].help or "" for name in names}
            _write(formatter, heading, [(n, text.split("\n\n")[0]) for n, text in texts.items()])


class Command(click.Command):
    """List the cluster's options under a heading of their own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [one for one in self.get_params(ctx) if isinstance(one, click.Option)]
        for heading, is_cluster in (("Options", False), ("Cluster options", True)):
            rows = (o.get_help_record(ctx) for o in options if (o.name in _CLUSTER) == is_cluster)
            _write(formatter, heading, [row for row in rows if row])


def _write(formatter: click.HelpFormatter, heading: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(heading):
            formatter.write_dl(rows, col_max=22)
