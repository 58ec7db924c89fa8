"""Keys for the collectives that a future's callbacks issue.

On NCCL a callback runs when it is attached, so its collectives have a fixed place in their
group's order. Here it runs when the operation has ended, which is a different moment on each
rank. So its collectives match by where they come from: the call, the place of the callback in the
chain, and their own place in the callback.
"""

from __future__ import annotations

import hashlib
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from torch.futures import Future

from dfccl import _native
from dfccl._torch.dynamo import untraced
from dfccl._torch.errors import invalid

_LONGEST_NAME = 200


class Origin:
    """A call, or a callback that follows one, under a name that all of `members` have for it."""

    def __init__(self, name: str, members: frozenset[int]) -> None:
        if len(name) > _LONGEST_NAME:
            name = hashlib.sha256(name.encode()).hexdigest()
        self._name, self._members = name, members
        self._callbacks = 0
        self._calls: Counter[str] = Counter()

    def next_callback(self) -> Origin:
        self._callbacks += 1
        return Origin(f"{self._name}, callback {self._callbacks}", self._members)

    def next_key(self, group: str, members: frozenset[int]) -> str:
        if not members <= self._members:
            raise invalid(
                f"a future's callback issued a collective on ranks {sorted(members)}, but the "
                f"future is from a group of ranks {sorted(self._members)}; put the collective in "
                "a `with dfccl.key(name):` block inside the callback"
            )
        self._calls[group] += 1
        return f"{self._name}, call {self._calls[group]}"


ORIGINS: weakref.WeakKeyDictionary[Future, Origin] = weakref.WeakKeyDictionary()
RUNNING: dict[int, Origin] = {}  # By thread.


def keying(attach: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap Future.then or Future.add_done_callback.

    The callback carries its origin itself, since it runs on the caller's thread if the future has
    completed already, which may be so on one rank and not on another.
    """

    @untraced
    def attach_keyed(future: Future, callback: Callable[[Future], object]) -> Any:
        parent = ORIGINS.get(future)
        if parent is None:
            return attach(future, callback)
        origin = parent.next_callback()

        def run(done: Future) -> object:
            thread = threading.get_ident()
            outer, outer_key = RUNNING.get(thread), _native.use_key(None)
            RUNNING[thread] = origin
            try:
                return callback(done)
            finally:
                _native.use_key(outer_key)
                if outer is None:
                    del RUNNING[thread]
                else:
                    RUNNING[thread] = outer

        if (child := attach(future, run)) is not None:
            ORIGINS[child] = origin
        return child

    return attach_keyed
