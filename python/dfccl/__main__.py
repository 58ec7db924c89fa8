"""The dfccl command. Its subcommands are in the Go core."""

import os
import signal
import sys

from dfccl import _native


def main() -> int:
    # Python's handler only sets a flag, and no Python runs until the command returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Not -m, which would let the working directory shadow the package.
    launcher = [sys.executable, __file__]
    return _native.command(len(launcher), [os.fsencode(w) for w in launcher + sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
