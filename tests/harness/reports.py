"""Reading what `dfccl status` and a trace say."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


def status(*arguments):
    command = [sys.executable, "-m", "dfccl", "status", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def job_of(pid):
    done = status(pid, "--json")
    assert done.returncode == 0, done.stderr
    [job] = json.loads(done.stdout)["jobs"]
    return job


class Slice(NamedTuple):
    process: str
    track: str
    name: str
    start: float
    end: float
    args: dict


def read_trace(path):
    """Return a trace's slices, in the order of the file."""
    events = json.loads(Path(path).read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if "name" in e.get("args", {})}
    return [
        Slice(
            names[e["pid"], 0],
            names[e["pid"], e["tid"]],
            e["name"],
            e["ts"],
            e["ts"] + e["dur"],
            e.get("args", {}),
        )
        for e in events
        if e["ph"] == "X"
    ]
