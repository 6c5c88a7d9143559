"""Quality against the number of patches, and the plots of quality against time."""

from collections.abc import Iterator

from matplotlib.figure import Figure
from measuring import Bench, Row

from mi_dask import Report

COUNTS = (5e5, 2e6, 5e6, 2e7, 5e7)
METHODS = ("anchored", "cascade", "ensemble")


def rows(bench: Bench) -> Iterator[Row]:
    reports = []
    for count in COUNTS:
        options = f"--patches={bench.size(count)}", f"--method={','.join(METHODS)}"
        # The topic `enlarging` uses the run of 2e7 patches.
        report, cost = bench.sr(bench.fresh("cascade" if count == 2e7 else "curve"), *options)
        scores = (
            f"{m} {report.value('Set5', m, 'psnr'):.2f} / {report.value('Set14', m, 'psnr'):.2f}"
            for m in METHODS
        )
        yield Row(
            f"`cascade`, {count:.0e} patches", cost.seconds, note=f"{', '.join(scores)}; {cost}"
        )
        reports.append(report)
    plot(reports).savefig(bench.folder / "quality.png", dpi=90)


def training_seconds(report: Report, method: str) -> float:
    layers = [stage["seconds"] for stage in report.stages if stage["name"].startswith("layer")]
    return sum(layers[:1] if method == "anchored" else layers)


def plot(reports: list[Report]) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    training, using = figure.subplots(1, 2, sharey=True)
    for method in METHODS:
        scores = [report.value("Set5", method, "psnr") for report in reports]
        seconds = [training_seconds(report, method) for report in reports]
        training.semilogx(seconds, scores, "o-", label=method)
        using.semilogx([1000 * r.value("Set5", method, "seconds") for r in reports], scores, "o")
    for report, *place in zip(reports, seconds, scores, strict=True):
        label = f"{report.settings['patches']:.0e}".replace("+0", "")
        training.annotate(label, place, (0, 5), textcoords="offset points", ha="center")
    for name, published in {"A+": 32.59, "SRCNN": 32.75, "ESPCN": 33.13, "IA": 33.46}.items():
        for axes in (training, using):
            axes.axhline(published, color="0.8", linewidth=1, zorder=0)
        using.text(1.01, published, name, va="center", transform=using.get_yaxis_transform())
    training.set(xlabel="seconds to train, by patches", ylabel="PSNR on Set5, x3 (dB)")
    training.margins(y=0.1)
    training.legend()
    using.set(xlabel="milliseconds to enlarge an image on one core")
    return figure
