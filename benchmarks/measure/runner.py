"""Runs a job's processes under a watchdog, and goes on past the contenders that fail."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from measure.cases import Job, Plan
from measure.one_host import Mps
from measure.results import Results

POLL_SECONDS = 0.05
GRACE_SECONDS = 2
STARTING_PATIENCE = 4
# Each failure costs a timeout and a new start, so a job gives up on a contender at this many.
MAX_FAILURES = 2

Process = subprocess.Popen[bytes]


def stop(processes: Sequence[Process]) -> None:
    """End the processes that still run, and their children."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + GRACE_SECONDS
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, number)
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))


def two_hosts(ranks: int) -> list[dict[str, str]]:
    """Return the variables that put each rank on one of two hosts, and say where they meet."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        place = {"BENCHMARK_RENDEZVOUS": f"tcp://127.0.0.1:{probe.getsockname()[1]}"}
    return [place | {"NCCL_HOSTID": f"host{2 * rank // ranks}"} for rank in range(ranks)]


class Attempt:
    """One start of a job's processes. They report as native/report.h describes."""

    def __init__(self, job: Job, plan: Plan, results: Results, timeout: float) -> None:
        self.job, self.results, self.timeout = job, results, timeout * job.patience
        self.left = dict(plan)
        self.contender, self.doing = "", "starting"
        self.error = ""

    def run(self, env: dict[str, str]) -> str | None:
        """Return what went wrong."""
        job = self.job
        with contextlib.ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-")))
            lines = [case.line(contenders) for case, contenders in self.left.items()]
            (directory / "plan").write_text("".join(lines))
            (directory / "reports").touch()
            command = [*job.command, str(directory), str(job.ranks)]
            each = [[*command, str(rank)] for rank in range(job.ranks)]
            processes: list[Process] = []
            stack.callback(stop, processes)
            places = two_hosts(job.ranks) if job.two_hosts else [{}] * job.ranks
            for rank, words in enumerate([command] if job.starts_all_ranks else each):
                processes.append(
                    subprocess.Popen(
                        words,
                        env=env | places[rank],
                        stdin=subprocess.DEVNULL,
                        preexec_fn=os.setpgrp,
                    )
                )
            return self.watch(processes, directory / "reports")

    def watch(self, processes: Sequence[Process], path: Path) -> str | None:
        heard, unfinished = time.monotonic(), ""
        with path.open() as reports:
            while True:
                time.sleep(POLL_SECONDS)
                # The statuses come first, so that no report of an ended process is missed.
                statuses = [process.poll() for process in processes]
                *lines, unfinished = (unfinished + reports.read()).split("\n")
                for line in lines:
                    self.hear(json.loads(line))
                    heard = time.monotonic()
                if status := next(filter(None, statuses), None):
                    return self.error or f"a process ended with status {status}"
                if None not in statuses:
                    return "the ranks ended early" if self.left else None
                limit = self.timeout * (STARTING_PATIENCE if self.doing == "starting" else 1)
                if time.monotonic() - heard > limit:
                    return f"no progress in {limit:g} s"

    def hear(self, report: dict[str, Any]) -> None:
        if "doing" in report:
            self.contender, self.doing = report["contender"], report["doing"]
        elif "fact" in report:
            self.results.facts[report["fact"]] = " ".join(report["value"].split())
        elif "error" in report:
            self.error = self.error or report["error"]
        elif "series" in report:
            case = next(iter(self.left))
            self.results.add(case, report["series"], report["samples"], report["wrong"])
        else:
            del self.left[next(iter(self.left))]
            self.contender = ""

    def without_culprit(self, *, everywhere: bool) -> Plan:
        """Return what is left to run, less the contender that failed and all its memories."""
        if not self.left or (everywhere and not self.contender):
            return {}
        table = next(iter(self.left)).table
        plan = {}
        for case, contenders in self.left.items():
            if case.table == table or (everywhere and contenders):
                spared = [c for c in contenders if self.contender not in ("", c, c.split(":")[0])]
                if spared:
                    plan[case] = spared
            else:
                plan[case] = contenders
        return plan


def run_job(job: Job, results: Results, mps: Mps, timeout: float) -> None:
    print(f"Running {job.name} with {job.ranks} ranks: {len(job.plan)} cases", file=sys.stderr)
    plan = job.plan
    failures: Counter[str] = Counter()
    while plan:
        attempt = Attempt(job, plan, results, timeout)
        problem = attempt.run(mps.environment(job.sharing) | dict(job.env))
        if problem is None:
            return
        mps.stop(wedged=True)
        if job.optional and attempt.doing == "starting":
            results.facts[f"{job.name} with {job.ranks} ranks"] = f"cannot run here ({problem})"
            return
        culprit = attempt.contender
        failures[culprit] += 1
        everywhere = failures[culprit] >= MAX_FAILURES or attempt.doing == "starting"
        plan = attempt.without_culprit(everywhere=everywhere)
        case = next(iter(attempt.left), f"{job.name} with {job.ranks} ranks")
        rest = f"left out of the rest of the {'job' if everywhere else 'table'}"
        results.fail(
            f"{case}: {culprit or job.name} failed while {attempt.doing} ({problem})"
            + (f"; {rest}" if attempt.left else "")
        )
