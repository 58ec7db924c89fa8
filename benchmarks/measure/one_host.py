"""What the benchmarks need to run NCCL on one host, and to share a GPU between ranks."""

import contextlib
import ctypes
import math
import os
import subprocess
import tempfile
from dataclasses import dataclass

from measure.cases import Sharing

NCCL_LIBRARY = "libnccl.so.2"
MPS_CONTROL = "nvidia-cuda-mps-control"
PIPES = "CUDA_MPS_PIPE_DIRECTORY"

# With two ranks on a GPU, NCCL is faster at some sizes with this many blocks than with its cap.
FEW_BLOCKS = 16


@dataclass(frozen=True)
class Gpus:
    count: int
    name: str
    multiprocessors: int

    def ranks_on_each(self, ranks: int) -> int:
        return math.ceil(ranks / self.count)

    def sharing(self, ranks: int) -> Sharing:
        return Sharing.MPS if ranks > self.count else Sharing.NONE

    def block_cap(self, ranks: int) -> int:
        """Return dfccl's own cap. NCCL hangs unless all ranks' blocks are resident at once."""
        return max(1, min(48, self.multiprocessors * 8 // 11 // self.ranks_on_each(ranks)))

    def nccl_contenders(self, ranks: int) -> list[str]:
        """Return the variants of NCCL worth timing, the one with the most blocks last."""
        if ranks <= self.count:
            return ["nccl"]
        cap = self.block_cap(ranks)
        both = self.ranks_on_each(ranks) == 2 and cap > FEW_BLOCKS
        return [f"nccl/{blocks}" for blocks in ([FEW_BLOCKS, cap] if both else [cap])]

    def nccl_variables(self, ranks: int) -> dict[str, str]:
        """Return NCCL's settings, but for those that the user has set."""
        variables = {
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
            "NCCL_RAS_ENABLE": "0",
            "NCCL_DEBUG": "WARN",
            # Otherwise registering cudaMalloc memory does nothing.
            "NCCL_LEGACY_CUDA_REGISTER": "1",
        }
        if ranks > self.count:
            variables |= {
                "NCCL_MULTI_RANK_GPU_ENABLE": "1",  # From NCCL 2.30 on.
                "NCCL_NVLS_ENABLE": "0",
                # NCCL rounds the blocks for sends up to a power of two, and so past its cap.
                "NCCL_MAX_P2P_NCHANNELS": str(1 << self.block_cap(ranks).bit_length() - 1),
            }
        return {name: value for name, value in variables.items() if name not in os.environ}


def find_gpus() -> Gpus | None:
    """Describe the first GPU, and count them. This creates no context."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    count, multiprocessors = ctypes.c_int(), ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return None
    name = ctypes.create_string_buffer(256)
    multiprocessor_count = 16  # A CUdevice_attribute.
    cuda.cuDeviceGetName(name, len(name), 0)
    cuda.cuDeviceGetAttribute(ctypes.byref(multiprocessors), multiprocessor_count, 0)
    return Gpus(count.value, name.value.decode(), multiprocessors.value)


class Mps:
    """A private MPS daemon that runs while jobs need it, unless the caller has its own."""

    def __init__(self) -> None:
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._env: dict[str, str] = {}

    def environment(self, sharing: Sharing) -> dict[str, str]:
        """Return the environment for a job's ranks."""
        env = dict(os.environ)
        if sharing is not Sharing.MPS:
            self.stop()
            # CUDA does without MPS if it finds no daemon.
            return env if sharing is Sharing.NONE else env | {PIPES: "/nonexistent"}
        if PIPES in env and os.path.exists(f"{env[PIPES]}/control"):
            return env
        if self._scratch is None:
            scratch = tempfile.TemporaryDirectory(prefix="mps-", ignore_cleanup_errors=True)
            self._env = env | {PIPES: scratch.name, "CUDA_MPS_LOG_DIRECTORY": scratch.name}
            start = [MPS_CONTROL, "-d"]
            subprocess.run(start, env=self._env, stdin=subprocess.DEVNULL, timeout=30, check=True)
            self._scratch = scratch
        # The daemon has applied this variable, and renumbered the GPUs for its clients.
        return {name: text for name, text in self._env.items() if name != "CUDA_VISIBLE_DEVICES"}

    def stop(self, *, wedged: bool = False) -> None:
        """End the daemon. A rank that was killed can leave its server unable to end by itself."""
        if self._scratch is None:
            return
        with self._scratch, contextlib.suppress(subprocess.TimeoutExpired):
            self._scratch = None
            order = b"quit -t 2\n" if wedged else b"quit\n"
            subprocess.run([MPS_CONTROL], env=self._env, input=order, timeout=15, check=False)
