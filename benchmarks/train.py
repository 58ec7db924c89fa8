#!/usr/bin/env python3
"""Train real models with "nccl" and with "dfccl", and compare their losses and step times.

All ranks share one GPU under MPS. Both backends run in the same processes, and take turns.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from one_host import NCCL_LIBRARY, add_nccl_option, mps, nccl_variables
from training import EXPERIMENTS, RANKS

# Each rank's percentage of the GPU. In training, a rank keeps to its share as it would to its GPU.
GPU_SHARE = {"all_reduce": 100, "resnet": 50, "gpt": 25}


def positive(text: str) -> int:
    if int(text) < 1:
        message = "must be at least 1"
        raise argparse.ArgumentTypeError(message)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add_nccl_option(parser)
    add("--only", action="append", choices=EXPERIMENTS, help="may be repeated (default: all)")
    add("--repetitions", type=positive, default=7, metavar="N", help="timed turns (default: 7)")
    add("--timeout", type=positive, default=120, metavar="SECONDS", help="for each (default: 120)")
    add("--cpu", action="store_true", help="try the program out: tiny models, against gloo")
    return parser.parse_args()


def supervise(ranks: list[subprocess.Popen[bytes]], seconds: int) -> str | None:
    """Wait for the ranks to end, or for the first to fail, and return what went wrong."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        statuses = [rank.poll() for rank in ranks]
        for index, status in enumerate(statuses):
            if status:
                return f"rank {index} ended with status {status}"
        if None not in statuses:
            return None
        time.sleep(0.1)
    return f"not finished after {seconds} s"


def stop(rank: subprocess.Popen[bytes]) -> None:
    """End a rank that is still running. It prints where it was."""
    rank.terminate()
    try:
        rank.wait(5)
    except subprocess.TimeoutExpired:
        rank.kill()


def run(name: str, env: dict[str, str], arguments: argparse.Namespace) -> str | None:
    """Run one experiment in processes of its own, and return what went wrong."""
    env = {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(GPU_SHARE[name])} | env
    with contextlib.ExitStack() as stack:
        store = Path(stack.enter_context(tempfile.TemporaryDirectory()), "store")
        device = "cpu" if arguments.cpu else "cuda:0"
        settings = [str(store), device, str(arguments.repetitions), name]
        ranks = []
        for index in range(RANKS):
            command = [sys.executable, "-u", "-m", "training.rank", str(index), *settings]
            ranks.append(subprocess.Popen(command, env=env))
            stack.callback(stop, ranks[-1])
        return supervise(ranks, arguments.timeout)


def main() -> str | None:
    arguments = parse_arguments()
    # Unwinding stops the ranks and the MPS daemon.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    env = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    search_path = [str(Path(__file__).resolve().parent), env.get("PYTHONPATH")]
    env["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    with contextlib.ExitStack() as stack:
        if arguments.cpu:
            env["CUDA_VISIBLE_DEVICES"] = ""
        else:
            env = {"NCCL_DEBUG": "WARN"} | stack.enter_context(mps(env))
            env |= nccl_variables(sharing=True)
            if arguments.nccl:
                env["LD_PRELOAD"] = str(arguments.nccl / NCCL_LIBRARY)
        for name in arguments.only or EXPERIMENTS:
            if problem := run(name, env, arguments):
                return problem
    return None


if __name__ == "__main__":
    sys.exit(main())
