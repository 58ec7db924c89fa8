"""What each rank of the suites for PyTorch runs."""
