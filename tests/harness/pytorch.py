"""What a test of torch.distributed gets in each rank's process.

DIST_BACKEND=gloo runs the tests on gloo, which tells a fault of a test from one of dfccl.
"""

import gc
import os
from contextlib import suppress
from datetime import timedelta

import torch

# Optimizers import this at first use, which takes seconds of some test's deadline.
import torch._dynamo
import torch.distributed as dist

from harness.rank import BaseRank

DIST_BACKEND = os.environ.get("DIST_BACKEND", "dfccl")


class TorchRank(BaseRank):
    def __init__(self, tell, device, *, init, **place):
        super().__init__(tell, **place)
        self.device = torch.device("cpu") if device is None else torch.device("cuda", device)
        self.timeout = timedelta(seconds=self._patience)
        self._init, self._stores = init, 0

    def start(self):
        torch.manual_seed(0)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        if self._init:
            self.init()

    def init(self, backend=DIST_BACKEND, **arguments):
        """Make the default process group. It and its subgroups end with the test."""
        self._stores += 1
        store = dist.FileStore(str(self.directory / f"store {self._stores}"), self.size)
        defaults = {
            "store": store,
            "rank": self.index,
            "world_size": self.size,
            "timeout": self.timeout,
        }
        dist.init_process_group(backend, **defaults | arguments)

    def synchronize(self):
        """Wait for the whole device, if there is one."""
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def finish(self):
        self.synchronize()
        self.cleanup.close()
        if dist.is_initialized():
            dist.destroy_process_group()
        # Models and graphs of this test would otherwise be freed in the middle of another.
        gc.collect()

    def abort(self):
        """Release the peers and the kernels after a failure."""
        for group in list(dist.distributed_c10d._world.pg_map):
            with suppress(Exception):
                group.abort()


# What importing PyTorch made would add a fifth of a second to each collection.
gc.freeze()
