"""Lets ranks that share a GPU run PyTorch's own cases, which use a rank's number as its device."""

import functools
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

FIRST = torch.device("cuda", 0)
# PyTorch skips these too where ranks outnumber GPUs, and no change of device can help them.
NEED_A_GPU_EACH = {
    "test_average_parameters": "makes a group on NCCL",
    "test_monitored_barrier_allreduce_hang": "makes a group on NCCL",
    "test_monitored_barrier_allreduce_hang_wait_all_ranks": "makes a group on NCCL",
    "test_ddp_device": "asserts that a device's number is the rank",
    "test_ddp_logging_data_gpu": "asserts that a device's number is the rank",
    "test_ddp_hook_parity_allreduce_process_group": "takes devices' numbers for ranks",
}


def first(device):
    """Return the first GPU in place of any GPU, and anything else as it is."""
    if type(device) is int and device >= 0:
        return FIRST
    if isinstance(device, str | torch.device) and torch.device(device).type == "cuda":
        return FIRST
    return device


class OnFirstGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if "device" in kwargs:
            kwargs["device"] = first(kwargs["device"])
        if function in (torch.Tensor.to, torch.Tensor.cuda) and len(args) > 1:
            args = (args[0], first(args[1]), *args[2:])
        return function(*args, **kwargs)


def on_first_gpu(function):
    return lambda device=None: function(first(device))


def method_on_first_gpu(method):
    return lambda self, device: method(self, first(device))


def ddp_on_first_gpu(init):
    @functools.wraps(init)
    def wrapper(self, module, device_ids=None, output_device=None, *args, **kwargs):
        device_ids = device_ids and [first(device) for device in device_ids]
        init(self, module, device_ids, first(output_device), *args, **kwargs)

    return wrapper


@contextmanager
def every_gpu_is_the_first():
    replacements = [
        (torch.cuda, "set_device", on_first_gpu),
        (torch.cuda, "synchronize", on_first_gpu),
        (torch.cuda.device, "__init__", method_on_first_gpu),
        (DistributedDataParallel, "__init__", ddp_on_first_gpu),
    ]
    with ExitStack() as stack, OnFirstGpu():
        for owner, name, wrap in replacements:
            stack.enter_context(patch.object(owner, name, wrap(getattr(owner, name))))
        yield


def gates(common, gpus):
    """Return a patch under which the suite, when imported, takes it that there are so many GPUs."""
    too_few = common.skip_if_lt_x_gpu

    def skip_if_lt_x_gpu(needed, **options):
        return too_few(1 if needed <= gpus else needed, **options)

    return patch.multiple(
        common,
        skip_if_no_gpu=too_few(1),
        skip_if_lt_x_gpu=skip_if_lt_x_gpu,
        init_multigpu_helper=lambda size, _backend: {rank: [0] for rank in range(size)},
    )
