"""The project's goals for speed and cost, and how the results stand against each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from measure import floors
from measure.cases import COLLECTIVES, KIB, MIB, format_size
from measure.gpu_suites import LARGE
from measure.results import Point, Results

NEAR_FLOOR = 1.15
COPY_SHARE = 0.8
LATE_COST = 1.1
DROP_IN_COST = 1.05
# The most that dfccl may take, or None if that is what NCCL takes.
COSTS = {
    "start_ms": ("start-up and a first call, ms", None),
    "first_mib": ("GPU memory per rank, MiB", 128),
    "further_mib": ("GPU memory per further group, MiB", 8),
    "idle_percent": ("idle CPU, % of a core", 1),
}


@dataclass(frozen=True)
class Verdict:
    case: str
    measured: str
    goal: str
    met: bool


def families(points: Sequence[Point]) -> list[str]:
    """Return the names of dfccl's series."""
    every = (series for point in points for series in point.series.values())
    return list(dict.fromkeys(s.name for s in every if s.contender.split(":")[0] == "dfccl"))


def over_floor(results: Results, points: Sequence[Point], name: str) -> float | None:
    pairs = [(point.best(name), floors.floor(results, point.case)) for point in points]
    shares = [ours.median / floor for ours, floor in pairs if ours and floor]
    return geometric_mean(shares) if shares else None


def speed(
    title: str,
    points: Sequence[Point],
    *,
    mean: float = 0,
    least: float = 0,
    near_floor_of: Results | None = None,
) -> Iterator[Verdict]:
    """Judge each of dfccl's series by its speed-ups. A point that it lacks is a miss."""
    for name in families(points):
        ratios = [ratio for point in points if (ratio := point.speed_up(name))]
        if not ratios:
            continue
        average = geometric_mean(ratios)
        measured = f"mean {average:.2f}x, least {min(ratios):.2f}x, {len(ratios)}"
        measured += " points" if len(ratios) == len(points) else f" of {len(points)} points"
        goals = [f"mean {mean:g}x"] if mean else []
        fast = average >= mean
        if near_floor_of and (share := over_floor(near_floor_of, points, name)):
            measured += f", {share:.2f} of floor"
            goals[0] += f" or {NEAR_FLOOR} of floor"
            fast = fast or share <= NEAR_FLOOR
        goals += [f"least {least:g}x"] if least else []
        met = fast and min(ratios) >= least and len(ratios) == len(points)
        yield Verdict(f"{title} ({name})", measured, ", ".join(goals), met)


def sized(points: Sequence[Point], least: int, most: float = float("inf")) -> list[Point]:
    return [point for point in points if least <= point.case.size <= most]


def copy_shares(results: Results) -> Iterator[Verdict]:
    for suite, name in (("collectives", "dfccl:registered"), ("shareable", "dfccl:shareable")):
        for point in sized(results.select(suite, "all_reduce"), LARGE, LARGE):
            ours, floor = point.best(name), floors.memory_floor(results, point.case)
            if ours and floor:
                title = f"{format_size(LARGE)} all_reduce, {point.case.ranks} ranks ({name})"
                share = floor / ours.median
                measured = f"{share:.0%} of copy bandwidth"
                yield Verdict(title, measured, f"{COPY_SHARE:.0%}", share >= COPY_SHARE)


def lateness(results: Results) -> Iterator[Verdict]:
    for point in results.select("late"):
        for name in ("dfccl", "dfccl:registered"):
            punctual, late = point.best(name), point.best(f"{name} late")
            if punctual and late:
                title = f"one of {point.case.ranks} late, {format_size(point.case.size)} ({name})"
                cost = late.median / punctual.median
                measured = f"{cost:.2f} of the time with nobody late"
                yield Verdict(title, measured, f"at most {LATE_COST}", cost <= LATE_COST)


def drop_in(results: Results) -> Iterator[Verdict]:
    for name in ("dfccl", "in-order"):
        pairs = [(point.best("drop-in"), point.best(name)) for point in results.select("drop-in")]
        if ratios := [ours.median / plain.median for ours, plain in pairs if ours and plain]:
            mean = geometric_mean(ratios)
            measured = f"mean {mean:.2f}, most {max(ratios):.2f} of the C ABI's time"
            met = mean <= DROP_IN_COST and len(ratios) == len(pairs)
            yield Verdict(f"the drop-in ({name})", measured, f"mean {DROP_IN_COST}", met)


def costs(results: Results) -> Iterator[Verdict]:
    points = results.select("costs")
    for aspect, (title, most) in COSTS.items():
        figures, met = [], True
        for point in points:
            ours, nccl = point.best(f"dfccl {aspect}"), point.best(f"nccl {aspect}")
            limit = most or (nccl and nccl.median)
            if ours and limit:
                figures.append(f"{ours.median:.1f}" + ("" if most else f"/{limit:.0f}"))
                met = met and ours.median <= limit
        if figures:
            yield Verdict(title, ", ".join(figures), f"at most {most or 'NCCL'}", met)


def judge(results: Results) -> Iterator[Verdict]:
    select = results.select
    yield from speed("all_reduce", select("collectives", "all_reduce"), mean=2, least=1)
    yield from speed("all_reduce", select("shareable", "all_reduce"), mean=1.5, least=1)
    for collective in COLLECTIVES[1:]:
        points = select("collectives", collective)
        yield from speed(collective, points, mean=2, least=1, near_floor_of=results)
    yield from copy_shares(results)
    yield from lateness(results)
    pytorch = select("pytorch", "all_reduce")
    yield from speed("dist.all_reduce up to 1 MiB", sized(pytorch, 0, MIB), mean=3)
    yield from speed("dist.all_reduce above", sized(pytorch, MIB + 1), mean=2)
    yield from speed("polled completion", select("polled"), mean=2)
    yield from speed("without MPS", select("no-mps"), mean=10)
    yield from speed("ResNet-50's gradients", select("gradients"), mean=2)
    for point in select("training"):
        yield from speed(f"training {point.case.mode}", [point], least=1)
    host = select("host", "all_reduce")
    yield from speed("host all_reduce from 32 KiB", sized(host, 32 * KIB), mean=2)
    yield from speed("host all_reduce below", sized(host, 0, 32 * KIB - 1), least=1)
    for size, goal in ((KIB, 10), (16 * MIB, 3)):
        points = sized(select("pytorch-host"), size, size)
        yield from speed(f"PyTorch on the host, {format_size(size)}", points, mean=goal)
    yield from speed("more ranks than cores", select("crowded"), least=1)
    yield from speed("across hosts", select("hosts"), mean=1)
    yield from speed("PyTorch across hosts", select("hosts-pytorch"), mean=2)
    yield from speed("GPUs across hosts", select("hosts-gpu"), mean=1)
    yield from drop_in(results)
    yield from costs(results)
