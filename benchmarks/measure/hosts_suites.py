"""The suites that time all-reduce across two hosts, which are simulated on this one."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from measure import build, host_suite, pytorch_suites
from measure.cases import KIB, Job, Plan
from measure.one_host import Gpus
from measure.options import Options

RANKS = (2, 4)
SIZES = [KIB << shift for shift in range(0, 18, 2)]
REPETITIONS = 5
# dfccl reads these as NCCL does.
SOCKETS = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket"}
# NCCL reads them once in a process, and by default has one thread for all its sockets.
NCCL_THREADS = {"NCCL_SOCKET_NTHREADS": "2", "NCCL_NSOCKS_PERTHREAD": "2"}


def plan(options: Options, suite: str, ranks: int, contenders: list[str]) -> Plan:
    cases = options.cases(suite, ranks, SIZES, repetitions=REPETITIONS)
    return dict.fromkeys(cases, options.admit(contenders))


def spread(job: Job) -> Job:
    return replace(job, env={**job.env, **SOCKETS}, two_hosts=True)


def open_mpi_jobs(options: Options, prefix: Path, ranks: int) -> Iterator[Job]:
    pinned = ranks <= len(os.sched_getaffinity(0))
    mpi = host_suite.identify(prefix, pinned=pinned)

    def job(variant: str, settings: dict[str, str], started: int) -> Job:
        name = f"{mpi.name}/{variant}"
        env = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"} | settings
        cases = plan(options, "hosts", ranks, [name])
        return host_suite.mpi_job(options, mpi, name, cases, env, started=started)

    ring = mpi.variants["/ring"]
    yield job("tcp", {}, ranks)
    if ranks == 2:
        yield job("tcp+ring", ring, ranks)
        return
    # The first host's ranks spawn the second's, as native/mpi_main.cc explains.
    mixed = {"OMPI_MCA_btl": "self,sm,tcp", "BENCHMARK_SPAWN": str(ranks // 2)}
    # Neither launch can tell by itself that the ranks outnumber the cores.
    mixed["BENCHMARK_PIN" if pinned else "OMPI_MCA_mpi_yield_when_idle"] = "1"
    for variant, settings in (("sm", mixed), ("sm+ring", mixed | ring)):
        yield replace(job(variant, settings, ranks - ranks // 2), optional=True)


def host_jobs(options: Options) -> Iterator[Job]:
    command = [str(build.host_program(options.build_dir))]
    env = build.loader_path(build.dfccl_directories()[1])
    prefixes = [prefix for prefix in options.mpi if host_suite.identify(prefix).name == "openmpi"]
    if not prefixes and not options.dfccl_only:
        print("hosts has no peer, since --mpi names no Open MPI", file=sys.stderr)
    for ranks in options.ranks or RANKS:
        ours = plan(options, "hosts", ranks, ["dfccl"])
        yield spread(Job("dfccl across hosts", ranks, ours, command, env=env))
        for prefix in prefixes:
            yield from open_mpi_jobs(options, prefix, ranks)


def pytorch_jobs(options: Options) -> Iterator[Job]:
    for ranks in options.ranks or RANKS:
        both = plan(options, "hosts-pytorch", ranks, ["gloo", "dfccl"])
        yield spread(pytorch_suites.make_job(options, None, both))


def gpu_jobs(options: Options, gpus: Gpus) -> Iterator[Job]:
    command = [str(build.gpu_program(options.build_dir, options.nccl))]
    libraries = build.loader_path(options.nccl, build.dfccl_directories()[1])
    for ranks in options.ranks or RANKS:
        # NCCL would otherwise join hosts whose GPUs are on one NVLink fabric.
        env = libraries | gpus.nccl_variables(ranks) | {"NCCL_MNNVL_ENABLE": "0"}
        both = plan(options, "hosts-gpu", ranks, ["dfccl", gpus.nccl_contenders(ranks)[-1]])
        job = Job("GPUs across hosts", ranks, both, command, env=env, sharing=gpus.sharing(ranks))
        yield spread(job)
        name = f"nccl/{gpus.block_cap(ranks)}+threads"
        alone = plan(options, "hosts-gpu", ranks, [name])
        yield spread(replace(job, name=name, plan=alone, env=env | NCCL_THREADS, optional=True))
