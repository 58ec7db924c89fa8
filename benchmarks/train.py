#!/usr/bin/env python3
"""Time dist.all_reduce and training steps: run.py's suites for PyTorch on GPUs, with its flags."""

import sys

import run

if __name__ == "__main__":
    suites = "training" if "--tiny" in sys.argv else "pytorch,training"
    sys.exit(run.main([f"--suite={suites}", *sys.argv[1:]]))
