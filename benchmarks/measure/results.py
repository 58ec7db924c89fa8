"""What a run has measured, and its form in JSON."""

import json
import statistics
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from measure.cases import Case


@dataclass(frozen=True)
class Series:
    name: str  # A contender, and after a space the aspect if there is one.
    samples: list[float]  # Microseconds per call, unless the aspect names another unit.
    wrong: int

    @property
    def contender(self) -> str:
        return self.name.partition(" ")[0]

    @property
    def aspect(self) -> str:
        return self.name.partition(" ")[2]

    @property
    def library(self) -> str:
        return self.contender.partition(":")[0].partition("/")[0]

    @property
    def variant(self) -> str:
        return self.contender.partition(":")[0].partition("/")[2]

    @property
    def memory(self) -> str:
        return self.contender.partition(":")[2]

    @property
    def family(self) -> str:
        """The name without the variant."""
        return self.name.replace(f"/{self.variant}", "", 1)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The range of the samples, as a share of their median."""
        return (max(self.samples) - min(self.samples)) / self.median if self.median else 0


def fastest(series: Iterable[Series]) -> Series | None:
    """A contender with wrong results has no time."""
    return min((s for s in series if not s.wrong), key=lambda s: s.median, default=None)


@dataclass
class Point:
    case: Case
    series: dict[str, Series] = field(default_factory=dict)

    def best(self, family: str) -> Series | None:
        return fastest(s for s in self.series.values() if s.family == family)

    def rival(self, ours: Series) -> Series | None:
        """Return the fastest peer on plain memory or on the same kind as ours."""
        return fastest(
            s
            for s in self.series.values()
            if s.library != "dfccl" and s.aspect == ours.aspect and s.memory in ("", ours.memory)
        )

    def speed_up(self, name: str) -> float | None:
        ours = self.best(name)
        rival = self.rival(ours) if ours else None
        return rival.median / ours.median if ours and rival else None


@dataclass
class Results:
    facts: dict[str, str] = field(default_factory=dict)
    points: dict[Case, Point] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, case: Case, name: str, samples: list[float], wrong: int) -> None:
        self.points.setdefault(case, Point(case)).series[name] = Series(name, samples, wrong)
        if wrong:
            self.fail(f"{case}: {name} gave {wrong} wrong values")

    def fail(self, message: str) -> None:
        print(f"FAILED {message}", file=sys.stderr)
        self.failures.append(message)

    def select(self, suite: str, collective: str | None = None) -> list[Point]:
        return [
            point
            for case, point in self.points.items()
            if case.suite == suite and collective in (None, case.collective)
        ]

    def save(self, path: Path) -> None:
        def describe(point: Point) -> dict[str, Any]:
            series = [{**asdict(s), "median": s.median} for s in point.series.values()]
            return {"case": asdict(point.case), "series": series}

        points = [describe(point) for point in self.points.values()]
        whole = {"facts": self.facts, "failures": self.failures, "points": points}
        path.write_text(json.dumps(whole) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        whole = json.loads(path.read_text())
        results = cls(whole["facts"], failures=whole["failures"])
        for point in whole["points"]:
            case = Case(**point["case"])
            series = [Series(s["name"], s["samples"], s["wrong"]) for s in point["series"]]
            results.points[case] = Point(case, {s.name: s for s in series})
        return results
