"""A transformer of GPT-2's shape on a mesh: FSDP2 across, tensor parallelism within."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from measure.cases import Case
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional

from training.bench import Bench, Step, new_group, say

MESH = torch.tensor([[0, 1], [2, 3]])


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    vocabulary: int
    context: int
    sequences: int
    learning_rate: float


GPT2 = Shape(12, 768, 12, vocabulary=50304, context=1024, sequences=4, learning_rate=1e-4)
TINY = Shape(2, 32, 4, vocabulary=64, context=8, sequences=2, learning_rate=3e-3)


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, self.head_width = shape.width, shape.width // shape.heads
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        # Each head's query, key and value lie together, so that a shard holds whole heads.
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.before_attention(x)).unflatten(2, (-1, 3, self.head_width))
        query, key, value = heads.transpose(1, 2).unbind(3)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        x = x + self.down(functional.gelu(self.up(self.before_mlp(x)), approximate="tanh"))
        return x


class Transformer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(shape.vocabulary, shape.width))
        self.positions = nn.Parameter(0.02 * torch.randn(shape.context, shape.width))
        self.blocks = nn.Sequential(*(Block(shape) for _ in range(shape.layers)))
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        """Return the loss of predicting each next token."""
        x = self.blocks(functional.embedding(text[:, :-1], self.tokens) + self.positions)
        logits = functional.linear(self.norm(x), self.tokens)
        return functional.cross_entropy(logits.flatten(0, 1).float(), text[:, 1:].flatten())


def make_meshes(bench: Bench, contender: str) -> tuple[DeviceMesh, DeviceMesh]:
    """Return this rank's data and tensor dimensions."""
    mine = []
    for lines in (MESH.T.tolist(), MESH.tolist()):
        groups = [(ranks, new_group(contender, ranks)) for ranks in lines]
        mine += [group for ranks, group in groups if dist.get_rank() in ranks]
    # DTensor's caches take meshes with the same ranks and names for one, whatever their groups.
    names = (f"data on {contender}", f"tensor on {contender}")
    mesh = DeviceMesh.from_group(mine, bench.device.type, MESH, mesh_dim_names=names)
    return mesh[names[0]], mesh[names[1]]


def stepper(bench: Bench, shape: Shape, contender: str) -> Step:
    bench.announce(contender, "starting")
    data, tensor = make_meshes(bench, contender)
    torch.manual_seed(0)
    with bench.device:
        model = Transformer(shape)
    precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for block in model.blocks:
        columns, rows = ColwiseParallel(), RowwiseParallel()
        plan = {"qkv": columns, "mix": rows, "up": columns, "down": rows}
        parallelize_module(block, tensor, plan)
        fully_shard(block, mesh=data, mp_policy=precision)
    fully_shard(model, mesh=data, mp_policy=precision)

    # One batched update takes parameters of one mesh only.
    parameters: list[Any] = list(model.parameters())
    by_mesh = [{"params": [p for p in parameters if p.device_mesh.ndim == n]} for n in (1, 2)]
    optimizer = torch.optim.AdamW(by_mesh, lr=shape.learning_rate, foreach=True)
    # Each replica has one batch, which the model learns by heart.
    torch.manual_seed(1 + data.get_local_rank())
    text = torch.randint(shape.vocabulary, (shape.sequences, shape.context + 1)).to(bench.device)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss: torch.Tensor = model(text)
        loss.backward()
        optimizer.step()
        return loss

    return step


def run(bench: Bench, case: Case, contenders: list[str]) -> None:
    shape = GPT2 if bench.on_gpu else TINY
    say(
        f"\nTransformer of {shape.layers} layers of width {shape.width} on a 2 x 2 mesh, bfloat16, "
        f"{shape.sequences} x {shape.context} tokens per replica"
    )
    steps = {name: stepper(bench, shape, name) for name in contenders}
    bench.train(steps, case.repetitions)
