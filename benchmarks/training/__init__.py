"""What each rank of train.py runs."""

RANKS = 4
EXPERIMENTS = ("all_reduce", "resnet", "gpt")
