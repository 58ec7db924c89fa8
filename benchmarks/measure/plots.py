"""The results as pictures: time against size, and the speed-up below it."""

import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from measure import floors, goals
from measure.cases import format_size
from measure.results import Point, Results
from measure.tables import all_families

COLOURS = {
    "dfccl": "#0072b2",
    "nccl": "#d55e00",
    "gloo": "#d55e00",
    "openmpi": "#d55e00",
    "mpich": "#009e73",
    "intelmpi": "#cc79a7",
}
MAX_TICKS = 5


def style(family: str) -> dict[str, Any]:
    library, _, memory = family.split()[0].partition(":")
    line = {"linestyle": "--", "marker": "s"} if memory else {"linestyle": "-", "marker": "o"}
    return {"color": COLOURS.get(library), "markersize": 3.5, "label": family, **line}


def draw_times(axes: Any, results: Results, points: Sequence[Point]) -> None:
    for family in all_families(points):
        found = [(point.case.size, series) for point in points if (series := point.best(family))]
        sizes = [size for size, _ in found]
        (line,) = axes.plot(sizes, [series.median for _, series in found], **style(family))
        low, high = ([end(series.samples) for _, series in found] for end in (min, max))
        axes.fill_between(sizes, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    least = {p.case.size: floor for p in points if (floor := floors.floor(results, p.case))}
    if least:
        axes.plot(list(least), list(least.values()), ":", color="gray", label="floor")
    axes.set_yscale("log")
    axes.set_title(f"{points[0].case.ranks} ranks")


def draw_speed_ups(axes: Any, points: Sequence[Point]) -> None:
    for name in goals.families(points):
        ratios = {p.case.size: ratio for p in points if (ratio := p.speed_up(name))}
        axes.plot(list(ratios), list(ratios.values()), **style(name))
    axes.axhline(1, color="gray", linewidth=0.8)
    axes.set_xscale("log", base=2)
    sizes = [point.case.size for point in points]
    ticks = sizes[:: -(len(sizes) // MAX_TICKS + 1)]
    axes.set_xticks(ticks, [format_size(size) for size in ticks])
    axes.minorticks_off()


def draw(results: Results, directory: Path) -> Iterator[Path]:
    """Write a picture for each suite and collective that has several sizes, and yield its path."""
    figures = importlib.import_module("matplotlib.figure")
    directory.mkdir(parents=True, exist_ok=True)
    groups: dict[tuple[str, str], dict[int, list[Point]]] = {}
    for case, point in results.points.items():
        by_ranks = groups.setdefault((case.suite, case.collective), {})
        by_ranks.setdefault(case.ranks, []).append(point)
    for (suite, collective), by_ranks in groups.items():
        columns = [points for points in by_ranks.values() if len(points) > 1]
        if not columns:
            continue
        figure = figures.Figure((1.5 + 3.5 * len(columns), 6), layout="constrained")
        top, bottom = figure.subplots(
            2, len(columns), sharex="col", sharey="row", squeeze=False, height_ratios=[2, 1]
        )
        for times, speed_ups, points in zip(top, bottom, columns, strict=True):
            draw_times(times, results, points)
            draw_speed_ups(speed_ups, points)
            times.grid(alpha=0.25)
            speed_ups.grid(alpha=0.25)
        top[0].set_ylabel("µs per call: median and range")
        top[0].legend(fontsize="small")
        bottom[0].set_ylabel("speed-up")
        bottom[0].set_ylim(bottom=0)
        facts = results.facts
        on_host = suite in ("host", "pytorch-host", "crowded", "hosts", "hosts-pytorch")
        machine = facts["cpu"] if on_host else f"{facts['gpus']} x {facts['gpu']}"
        figure.suptitle(f"{suite}: {collective} of {columns[0][0].case.dtype}\n{machine}")
        path = directory / f"{suite}-{collective}.png"
        figure.savefig(path, dpi=110)
        yield path
