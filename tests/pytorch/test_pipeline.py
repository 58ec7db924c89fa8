"""Pipeline schedules give the losses and the weights that one process would."""

import pytest
import torch
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.nn.functional import mse_loss

from harness import torch_ranks
from pytorch.models import STEPS, assert_same_weights, batch, loss_of, mlp, sgd, train_alone


@torch_ranks(2, 4)
@pytest.mark.parametrize("schedule_class", [ScheduleGPipe, Schedule1F1B])
def test_schedule(rank, schedule_class):
    def my_part(model):
        blocks = len(model) // rank.size
        return model[rank.index * blocks : (rank.index + 1) * blocks]

    part = my_part(mlp(rank.device))
    stage = PipelineStage(part, rank.index, rank.size, rank.device)
    schedule = schedule_class(stage, n_microbatches=4, loss_fn=mse_loss)
    optimizer, losses = sgd(part), []
    for step in range(STEPS):
        x, y = batch(rank.device, 0, step)
        optimizer.zero_grad()
        if stage.is_first:
            schedule.step(x)
        elif stage.is_last:
            schedule.step(target=y, losses=losses)
        else:
            schedule.step()
        optimizer.step()

    assert_same_weights(part, my_part(train_alone(mlp(rank.device), replicas=1)))
    if stage.is_last:
        before = train_alone(mlp(rank.device), 1, range(STEPS - 1))
        torch.testing.assert_close(torch.stack(losses).mean(), loss_of(before, 0, STEPS - 1))
