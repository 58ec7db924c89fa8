"""Four ranks fit a linear model. One is killed, and the others go on without a restart.

python examples/keep_training.py

It starts its own processes, since torchrun and mpirun end a job when one of its ranks dies.
"""

import multiprocessing
import os
import signal

import numpy as np

import dfccl

RANKS, STEPS, TRUTH = 4, 100, np.arange(8.0)


def train(rank, job):
    comm = dfccl.init(rank=rank, size=RANKS, rendezvous=job, device="cpu")
    random = np.random.default_rng(rank)
    weights, step = np.zeros_like(TRUTH), np.zeros(1, int)
    while step < STEPS:
        if rank == 2 and step == 10:
            os.kill(os.getpid(), signal.SIGKILL)
        x = random.normal(size=(32, len(TRUTH)))
        gradient = x.T @ (x @ weights - x @ TRUTH) / len(x)
        try:
            comm.all_reduce(gradient, "avg")
        except dfccl.Error as error:
            comm = comm.shrink()
            # A survivor may be one step ahead of another, so all take the first one's state.
            comm.broadcast(weights)
            comm.broadcast(step)
            if comm.rank == 0:
                print(f"{error}\nranks {comm.recovery.survivors} go on from step {step[0]}")
        else:
            weights -= 0.2 * gradient
            step += 1
    print(f"rank {rank} finished with the weights {weights.round(3)}")
    comm.close()


if __name__ == "__main__":
    for rank in range(RANKS):
        multiprocessing.Process(target=train, args=(rank, f"keep_training {os.getpid()}")).start()
