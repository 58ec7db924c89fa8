"""The results as text."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from measure import floors, goals
from measure.cases import format_size
from measure.results import Point, Results, Series

LEGEND = (
    "Times are median microseconds per call, then the samples' range over the median, then the\n"
    "peer's best variant: for NCCL, its cap on blocks. x is the fastest peer's time over dfccl's."
)


def align(rows: Sequence[Sequence[str]], side: str = ">") -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{side}{width}}" for cell, width in zip(row, widths, strict=True))
        yield "  ".join(["", *cells]).rstrip()


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.{2 if value < 100 else 0}f}"


def timing(point: Point, family: str) -> str:
    series: Series | None = point.best(family)
    if series is None:
        return "WRONG" if any(s.family == family for s in point.series.values()) else "-"
    variant = f" /{series.variant}" if series.variant else ""
    return f"{number(series.median)} {series.spread:4.0%}{variant}"


def all_families(points: Sequence[Point]) -> list[str]:
    names = dict.fromkeys(s.family for point in points for s in point.series.values())
    return sorted(names, key=lambda name: not name.startswith("dfccl"))


def by_size(results: Results, points: Sequence[Point]) -> Iterator[str]:
    columns = {"size": [format_size(point.case.size) for point in points] + ["mean"]}
    for family in all_families(points):
        columns[family] = [timing(point, family) for point in points] + [""]
    for name in goals.families(points):
        ratios = [point.speed_up(name) for point in points]
        if any(ratios):
            mean = geometric_mean(filter(None, ratios))
            columns[name.replace("dfccl", "x")] = [number(ratio) for ratio in [*ratios, mean]]
    least = [floors.floor(results, point.case) for point in points]
    if any(least):
        columns["floor"] = [*map(number, least), ""]
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    has_mean = len(points) > 1 and any(rows[-1][1:])
    return align(rows if has_mean else rows[:-1])


def by_series(point: Point) -> Iterator[str]:
    """Lay out a lone case, which may have too many series for one line."""
    rows = []
    for family in all_families([point]):
        ratio = point.speed_up(family) if family.startswith("dfccl") else None
        rows.append([family, timing(point, family), f"x {ratio:.2f}" if ratio else ""])
    return align(rows, "<")


def floor_table(points: Sequence[Point]) -> Iterator[str]:
    rows = [["ranks", "launch", "launch and sync", "copy, GB/s read and written"]]
    for point in points:
        rate = floors.bandwidth(point)
        launches = [timing(point, family) for family in ("launch", "launch+sync")]
        rows.append([str(point.case.ranks), *launches, number(rate and rate / 1e3)])
    return align(rows)


def cost_table(points: Sequence[Point]) -> Iterator[str]:
    titles = {aspect: title for aspect, (title, _) in goals.COSTS.items()}
    titles["linger_us"] = "device sync after a polled call, us"
    rows = [["dfccl / NCCL", *(f"{point.case.ranks} ranks" for point in points)]]
    for aspect, title in titles.items():
        pairs = [[p.best(f"{library} {aspect}") for library in ("dfccl", "nccl")] for p in points]
        cells = [" / ".join(number(s.median if s else None) for s in pair) for pair in pairs]
        rows.append([title, *cells])
    return align(rows)


def render(results: Results) -> Iterator[str]:
    """Yield the lines, with what matters most at the end."""
    yield "; ".join(f"{name}: {value}" for name, value in results.facts.items())
    yield LEGEND
    special = {"floors": floor_table, "costs": cost_table}
    tables: dict[str, list[Point]] = {}
    for case, point in results.points.items():
        if case.suite not in special:
            tables.setdefault(case.table, []).append(point)
    for title, points in tables.items():
        case = points[0].case
        detail = f", {case.dtype}" if case.size else ""
        detail += f", offset {case.offset}" if case.offset else ""
        if len(points) > 1 or case.suite in floors.SUITES:
            yield from [f"\n{title}{detail}", *by_size(results, points)]
        else:
            yield from [f"\n{case}{detail}", *by_series(points[0])]
    for suite, table in special.items():
        if points := results.select(suite):
            yield from [f"\n{suite}", *table(points)]
    verdicts = list(goals.judge(results))
    if verdicts:
        rows = [["met" if v.met else "MISSED", v.case, v.measured, v.goal] for v in verdicts]
        yield "\ngoals, over the points that were run"
        yield from align([["", "case", "measured", "goal"], *rows], "<")
    if results.failures:
        yield "\nfailures"
        yield from (f"  {failure}" for failure in results.failures)
