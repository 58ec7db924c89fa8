#!/usr/bin/env python3
"""Build the all-reduce benchmark against the installed dfccl, and run it beside NCCL."""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import importlib
import json
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from one_host import (
    NCCL_BLOCKS_PER_GPU,
    NCCL_CAPS_FOR_TWO,
    NCCL_LIBRARY,
    add_nccl_option,
    mps,
    nccl_variables,
)

SOURCES = Path(__file__).resolve().parent
BUILD = SOURCES.parent / "build" / "benchmarks"


def rank_counts(text: str) -> list[int]:
    """Parse a list such as 2,4,8 into ascending order."""
    counts = sorted({int(item) for item in text.split(",")})
    if counts[0] < 1 or counts[-1] > 64:
        message = "rank counts run from 1 to 64"
        raise argparse.ArgumentTypeError(message)
    return counts


def parse_arguments() -> argparse.Namespace:
    """Read the command line. The program itself checks the values that are passed on."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add_nccl_option(parser)
    add("--ranks", type=rank_counts, default="2,4,8", metavar="LIST", help="default: 2,4,8")
    add("--sizes", metavar="LIST", help="such as 1K,1000004,16MiB (default: 1K to 256M by 4x)")
    add("--repetitions", metavar="N", help="timed runs per size and library (default: 7)")
    add("--timeout", metavar="SECONDS", help="for each rank count (default: 60)")
    add("--dfccl-only", action="store_true", help="leave NCCL out")
    add("--no-mps", action="store_true", help="let ranks that share a GPU take time slices")
    add("--json", type=Path, metavar="FILE", help="write one line per rank count and size")
    add("--build-only", action="store_true", help="print the program's path; needs no GPU")
    return parser.parse_args()


def find_dfccl() -> tuple[Path, Path]:
    """Return the installed wheel's include and library directories."""
    try:
        dfccl = importlib.import_module("dfccl")
    except ImportError as error:
        sys.exit(f"install the dfccl wheel for {sys.executable} first: {error}")
    return Path(dfccl.include_dir()), Path(dfccl.library_dir())


def build(include_dir: Path, library_dirs: list[Path], nccl: Path | None) -> Path:
    """Return the program, which is named by its sources so that a copy stays valid."""
    units = sorted([*SOURCES.glob("*.cc"), *SOURCES.glob("*.cu")])
    inputs = [*units, *sorted(SOURCES.glob("*.h")), include_dir / "dfccl.h"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    program = BUILD / f"all_reduce-{digest[:12]}"
    if program.exists():
        return program

    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    nvcc = shutil.which("nvcc") or shutil.which(f"{toolkit}/bin/nvcc")
    if not nvcc:
        sys.exit("nvcc is not on PATH or under CUDA_HOME")
    command = [nvcc, "-O2", "-std=c++17", "-arch=all-major", "--threads=0", f"-I{include_dir}"]
    if nccl and (nccl.parent / "include" / "nccl.h").exists():
        command.append(f"-I{nccl.parent / 'include'}")
    # NVIDIA's wheels put the runtime in lib, and their nvcc looks in lib64.
    runtime = Path(nvcc).resolve().parent.parent / "lib"
    command += [f"-L{directory}" for directory in [*library_dirs, runtime]]
    command += [*map(str, units), "-ldfccl", f"-l:{NCCL_LIBRARY}"]
    BUILD.mkdir(parents=True, exist_ok=True)
    unfinished = program.with_suffix(f".{os.getpid()}")
    subprocess.run([*command, "-o", unfinished], check=True)
    return unfinished.replace(program)


def nccl_settings(ranks_per_gpu: int) -> tuple[dict[str, str], list[str]]:
    """Return the variables and the program's flags that NCCL needs on one host."""
    variables = nccl_variables(sharing=ranks_per_gpu > 1)
    if ranks_per_gpu == 1:
        return variables, []
    if ranks_per_gpu == 2:
        return variables, [f"--nccl-ctas={','.join(map(str, NCCL_CAPS_FOR_TWO))}"]
    return {**variables, "NCCL_MAX_CTAS": str(NCCL_BLOCKS_PER_GPU // ranks_per_gpu)}, []


def measure(
    program: Path, env: dict[str, str], arguments: argparse.Namespace, results: Path
) -> None:
    """Run each rank count. The first failure ends all: a killed rank can wedge MPS."""
    gpus = int(subprocess.check_output([program, "--count-gpus"], env=env, timeout=60))
    command = [str(program), f"--json={results}"]
    for name in ("sizes", "repetitions", "timeout"):
        if (value := getattr(arguments, name)) is not None:
            command.append(f"--{name}={value}")
    if arguments.dfccl_only:
        command.append("--dfccl-only")

    with contextlib.ExitStack() as stack:
        under_mps = False
        for ranks in arguments.ranks:
            if ranks > gpus and not under_mps and not arguments.no_mps:
                env = stack.enter_context(mps(env))
                under_mps = True
                print("Ranks share a GPU under MPS.\n", flush=True)
            variables, flags = nccl_settings(math.ceil(ranks / gpus))
            subprocess.run([*command, f"--ranks={ranks}", *flags], env=env | variables, check=True)
            print(flush=True)


def summarize(results: Path) -> None:
    """Print the geometric mean over all rank counts and sizes, if NCCL took part."""
    rows = [json.loads(line) for line in results.read_text().splitlines()]
    if ratios := [row["ratio"] for row in rows if "ratio" in row]:
        print(
            f"overall: {statistics.geometric_mean(ratios):.2f} times the speed of "
            f"NCCL {rows[0]['nccl_version']} (geometric mean of {len(ratios)} cases, "
            f"from {min(ratios):.2f} to {max(ratios):.2f})"
        )


def main() -> None:
    """Build, measure and summarize."""
    arguments = parse_arguments()
    # Unwinding stops the MPS daemon.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    include_dir, library_dir = find_dfccl()
    library_dirs = [arguments.nccl, library_dir] if arguments.nccl else [library_dir]
    program = build(include_dir, library_dirs, arguments.nccl)
    if arguments.build_only:
        print(program)
        return
    search_path = filter(None, [*map(str, library_dirs), os.environ.get("LD_LIBRARY_PATH")])
    env = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(search_path)}
    with tempfile.TemporaryDirectory() as scratch:
        results = arguments.json or Path(scratch, "results.jsonl")
        results.write_text("")
        measure(program, env, arguments, results)
        summarize(results)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(f"{Path(failure.cmd[0]).name} failed with status {failure.returncode}")
    except (OSError, subprocess.TimeoutExpired) as failure:
        sys.exit(str(failure))
