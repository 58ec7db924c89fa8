"""What the benchmarks need to run NCCL on one host, and to share a GPU between ranks."""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

NCCL_LIBRARY = "libnccl.so.2"
MPS_CONTROL = "nvidia-cuda-mps-control"

# NCCL hangs unless the blocks of all ranks on a GPU are resident at once.
NCCL_BLOCKS_PER_GPU = 96
# With two ranks on a GPU, each of these caps is NCCL's best at some sizes.
NCCL_CAPS_FOR_TWO = (16, 48)


def nccl_directory(text: str) -> Path:
    directory = Path(text).resolve()
    if not (directory / NCCL_LIBRARY).is_file():
        message = f"{directory} has no {NCCL_LIBRARY}"
        raise argparse.ArgumentTypeError(message)
    return directory


def add_nccl_option(parser: argparse.ArgumentParser) -> None:
    explanation = f"holds {NCCL_LIBRARY} (default: the installed one)"
    parser.add_argument("--nccl", type=nccl_directory, metavar="DIR", help=explanation)


def nccl_variables(*, sharing: bool) -> dict[str, str]:
    """Return NCCL's settings. Ranks can share a GPU from NCCL 2.30 on."""
    variables = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
    if sharing:
        variables |= {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_NVLS_ENABLE": "0"}
    return variables


@contextlib.contextmanager
def mps(env: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield the environment for clients of a private MPS daemon, or of the caller's own."""
    pipes = env.get("CUDA_MPS_PIPE_DIRECTORY")
    if pipes and Path(pipes, "control").exists():
        yield env
        return
    if not shutil.which(MPS_CONTROL):
        sys.exit(f"ranks outnumber GPUs, and {MPS_CONTROL} is not on PATH")
    with tempfile.TemporaryDirectory(prefix="mps-", ignore_cleanup_errors=True) as scratch:
        env = {**env, "CUDA_MPS_PIPE_DIRECTORY": scratch, "CUDA_MPS_LOG_DIRECTORY": scratch}
        subprocess.run([MPS_CONTROL, "-d"], env=env, stdin=subprocess.DEVNULL, check=True)
        try:
            # The daemon has applied this variable, and renumbered the GPUs for its clients.
            yield {name: value for name, value in env.items() if name != "CUDA_VISIBLE_DEVICES"}
        finally:
            subprocess.run([MPS_CONTROL], env=env, input=b"quit\n", timeout=30, check=False)
