"""Keeping torch.compile from tracing the backend, which it would take for the program."""

from types import FunctionType
from typing import TypeVar

import torch

Target = TypeVar("Target")


def untraced(target: Target) -> Target:
    """Have Dynamo leave alone a function or a class's methods, and all that they call.

    torch.compiler.disable does the same, but imports Dynamo, which takes seconds, and adds a
    wrapper to every call.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    for member in vars(target).values() if isinstance(target, type) else [target]:
        if isinstance(member, FunctionType):
            frames.set_code_exec_strategy(member.__code__, frames._FrameExecStrategy(skip, skip))
            vars(member)["_torchdynamo_disable"] = True
    return target
