"""The native build, as the wheel's build hook.

Run as a script it does the steps that it is given, or all, and leaves the results in
build/native. Go and cuda/compile.py each skip what is up to date.
"""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
NATIVE = BUILD / "native"

CORE = "lib/libdfccl_core.so"
FRONT = "lib/libdfccl.so"
# In a directory of its own, so that a search path that has the others does not find it by accident.
NCCL = "lib/nccl/libnccl.so.2"
EXTENSION = "_native.abi3.so"

# go-nvml wraps NVML's deprecated functions too, and would warn about each.
ENVIRONMENT = {
    "CGO_CFLAGS": "-O2 -g -Wno-deprecated-declarations",
    **os.environ,
    "CGO_ENABLED": "1",
}


def run(*command: str | Path, stdout: IO[bytes] | None = None) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"building dfccl needs {command[0]}, which is not on PATH")
    if subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, stdout=stdout, check=False).returncode:
        sys.exit(f"failed: {shlex.join(map(str, command))}")


def link_library(output: str, sources: str, *options: str) -> None:
    run(
        *shlex.split(os.environ.get("CC", "cc")),
        *("-std=c23", "-O2", "-Wall", "-Wextra", "-Icapi/include", "-pthread", "-fPIC"),
        *shlex.split(os.environ.get("CFLAGS", "")),
        *("-shared", "-o", NATIVE / output),
        *sorted(path.relative_to(ROOT) for path in ROOT.glob(sources)),
        *options,
    )


def linking_front(directory: str) -> list[str]:
    # As an RPATH this outranks LD_LIBRARY_PATH, which may hold another dfccl.
    return [f"-L{NATIVE / 'lib'}", "-ldfccl", f"-Wl,--disable-new-dtags,-rpath,{directory}"]


def kernels() -> None:
    with (BUILD / "include/layout.h").open("wb") as header:
        run("go", "run", "./gocore/cmd/layout", stdout=header)
    run(sys.executable, "cuda/compile.py")


def core() -> None:
    # Binding must be lazy whatever the toolchain's default: NVML's symbols stay undefined
    # on a machine with no driver.
    run(
        *("go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath"),
        *("-ldflags=-s -w -extldflags=-Wl,-z,lazy", "-o", NATIVE / CORE, "./capi/core"),
    )


def front() -> None:
    # Go cannot be unloaded, so the library that remembers loading it must stay too.
    options = "-Wl,-soname,libdfccl.so,--version-script=capi/exports.map,-z,nodelete,-z,defs"
    link_library(FRONT, "capi/*.c", options, "-ldl")


def nccl() -> None:
    options = "-Wl,-soname,libnccl.so.2,--version-script=capi/nccl/exports.map,-z,nodelete,-z,defs"
    options += ",-Bsymbolic"  # Its calls to itself must not reach an NCCL that was loaded first.
    link_library(NCCL, "capi/nccl/*.c", options, *linking_front("$ORIGIN/.."))


def extension() -> None:
    link_library(
        EXTENSION,
        "python/native/*.c",
        *("-fvisibility=hidden", "-isystem", sysconfig.get_path("include")),
        *(*linking_front("$ORIGIN/lib"), "-ldl"),
    )


STEPS = {step.__name__: step for step in (kernels, core, front, nccl, extension)}


def build(steps: Iterable[str]) -> None:
    for folder in (BUILD / "include", (NATIVE / NCCL).parent):
        folder.mkdir(parents=True, exist_ok=True)
    # Builds in one checkout share their outputs, so they take turns.
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for step in steps:
            STEPS[step]()


class NativeHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit("dfccl has no editable install; `make install` rebuilds only what changed")
        build(STEPS)
        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_")
        for name in (CORE, FRONT, NCCL, EXTENSION):
            build_data["force_include"][str(NATIVE / name)] = f"dfccl/{name}"


if __name__ == "__main__":
    build(sys.argv[1:] or STEPS)
