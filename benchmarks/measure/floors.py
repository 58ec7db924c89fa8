"""The least time that a case on a GPU could take, from the floors of the same run."""

from measure.cases import Case
from measure.results import Point, Results

# The suites in which each call is one launch and no rank waits for a time slice.
SUITES = ("collectives", "shareable")
# In these each rank reads its size and writes it. In the others, all ranks together do one once.
SYMMETRIC = ("all_reduce", "all_to_all", "send_recv")


def traffic(case: Case) -> int:
    """Return the bytes moved if each input is read once and each output written once."""
    return case.size * (2 * case.ranks if case.collective in SYMMETRIC else case.ranks + 1)


def bandwidth(floors: Point) -> float | None:
    """Return the bytes that a copy reads and writes in a microsecond."""
    copy = floors.best("copy")
    return 2 * floors.case.size / copy.median if copy else None


def floors_for(results: Results, case: Case) -> Point | None:
    found = (point for point in results.select("floors") if point.case.ranks == case.ranks)
    return next(found, None) if case.suite in SUITES else None


def memory_floor(results: Results, case: Case) -> float | None:
    """Data that stays in the GPU's cache can beat this."""
    floors = floors_for(results, case)
    rate = bandwidth(floors) if floors else None
    gpus = min(case.ranks, int(results.facts.get("gpus", 1)))
    return traffic(case) / gpus / rate if rate else None


def floor(results: Results, case: Case) -> float | None:
    floors = floors_for(results, case)
    launch = floors.best("launch") if floors else None
    memory = memory_floor(results, case)
    return max(launch.median, memory) if launch and memory else None
