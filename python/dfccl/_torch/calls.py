"""The methods that torch.distributed's calls arrive at, under each name that they have had."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch import Tensor

from dfccl import _native
from dfccl._errors import Error, Status
from dfccl._torch import barriers, collectives, options, sparse
from dfccl._torch.call import Call, profiling
from dfccl._torch.callbacks import RUNNING
from dfccl._torch.channel import Channel
from dfccl._torch.dynamo import untraced
from dfccl._torch.errors import invalid, translated
from dfccl._torch.options import HAVE_CONFIG, one, per_rank
from dfccl._torch.reductions import UNSCALED
from dfccl._torch.work import DONE

Tensors = Sequence[Tensor]

_c10d = dist.distributed_c10d
_OPTIONS = frozenset(
    getattr(_c10d, f"{name}Options")
    for name in ("Allreduce", "Allgather", "ReduceScatter", "Broadcast", "Reduce")
)
_submit, _key, _ALL_REDUCE = _native.submit_now, _native.key, _native.ALL_REDUCE


def _sole_options(given: Sequence[Any]) -> Any:
    return given[0] if len(given) == 1 and type(given[0]) in _OPTIONS else None


@untraced
class Calls(dist.ProcessGroup):
    _channel: Channel

    def _short_path(
        self, kind: int, x: Tensor, out: Tensor, opts: Any, root: int = 0, reduces: bool = False
    ) -> bool:
        """Make a blocking call that needs no copy, or return False for the long path to.

        The core refuses a tensor that it cannot take before it submits anything.
        """
        channel = self._channel
        if opts.asyncOp or channel.busy or RUNNING or profiling():
            return False
        if HAVE_CONFIG and getattr(opts, "config", None) is not None:
            return False
        op = UNSCALED.get(hash(opts.reduceOp)) if reduces else ""
        if op is None:
            return False
        try:
            _submit(channel.member, kind, x, out, None, False, 0, None, root, op, None)
        except Error as error:
            if error.status is not Status.INVALID:
                raise translated(error) from None
            return False
        if _key(None) is None:
            (channel.gpu if x.is_cuda else channel.host).issued += 1
        return True

    def allreduce(self, tensors: Any, opts: Any = None, *more: Any, **named: Any) -> Any:
        if (
            type(opts) in _OPTIONS
            and len(tensors) == 1
            and self._short_path(_ALL_REDUCE, tensors[0], tensors[0], opts, 0, True)
        ):
            return DONE
        channel = self._channel
        tensor, o = one(tensors), options.read(() if opts is None else (opts, *more), named, "op")
        if tensor.is_sparse:
            return sparse.all_reduce(channel, tensor, o.reduction)
        with Call(channel, "all_reduce", tensor.device, o.reduction) as call:
            collectives.all_reduce(call, tensor)
            return call.run(o.async_op, [tensor])

    def allreduce_coalesced(self, tensors: Tensors, *given: Any, **named: Any) -> Any:
        o = options.read(given, named, "op")
        return self._each("all_reduce", collectives.all_reduce, o, tensors, tensors)

    def broadcast(self, tensors: Any, *given: Any, **named: Any) -> Any:
        tensor = one(tensors)
        if (opts := _sole_options(given)) and self._short_path(
            _native.BROADCAST, tensor, tensor, opts, opts.rootRank
        ):
            return DONE
        o = options.read(given, named, "root")
        with Call(self._channel, "broadcast", tensor.device) as call:
            collectives.broadcast(call, tensor, o.root)
            return call.run(o.async_op, [tensor])

    def reduce(self, tensors: Any, *given: Any, **named: Any) -> Any:
        tensor = one(tensors)
        if (opts := _sole_options(given)) and self._short_path(
            _native.REDUCE, tensor, tensor, opts, opts.rootRank, reduces=True
        ):
            return DONE
        o = options.read(given, named, "root", "op")
        with Call(self._channel, "reduce", tensor.device, o.reduction) as call:
            collectives.reduce(call, tensor, o.root)
            return call.run(o.async_op, [tensor])

    def allgather(self, output_tensors: Any, input_tensors: Any, *given: Any, **named: Any) -> Any:
        tensor, o = one(input_tensors), options.read(given, named)
        outputs = per_rank(output_tensors, self._channel.size, "all_gather: the output list")
        with Call(self._channel, "all_gather", tensor.device) as call:
            collectives.all_gather_list(call, outputs, tensor)
            return call.run(o.async_op, outputs)

    def all_gather_single(self, output: Tensor, input: Tensor, *given: Any, **named: Any) -> Any:
        if (opts := _sole_options(given)) and self._short_path(
            _native.ALL_GATHER, input, output, opts
        ):
            return DONE
        o = options.read(given, named)
        with Call(self._channel, "all_gather", input.device) as call:
            collectives.all_gather(call, output, input)
            return call.run(o.async_op, [output])

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, *given: Any, **named: Any
    ) -> Any:
        o = options.read(given, named)
        return self._each("all_gather", collectives.all_gather, o, outputs, outputs, inputs)

    def allgather_coalesced(
        self, output_lists: Sequence[Tensors], input_list: Tensors, *given: Any, **named: Any
    ) -> Any:
        size, o = self._channel.size, options.read(given, named)
        if [len(outputs) for outputs in output_lists] != [len(input_list)] * size:
            raise invalid(
                f"all_gather_coalesced: it needs {size} output lists of {len(input_list)} tensors"
            )
        results = [tensor for outputs in output_lists for tensor in outputs]
        columns = list(zip(*output_lists, strict=True))
        gather = collectives.all_gather_list
        return self._each("all_gather", gather, o, results, columns, input_list)

    def reduce_scatter(
        self, output_tensors: Any, input_tensors: Any, *given: Any, **named: Any
    ) -> Any:
        output, o = one(output_tensors), options.read(given, named, "op")
        inputs = per_rank(input_tensors, self._channel.size, "reduce_scatter: the input list")
        with Call(self._channel, "reduce_scatter", output.device, o.reduction) as call:
            collectives.reduce_scatter_list(call, output, inputs)
            return call.run(o.async_op, [output])

    def reduce_scatter_single(
        self, output: Tensor, input: Tensor, *given: Any, **named: Any
    ) -> Any:
        if (opts := _sole_options(given)) and self._short_path(
            _native.REDUCE_SCATTER, input, output, opts, reduces=True
        ):
            return DONE
        o = options.read(given, named, "op")
        with Call(self._channel, "reduce_scatter", input.device, o.reduction) as call:
            collectives.reduce_scatter(call, output, input)
            return call.run(o.async_op, [output])

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, *given: Any, **named: Any
    ) -> Any:
        o = options.read(given, named, "op")
        return self._each("reduce_scatter", collectives.reduce_scatter, o, outputs, outputs, inputs)

    def gather(self, output_tensors: Any, input_tensors: Any, *given: Any, **named: Any) -> Any:
        tensor, o = one(input_tensors), options.read(given, named, "root")
        outputs = self._on_root(output_tensors, o.root, "gather: the output list")
        with Call(self._channel, "gather", tensor.device) as call:
            collectives.gather(call, outputs, tensor, o.root)
            return call.run(o.async_op, outputs)

    def gather_single(self, output: Tensor, input: Tensor, *given: Any, **named: Any) -> Any:
        o = options.read(given, named, "root")
        outputs = [output] if self._channel.rank == o.root else []
        with Call(self._channel, "gather", input.device) as call:
            collectives.gather(call, outputs, input, o.root)
            return call.run(o.async_op, outputs)

    def scatter(self, output_tensors: Any, input_tensors: Any, *given: Any, **named: Any) -> Any:
        output, o = one(output_tensors), options.read(given, named, "root")
        inputs = self._on_root(input_tensors, o.root, "scatter: the input list")
        with Call(self._channel, "scatter", output.device) as call:
            collectives.scatter(call, output, inputs, o.root)
            return call.run(o.async_op, [output])

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        *given: Any,
        **named: Any,
    ) -> Any:
        o = options.read(given, named)
        rows = [int(n) for n in output_split_sizes], [int(n) for n in input_split_sizes]
        with Call(self._channel, "all_to_all", input.device) as call:
            collectives.all_to_all(call, output, input, *rows)
            return call.run(o.async_op, [output])

    def alltoall(
        self, output_tensors: Tensors, input_tensors: Tensors, *given: Any, **named: Any
    ) -> Any:
        size, o = self._channel.size, options.read(given, named)
        outputs = per_rank(output_tensors, size, "all_to_all: the output list")
        inputs = per_rank(input_tensors, size, "all_to_all: the input list")
        with Call(self._channel, "all_to_all", inputs[0].device) as call:
            collectives.all_to_all_list(call, outputs, inputs)
            return call.run(o.async_op, outputs)

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> Any:
        tensor = one(tensors)
        with Call(self._channel, "send", tensor.device, paired=True) as call:
            call.add(_native.SEND, call.source(tensor), None, dstRank, tag)
            return call.run(True, [tensor])

    def recv(self, tensors: Tensors, srcRank: int | None, tag: int) -> Any:
        tensor = one(tensors)
        with Call(self._channel, "recv", tensor.device, paired=True) as call:
            call.add(_native.RECV, None, call.target(tensor), srcRank, tag)
            return call.run(True, [tensor])

    def recv_anysource(self, tensors: Tensors, tag: int) -> Any:
        return self.recv(tensors, None, tag)

    def barrier(self, *given: Any, **named: Any) -> Any:
        o = options.read(given, named)
        work = barriers.barrier(self._channel)
        if o.async_op:
            return work
        # Only an options object can ask for a blocking call.
        work.wait((given[0] if given else named["opts"]).timeout)
        return DONE

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        barriers.monitored_barrier(self._channel, timeout)

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single

    def _on_root(self, lists: Any, root: int, what: str) -> list[Tensor]:
        return per_rank(lists, self._channel.size, what) if self._channel.rank == root else []

    def _each(
        self,
        name: str,
        collective: Callable[..., None],
        o: options.Options,
        results: Tensors,
        *columns: Sequence[Any],
    ) -> Any:
        """Make one call of a collective for each row of arguments."""
        if not results or len({len(column) for column in columns}) != 1:
            raise invalid(f"{name}_coalesced: its lists must be equally long, and not empty")
        with Call(self._channel, f"{name}_coalesced", results[0].device, o.reduction) as call:
            for row in zip(*columns, strict=True):
                collective(call, *row)
            return call.run(o.async_op, results)
