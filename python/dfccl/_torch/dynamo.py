"""Keeping torch.compile from tracing the backend, which it would take for the program."""

from types import FunctionType
from typing import TypeVar

import torch

Class = TypeVar("Class", bound=type)


def untraced(cls: Class) -> Class:
    """Have Dynamo leave a class's methods alone, and all that they call.

    torch.compiler.disable does the same, but imports Dynamo, which takes seconds, and adds a
    wrapper to every call.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    for method in vars(cls).values():
        if isinstance(method, FunctionType):
            frames.set_code_exec_strategy(method.__code__, frames._FrameExecStrategy(skip, skip))
            vars(method)["_torchdynamo_disable"] = True
    return cls
