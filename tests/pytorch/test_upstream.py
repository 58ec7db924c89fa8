"""PyTorch's own suite for backends, torch.testing._internal.distributed.distributed_test.

Its runner starts new processes for each case, and skips them all where there are fewer GPUs than
ranks. Here its cases run in the harness's processes.
"""

import functools
import importlib
import os
import unittest
from contextlib import nullcontext
from datetime import timedelta
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist

from harness import torch_ranks
from harness.pytorch import DIST_BACKEND
from pytorch import one_gpu

# Some GPU cases train ResNet-50 two ways, dividing before or after the sum, and compare the
# weights. Only a power of two keeps those the same.
SIZE = 2 if torch.cuda.is_available() else 3
KNOWN_DIFFERENCES = {
    "test_ddp_profiling_torch_profiler": "Python cannot mark a profiler range as asynchronous",
}
VARIABLES = {"BACKEND": DIST_BACKEND, "WORLD_SIZE": str(SIZE)}
INTERNAL = "torch.testing._internal"


def sharing_a_gpu():
    return 0 < torch.cuda.device_count() < SIZE


@functools.cache
def load():
    """Return the suite's module. It decides what to skip while it is imported."""
    with patch.dict(os.environ, VARIABLES):
        common = importlib.import_module(f"{INTERNAL}.common_distributed")
        # This is how a third-party backend asks for the cases of each optional feature.
        for feature in ("plugin", "subgroup", "ddp", "gpu", "cuda"):
            common.DistTestCases.backend_feature[feature].add(DIST_BACKEND)
        with one_gpu.gates(common, SIZE) if sharing_a_gpu() else nullcontext():
            return importlib.import_module(f"{INTERNAL}.distributed.distributed_test")


def names():
    return unittest.defaultTestLoader.getTestCaseNames(load().DistributedTest._DistTestBase)


def make_case(suite, rank, name):
    class Case(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
        def _barrier(self, wait_for=SIZE, timeout=None):
            """The suite's own barrier gives a busy machine ten seconds."""
            assert wait_for == SIZE
            rank.meet()
            rank.progress()

        def _run_uneven_inputs_test(self, *args, **kwargs):
            """One case calls this hundreds of times, with ResNet-50 among its models."""
            rank.progress()
            super()._run_uneven_inputs_test(*args, **kwargs)

    case = Case(name)
    case.rank, case.file_name = rank.index, str(rank.directory / "store")
    return case


def prepare(suite, rank):
    """Give a case the process that the suite's runner would, and undo what it does to it."""
    (rank.directory / "test_dir").mkdir(exist_ok=True)
    enter = rank.cleanup.enter_context
    variables = {"TEMP_DIR": str(rank.directory), "MASTER_ADDR": suite.MASTER_ADDR}
    enter(patch.dict(os.environ, VARIABLES | variables))
    # Cases compare convolutions of whole and of split batches at float32's tolerance.
    enter(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
    rank.cleanup.callback(dist.set_debug_level, dist.get_debug_level())
    rank.cleanup.callback(torch.compiler.reset)
    if sharing_a_gpu():
        enter(one_gpu.every_gpu_is_the_first())
    importlib.import_module(f"{INTERNAL}.common_utils").set_rng_seed(1234)


# Importing the suite freezes some of PyTorch's settings, so it has processes of its own.
@torch_ranks(
    SIZE, init=False, pool="upstream", patience=60, env={"TORCHINDUCTOR_COMPILE_THREADS": "1"}
)
@pytest.mark.parametrize("name", names())
def test_upstream(rank, name):
    suite = load()
    # The runner's wrapper around the method starts processes, so take the method itself.
    method = getattr(suite.DistributedTest._DistTestBase, name)
    if getattr(method, "__unittest_skip__", False):
        raise unittest.SkipTest(method.__unittest_skip_why__)
    if sharing_a_gpu() and name in one_gpu.NEED_A_GPU_EACH:
        raise unittest.SkipTest(f"needs a GPU for each rank: it {one_gpu.NEED_A_GPU_EACH[name]}")
    prepare(suite, rank)
    case = make_case(suite, rank, name)
    seconds = suite.CUSTOM_PG_TIMEOUT.get(name, suite.default_pg_timeout)
    rank.meet()
    rank.init(store=None, init_method=case.init_method, timeout=timedelta(seconds=seconds))
    rank.meet()
    try:
        method(case)
    except AssertionError:
        if name not in KNOWN_DIFFERENCES:
            raise
        raise unittest.SkipTest(f"ran and failed, as expected: {KNOWN_DIFFERENCES[name]}") from None
    except SystemExit as end:
        reasons = {skip.exit_code: skip.message for skip in suite.TEST_SKIPS.values()}
        raise unittest.SkipTest(reasons[end.code]) from None
    # As the suite's runner does. A case may leave a call that its peers never made.
    rank.meet()
    if dist.is_initialized():
        dist.destroy_process_group()
