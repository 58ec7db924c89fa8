"""`with dfccl.key(...)` on a communicator."""

import numpy as np
import pytest

import dfccl
from harness import ranks


@ranks(2, on=("host",))
def test_blocks_nest_and_match_explicit_keys(rank):
    comm, (a, b, c, d) = rank.comm, (np.full(n, n, np.int32) for n in (1, 2, 3, 4))
    if rank.index == 0:
        with dfccl.key("outer"):
            works = [comm.all_reduce(a, async_op=True), comm.all_reduce(b, key="b", async_op=True)]
            with dfccl.key("c"):
                works.append(comm.all_reduce(c, async_op=True))
            works.append(comm.send(a.copy(), 1, async_op=True))
        comm.all_reduce(d)
        for work in works:
            work.wait()
    else:
        for x, key in ((d, None), (c, "outer/c"), (b, "outer/b"), (a, "outer")):
            comm.all_reduce(x, key=key)
        comm.recv(a.copy(), 0)
    assert [x[0] for x in (a, b, c, d)] == [2, 4, 6, 8]


@pytest.mark.parametrize("name", ["", None, 3, "a\0b"])
def test_a_bad_key_is_refused(name):
    with pytest.raises(dfccl.Error, match="key"), dfccl.key(name):
        pass
