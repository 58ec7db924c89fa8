#!/usr/bin/env python3
"""Time dfccl beside NCCL, MPI and gloo, check the results, and judge them against the goals.

The exit status is 1 if a case failed or gave wrong values. A missed goal is no failure.
"""

import importlib.util
import os
import platform
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from measure import build, gpu_suites, host_suite, hosts_suites, plots, pytorch_suites, tables
from measure.cases import Job
from measure.one_host import Gpus, Mps, find_gpus
from measure.options import GPU_SUITES, SUITES, Options, parse_options
from measure.results import Results
from measure.runner import run_job


def obstacle(suite: str, options: Options, gpus: Gpus | None) -> str | None:
    """Return what a suite needs and this machine lacks."""
    native = (*GPU_SUITES, "host", "hosts", "hosts-gpu")
    if suite not in native and not importlib.util.find_spec("torch"):
        return "PyTorch"
    on_gpu = suite in (*GPU_SUITES, "hosts-gpu", "pytorch")
    on_gpu |= suite == "training" and not options.tiny
    return "a GPU" if on_gpu and not gpus else None


def choose_suites(options: Options, gpus: Gpus | None) -> list[str]:
    lacking = {s: need for s in options.suite or SUITES if (need := obstacle(s, options, gpus))}
    if lacking and options.suite:
        sys.exit("; ".join(f"{suite} needs {need}" for suite, need in lacking.items()))
    for need in dict.fromkeys(lacking.values()):
        suites = ", ".join(suite for suite in lacking if lacking[suite] == need)
        print(f"Left out for want of {need}: {suites}", file=sys.stderr)
    return [suite for suite in options.suite or SUITES if suite not in lacking]


def jobs(options: Options, gpus: Gpus | None) -> Iterator[Job]:
    suites = options.suite
    if gpus and set(suites) & set(GPU_SUITES):
        yield from gpu_suites.jobs(options, gpus)
    if gpus and "pytorch" in suites:
        yield from pytorch_suites.gpu_jobs(options, gpus)
    if "training" in suites:
        yield from pytorch_suites.training_jobs(options, None if options.tiny else gpus)
    if "host" in suites:
        yield from host_suite.jobs(options)
    if "pytorch-host" in suites:
        yield from pytorch_suites.host_jobs(options)
    if "crowded" in suites:
        yield from pytorch_suites.crowded_jobs(options)
    if "hosts" in suites:
        yield from hosts_suites.host_jobs(options)
    if "hosts-pytorch" in suites:
        yield from hosts_suites.pytorch_jobs(options)
    if gpus and "hosts-gpu" in suites:
        yield from hosts_suites.gpu_jobs(options, gpus)


def build_programs(options: Options) -> None:
    suites = options.suite or SUITES
    if set(suites) & {*GPU_SUITES, "hosts-gpu"}:
        print(build.gpu_program(options.build_dir, options.nccl))
    if set(suites) & {"host", "hosts"}:
        print(build.host_program(options.build_dir))
        for prefix in options.mpi:
            print(build.mpi_program(options.build_dir, host_suite.identify(prefix).name, prefix))


def describe_machine(gpus: Gpus | None) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = {"cpu": model[1] if model else platform.machine()}
    facts["cores"] = str(len(os.sched_getaffinity(0)))
    return facts | ({"gpu": gpus.name, "gpus": str(gpus.count)} if gpus else {})


def measure(options: Options, results: Results) -> None:
    gpus = find_gpus()
    options.suite = choose_suites(options, gpus)
    results.facts |= describe_machine(gpus)
    mps = Mps()
    try:
        # Every program is built before anything is timed.
        for job in [job for job in jobs(options, gpus) if any(job.plan.values())]:
            if options.json:
                results.save(options.json)
            run_job(job, results, mps, options.timeout)
    finally:
        if options.json:
            results.save(options.json)
        mps.stop()


def load(path: Path) -> Results:
    try:
        return Results.load(path)
    except (KeyError, TypeError, ValueError):
        sys.exit(f"{path} is not a file that --json wrote")


def main(arguments: Sequence[str] | None = None) -> int | str:
    options = parse_options(__doc__, arguments)
    # Unwinding stops the ranks and the MPS daemon, and shows what has been measured.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    results = Results()
    try:
        if options.build_only:
            build_programs(options)
        elif options.load:
            results = load(options.load)
        else:
            measure(options, results)
        for path in plots.draw(results, options.plots) if options.plots else []:
            print(f"Drew {path}", file=sys.stderr)
    except subprocess.CalledProcessError as failure:
        return f"{Path(failure.cmd[0]).name} failed with status {failure.returncode}"
    except (ImportError, OSError, subprocess.TimeoutExpired) as failure:
        return str(failure)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        if results.points or results.failures:
            print("\n".join(tables.render(results)))
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
