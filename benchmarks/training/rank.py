"""One rank's process, which goes through a plan as the programs in native/ do."""

import contextlib
import ctypes
import faulthandler
import importlib
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from measure.cases import read_line
from measure.one_host import NCCL_LIBRARY

import dfccl
from training.bench import Bench


def nccl_version() -> str:
    """PyTorch reports the version that it was compiled against, not the one that is loaded."""
    code = ctypes.c_int()
    ctypes.CDLL(NCCL_LIBRARY).ncclGetVersion(ctypes.byref(code))
    return f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"


def confine(count: int) -> None:
    """Keep every thread to the same few cores as the other ranks'."""
    cores = sorted(os.sched_getaffinity(0))[:count]
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def main(device_type: str, directory: Path, ranks: int, rank: int) -> None:
    # A rank that is stopped prints where it was.
    faulthandler.register(signal.SIGTERM, chain=True)
    if cores := os.environ.get("BENCHMARK_CORES"):
        confine(int(cores))
    device = torch.device("cpu")
    if device_type == "cuda":
        device = torch.device("cuda", rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group("gloo", f"file://{directory}/store", rank=rank, world_size=ranks)

    bench = Bench(device, directory / "reports")
    bench.report(fact="dfccl", value=dfccl.__version__)
    bench.report(fact="pytorch", value=str(torch.__version__))
    if bench.on_gpu:
        bench.report(fact="nccl", value=nccl_version())
    for line in (directory / "plan").read_text().splitlines():
        case, contenders = read_line(line, ranks)
        bench.announce("", "preparing")
        module = "collectives" if case.mode == "back_to_back" else case.mode
        importlib.import_module(f"training.{module}").run(bench, case, contenders)
        bench.report(done=True)
    bench.announce("", "closing")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
