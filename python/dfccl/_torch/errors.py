"""dfccl's errors, as PyTorch programs catch them."""

import torch.distributed as dist

from dfccl._errors import Error, Status


class BackendError(Error, dist.DistBackendError):
    """A failure of the group, as opposed to a bad argument."""


def translated(error: Error) -> Error:
    if error.status is Status.INVALID or isinstance(error, BackendError):
        return error
    return BackendError(error.status, str(error))


def invalid(message: str) -> Error:
    return Error(Status.INVALID, message)


def unsupported(what: str) -> Error:
    return invalid(f"dfccl does not support {what}")
