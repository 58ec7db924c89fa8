"""One rank's process. The default group is gloo's, and only coordinates."""

import ctypes
import faulthandler
import importlib
import signal
import sys

import torch
import torch.distributed as dist
from one_host import NCCL_LIBRARY

import dfccl
from training import RANKS
from training.bench import Bench, say


def describe(bench: Bench) -> str:
    software = f"PyTorch {torch.__version__}, dfccl {dfccl.__version__}"
    if not bench.on_gpu:
        return f"Tiny models on the CPU; {software}"
    # PyTorch reports the version that it was compiled against, not the one that is loaded.
    code = ctypes.c_int()
    ctypes.CDLL(NCCL_LIBRARY).ncclGetVersion(ctypes.byref(code))
    major, minor, patch = code.value // 10000, code.value // 100 % 100, code.value % 100
    if (major, minor) < (2, 30):
        sys.exit(f"NCCL {major}.{minor} cannot share a GPU between ranks; see --nccl")
    return (
        f"One {torch.cuda.get_device_name()} under MPS; {software}, NCCL {major}.{minor}.{patch}\n"
        "nccl/N is NCCL with at most N blocks."
    )


def main(index: str, store: str, device: str, repetitions: str, name: str) -> None:
    faulthandler.register(signal.SIGTERM, chain=True)
    bench = Bench(torch.device(device), int(repetitions))
    if bench.on_gpu:
        torch.cuda.set_device(bench.device)
    dist.init_process_group("gloo", f"file://{store}", rank=int(index), world_size=RANKS)
    say(describe(bench))
    importlib.import_module(f"training.{name}").run(bench)
    dist.barrier()
    dist.destroy_process_group()
    if bench.failures:
        sys.exit("\n".join(bench.failures))


if __name__ == "__main__":
    main(*sys.argv[1:])
