"""Compiles the programs in native/."""

import hashlib
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure.one_host import NCCL_LIBRARY

SOURCES = Path(__file__).resolve().parents[1] / "native"
COMMON = ["case.cc", "modes.cc", "rank.cc", "report.cc", "stopwatch.cc", "team.cc"]


def dfccl_directories() -> tuple[Path, Path]:
    """Return the installed wheel's include and library directories."""
    try:
        dfccl = importlib.import_module("dfccl")
    except ImportError as error:
        sys.exit(f"install the dfccl wheel for {sys.executable} first: {error}")
    return Path(dfccl.include_dir()), Path(dfccl.library_dir())


def loader_path(*directories: Path | None) -> dict[str, str]:
    """Return the variable by which a program finds its libraries, wherever it was built."""
    path = filter(None, [*directories, os.environ.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": os.pathsep.join(map(str, path))}


def program_path(directory: Path, name: str, header: Path) -> Path:
    """Name a program by its sources, so that a copy stays valid on another machine."""
    inputs = [*sorted(SOURCES.iterdir()), header]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    return directory / f"{name}-{digest[:12]}"


def make(program: Path, compiler: Sequence[str], units: Sequence[str], link: Sequence[str]) -> None:
    print(f"Building {program}", file=sys.stderr)
    program.parent.mkdir(parents=True, exist_ok=True)
    command = [*compiler, "-O2", "-std=c++20"]  # The newest that nvcc takes.
    with tempfile.TemporaryDirectory(dir=program.parent) as scratch:

        def compile_unit(unit: str) -> str:
            output = f"{scratch}/{unit}.o"
            subprocess.run([*command, "-c", SOURCES / unit, "-o", output], check=True)
            return output

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(compile_unit, [*units, *COMMON]))
        subprocess.run([*command, *objects, *link, "-o", f"{scratch}/program"], check=True)
        Path(scratch, "program").replace(program)


def host_compiler(include_dir: Path) -> list[str]:
    return [os.environ.get("CXX", "c++"), "-Wall", "-Wextra", "-isystem", str(include_dir)]


def gpu_program(directory: Path, nccl: Path | None) -> Path:
    include_dir, library_dir = dfccl_directories()
    program = program_path(directory, "gpu", include_dir / "dfccl.h")
    if program.exists():
        return program
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    nvcc = shutil.which("nvcc") or shutil.which(f"{toolkit}/bin/nvcc")
    if not nvcc:
        sys.exit("nvcc is not on PATH or under CUDA_HOME")
    compiler = [nvcc, "-arch=all-major", f"-I{include_dir}"]
    if nccl and (nccl.parent / "include" / "nccl.h").exists():
        compiler.append(f"-I{nccl.parent / 'include'}")
    # NVIDIA's wheels put the runtime in lib, and their nvcc looks in lib64.
    runtime = Path(nvcc).resolve().parent.parent / "lib"
    link = [f"-L{path}" for path in (nccl, library_dir, runtime) if path]
    units = ["device_gpu.cu", "floors.cu", "costs.cc", "gpu_main.cc"]
    units += ["dfccl_library.cc", "nccl_library.cc"]
    make(program, compiler, units, [*link, "-ldfccl", f"-l:{NCCL_LIBRARY}"])
    return program


def host_program(directory: Path) -> Path:
    include_dir, library_dir = dfccl_directories()
    program = program_path(directory, "host", include_dir / "dfccl.h")
    if not program.exists():
        units = ["device_host.cc", "dfccl_library.cc", "host_main.cc"]
        make(program, host_compiler(include_dir), units, [f"-L{library_dir}", "-ldfccl"])
    return program


def mpi_program(directory: Path, name: str, prefix: Path) -> Path:
    program = program_path(directory, name, prefix / "include" / "mpi.h")
    if not program.exists():
        compiler = [*host_compiler(prefix / "include"), "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
        link = [f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib", "-lmpi"]
        make(program, compiler, ["device_host.cc", "mpi_main.cc"], link)
    return program
