"""The benchmarks work on the CPU, where they check every result, and go on past a failure."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"
EVERY_COLLECTIVE = "all_reduce,all_gather,reduce_scatter,broadcast,reduce,all_to_all,send_recv"

# Stands in for a job's ranks. A contender that is named after a mishap has it in broadcasts.
RANKS = """
import json, sys, time
def report(**fields):
    with open(f"{sys.argv[1]}/reports", "a") as file:
        print(json.dumps(fields), file=file)
for line in open(f"{sys.argv[1]}/plan"):
    for name in line.split()[7:]:
        report(contender=name, doing="running")
        mishap = name if "broadcast" in line else ""
        time.sleep(600 if mishap == "hang" else 0)
        if mishap == "crash":
            sys.exit(3)
        report(series=name, samples=[1.0], wrong=int(mishap == "wrong"))
    report(done=True)
"""

pytestmark = pytest.mark.host


def run(program, *arguments):
    command = [sys.executable, BENCHMARKS / program, "--repetitions=1", "--timeout=40", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_training_on_the_cpu():
    output = run("train.py", "--tiny")
    assert "training resnet (dfccl)" in output
    assert "training gpt (dfccl)" in output


@pytest.mark.parametrize(
    ("suite", "names"),
    [("host", ["dfccl", "dfccl:shareable"]), ("pytorch-host", ["gloo", "dfccl"])],
)
def test_every_collective_on_awkward_buffers(suite, names, tmp_path):
    saved = tmp_path / "results.json"
    choices = [f"--suite={suite}", f"--collective={EVERY_COLLECTIVE}", "--ranks=3"]
    buffers = ["--sizes=10002", "--dtype=bfloat16", "--offset=1"]
    output = run("run.py", *choices, *buffers, f"--json={saved}", f"--build-dir={tmp_path}")
    points = json.loads(saved.read_text())["points"]
    assert [[series["name"] for series in point["series"]] for point in points] == [names] * 7
    assert output.endswith(run("run.py", f"--load={saved}"))


@pytest.mark.parametrize("mishap", ["hang", "crash", "wrong"])
def test_a_failure_costs_one_contender_one_table(mishap, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from measure.cases import Case, Job
    from measure.one_host import Mps
    from measure.results import Results
    from measure.runner import run_job

    cases = [Case("host", 2, collective=name, size=8) for name in ("broadcast", "reduce")]
    plan = dict.fromkeys(cases, (mishap, "dfccl"))
    job = Job("stand-in", 2, plan, [sys.executable, "-c", RANKS], starts_all_ranks=True)
    results = Results()
    run_job(job, results, Mps(), timeout=3)

    assert len(results.failures) == 1
    assert f"broadcast on 2 ranks, 8 B: {mishap}" in results.failures[0]
    assert all(results.points[case].best("dfccl") for case in cases)
    assert [results.points[case].speed_up("dfccl") for case in cases] == [None, 1]
