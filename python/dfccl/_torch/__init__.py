"""The PyTorch backend. It is imported when the first group is made.

A torch.distributed call becomes a Call (call.py) of one or more of the core's operations. An
asynchronous one leaves a Pending (pending.py), which the program sees as a Work (work.py).

The core needs contiguous buffers. Anything else goes through a temporary, which is *copied in*
at the call and *copied back* by whoever first needs the result. A group's Backlog (backlog.py)
puts those copies in the order that NCCL's stream would have given them.
"""
