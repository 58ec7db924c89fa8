"""Runs tests on processes, which are kept from one test to the next unless it fails."""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path

import pytest

from harness import mps
from harness.process import Process

TESTS = Path(__file__).resolve().parent.parent
EMULATOR = TESTS.parent / "build" / "emulator"

# Seconds without progress after which the library gives up. The CPU may be busy with other work.
PATIENCE = {"host": 60, "emulated": 60, "gpu": 10}
# Seconds for it to say why, and for the other ranks to hear of one's failure.
GRACE = 2


@functools.cache
def has_gpu():
    """Asks in a child, so that pytest's own process stays out of CUDA."""
    program = "from harness import cuda; assert cuda.device_count()"
    probe = [sys.executable, "-c", program]
    return subprocess.run(probe, cwd=TESTS, capture_output=True, timeout=120).returncode == 0


class Pool:
    def __init__(self, use_mps, hosts, netns):
        self.use_mps, self._hosts, self._netns = use_mps, hosts, netns
        self._scratch = tempfile.mkdtemp(prefix="dfccl-")
        self._processes = {}
        self._daemon = None

    def environment(self, backend):
        env = {k: v for k, v in os.environ.items() if not k.startswith("DFCCL_")}
        # NumPy would start a thread per core in every rank.
        env["OPENBLAS_NUM_THREADS"] = env["OMP_NUM_THREADS"] = "1"
        env["DFCCL_TRACE"] = "off"
        if backend == "host":
            env["CUDA_VISIBLE_DEVICES"] = ""
        elif backend == "emulated":
            if not (EMULATOR / "libcuda.so.1").exists():
                pytest.fail("the emulator is missing; run `make emulator`", pytrace=False)
            env.pop("CUDA_VISIBLE_DEVICES", None)
            paths = [str(EMULATOR), env.get("LD_LIBRARY_PATH")]
            env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
        elif self.use_mps:
            self._daemon = self._daemon or mps.Daemon(self._scratch)
            # A client that ends with a kernel resident can take the others with it.
            env = self._daemon.admit(env) | {"DFCCL_ON_ERROR": "raise"}
        return env

    def run(self, job, backend, size, function, arguments):
        """Run a test on every rank, and return the lines that it reported."""
        # Starting more only slows a machine that has no cores to spare.
        count = max(size, min(job.warm, os.cpu_count()))
        processes = [self._process(job, backend, index) for index in range(count)][:size]
        patience = max(job.patience, PATIENCE[backend])
        place = {
            "size": size,
            "backend": backend,
            "mps": self.use_mps,
            "patience": patience,
            "hosts": (job.hosts or self._hosts) * size,
            "directory": tempfile.mkdtemp(dir=self._scratch),
            **job.options,
        }
        run, passed = _Run(job, processes), False
        try:
            passed = run.start(function, arguments, place) and run.watch(patience + GRACE)
            if not passed:
                pytest.fail(run.explain(), pytrace=False)
        finally:
            self._end([processes[index] for index in job.ends] if passed else processes)
        if len(run.skips) == size:
            pytest.skip(run.skips[0])
        return run.reports

    def _process(self, job, backend, index):
        env = job.env(index) if callable(job.env) else job.env
        if host := ((job.hosts or self._hosts) * (index + 1))[index:][:1]:
            if self._netns:
                job = replace(job, prefix=("ip", "netns", "exec", self._netns + host, *job.prefix))
            else:
                env = env | {"NCCL_HOSTID": host, "NCCL_SOCKET_IFNAME": "lo"}
        key = (backend, index, tuple(env.items()), job.prefix, job.pool, job.kind)
        if key not in self._processes:
            env = self.environment(backend) | env
            self._processes[key] = Process(self._scratch, backend, index, env, job)
        return self._processes[key]

    def _end(self, processes):
        self._processes = {k: p for k, p in self._processes.items() if p not in processes}
        for process in processes:
            process.dismiss()
        deadline = time.monotonic() + 2 * GRACE
        stuck = [p for p in processes if p.status(deadline - time.monotonic()) is None]
        for process in stuck:
            process.kill()
        if self._daemon and any(process.status() != 0 for process in processes):
            self._reset()

    def _reset(self):
        """End every process and MPS, which a client's sudden end can leave unusable."""
        daemon, self._daemon = self._daemon, None
        self._end(list(self._processes.values()))
        if daemon:
            daemon.stop()

    def close(self):
        self._reset()
        shutil.rmtree(self._scratch, ignore_errors=True)


class _Run:
    """One test's course on its processes."""

    def __init__(self, job, processes):
        self._job, self._processes = job, processes
        self._running = {}
        self._problems = {}
        self.reports, self.skips = [], []

    def start(self, function, arguments, place):
        for index, process in enumerate(self._processes):
            if not process.connect():
                self._problems[index] = f"did not start; exit status {process.status()}"
                return False
        for index, process in enumerate(self._processes):
            process.output()
            test = (function.__module__, function.__name__, arguments, place | {"index": index})
            process.connection.send(test)
            self._running[process.connection] = index
        return True

    def watch(self, seconds):
        while self._running and (
            ready := wait(self._running, GRACE if self._problems else seconds)
        ):
            for connection in ready:
                self._hear(connection, seconds)
        return not self._running and not self._problems

    def _hear(self, connection, seconds):
        index = self._running[connection]
        try:
            kind, text = connection.recv()
        except (EOFError, ConnectionResetError):
            kind, text = "ended", ""
        if kind == "report":
            self.reports.append(text)
        elif kind != "progress":
            del self._running[connection]
            if kind == "failed":
                self._problems[index] = f"failed\n{text}"
            elif kind == "skipped":
                self.skips.append(text)
            elif kind == "ended" or index in self._job.ends:
                self._check_end(index, seconds)

    def _check_end(self, index, seconds):
        process = self._processes[index]
        process.dismiss()
        status, expected = process.status(seconds), self._job.ends.get(index)
        if expected is None or status != expected:
            self._problems[index] = f"has exit status {status}, in place of {expected}"
        elif not re.search(self._job.says, output := process.output(), re.DOTALL):
            self._problems[index] = f"did not say {self._job.says!r}\n{output}"

    def explain(self):
        for index in self._running.values():
            self._problems[index] = "is stuck"
            self._processes[index].print_stack()
        time.sleep(0.3)
        # The first to fail is the likeliest cause, so it comes first.
        order = dict.fromkeys([*self._problems, *range(len(self._processes))])
        outputs = [process.output()[-6000:] for process in self._processes]
        return "\n".join(
            f"---- rank {i} {self._problems.get(i, 'passed')}\n{outputs[i]}" for i in order
        )
