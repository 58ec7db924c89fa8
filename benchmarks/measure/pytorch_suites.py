"""The suites that run under PyTorch, beside NCCL or gloo. Their ranks are in training/."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from measure.cases import COLLECTIVES, KIB, MIB, Case, Job, Plan, Sharing
from measure.one_host import FEW_BLOCKS, NCCL_LIBRARY, Gpus
from measure.options import MODELS, Options

RANKS = (2, 4, 8)
GPU_SIZES = (KIB, 32 * KIB, MIB, 16 * MIB, 256 * MIB)
HOST_SIZES = (KIB, 16 * MIB)
MODEL_RANKS = {"resnet": 2, "gpt": 4}
RANKS_PER_CROWDED_CORE = 4
# Importing PyTorch is slow, and so is a model's first step.
PATIENCE = 6


def make_job(options: Options, gpus: Gpus | None, plan: Plan, **variables: str) -> Job:
    first = next(iter(plan))
    search_path = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
    env = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", **variables}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    if gpus is None:
        env["CUDA_VISIBLE_DEVICES"] = ""
    else:
        env |= gpus.nccl_variables(first.ranks)
        if options.nccl:
            env["LD_PRELOAD"] = str(options.nccl / NCCL_LIBRARY)
    command = [sys.executable, "-u", "-m", "training.rank", "cuda" if gpus else "cpu"]
    sharing = gpus.sharing(first.ranks) if gpus else Sharing.NONE
    return Job(first.suite, first.ranks, plan, command, env=env, sharing=sharing, patience=PATIENCE)


def contenders(options: Options, gpus: Gpus | None, ranks: int) -> list[str]:
    """The first is the reference for losses."""
    return options.admit([*(gpus.nccl_contenders(ranks) if gpus else ["gloo"]), "dfccl"])


def collective_plan(
    options: Options, gpus: Gpus | None, suite: str, ranks: int, default: Sequence[str]
) -> Plan:
    sizes = GPU_SIZES if gpus else HOST_SIZES
    cases = options.cases(suite, ranks, sizes, collectives=options.collective or default)
    return dict.fromkeys(cases, contenders(options, gpus, ranks))


def gpu_jobs(options: Options, gpus: Gpus) -> Iterator[Job]:
    for ranks in options.ranks or RANKS:
        plan = collective_plan(options, gpus, "pytorch", ranks, ["all_reduce"])
        yield make_job(options, gpus, plan)


def host_jobs(options: Options) -> Iterator[Job]:
    cores = len(os.sched_getaffinity(0))
    for ranks in options.ranks or [n for n in RANKS if n <= max(cores, 2)]:
        plan = collective_plan(options, None, "pytorch-host", ranks, COLLECTIVES)
        yield make_job(options, None, plan)


def crowded_jobs(options: Options) -> Iterator[Job]:
    """Confine the ranks to a few cores, which takes far fewer processes than filling them all."""
    for ranks in options.ranks or RANKS[-1:]:
        plan = collective_plan(options, None, "crowded", ranks, ["all_reduce"])
        cores = max(1, ranks // RANKS_PER_CROWDED_CORE)
        yield make_job(options, None, plan, BENCHMARK_CORES=str(cores))


def training_jobs(options: Options, gpus: Gpus | None) -> Iterator[Job]:
    for model in options.model or MODELS:
        ranks = MODEL_RANKS[model]
        case = Case("training", ranks, model, repetitions=options.repetitions or 7)
        # A rank keeps to its share of a GPU as it would to a GPU of its own.
        share = str(100 // gpus.ranks_on_each(ranks) if gpus else 100)
        share = os.environ.get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", share)
        plan = {case: contenders(options, gpus, ranks)}
        if model == "gpt" and gpus and ranks > gpus.count:
            # Each rank has two kernels in flight, and peers' blocks must be resident together.
            plan[case] = options.admit([f"nccl/{FEW_BLOCKS}", "dfccl"])
        yield make_job(options, gpus, plan, CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=share)
