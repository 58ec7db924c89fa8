"""Tests of the torch.distributed backend. `make test-torch` runs them."""
