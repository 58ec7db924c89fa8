"""Compile daemon.cu with NVRTC into the images that the Go core embeds.

It reads build/include/layout.h, which `make kernels` and the wheel's build write first.
"""

import argparse
import ctypes
import gzip
import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "cuda/daemon.cu"
INCLUDES = [ROOT / "cuda", ROOT / "build/include"]
IMAGES = ROOT / "gocore/gpu/images"
RECORDS = ROOT / "build/kernels"

NVRTC = "nvidia-cuda-nvrtc-cu12"
DEFAULT_ARCHS = "80 90 100 120 ptx"
# NVRTC 12 serves CUDA 12 drivers too, and stops at C++20.
# NVRTC's own cache would start the CUDA driver, and a hit in it has no ptxas report.
OPTIONS = ["-std=c++20", "-default-device", "--no-cache", "--ptxas-options=-v"]


class CompileError(Exception):
    pass


def load_nvrtc() -> ctypes.CDLL:
    folder = Path(str(metadata.distribution(NVRTC).locate_file("nvidia/cuda_nvrtc/lib")))
    # NVRTC opens its builtins by name, which finds them only if they are already loaded.
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.*"))))
    nvrtc = ctypes.CDLL(str(folder / "libnvrtc.so.12"))
    nvrtc.nvrtcGetErrorString.restype = ctypes.c_char_p
    return nvrtc


def compile_source(nvrtc: ctypes.CDLL, target: str) -> tuple[bytes, str]:
    """Return the cubin, or for a virtual target the PTX with its NUL, and the log."""

    def check(result: int, log: str = "") -> None:
        if result:
            raise CompileError(f"{log}{target}: {nvrtc.nvrtcGetErrorString(result).decode()}")

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        check(getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size)))
        buffer = ctypes.create_string_buffer(size.value)
        check(getattr(nvrtc, f"nvrtcGet{what}")(program, buffer))
        return buffer.raw

    program = ctypes.c_void_p()
    source, name = SOURCE.read_bytes(), SOURCE.name.encode()
    check(nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, name, 0, None, None))
    try:
        words = [*OPTIONS, f"-arch={target}", *(f"-I{folder}" for folder in INCLUDES)]
        options = (ctypes.c_char_p * len(words))(*map(os.fsencode, words))
        result = nvrtc.nvrtcCompileProgram(program, len(words), options)
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        check(result, log)
        return fetch("CUBIN" if target.startswith("sm_") else "PTX"), log
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def digest_inputs() -> str:
    """Hash all that an image depends on. Times would not do: layout.h is always rewritten."""
    digest = hashlib.sha256(metadata.version(NVRTC).encode() + Path(__file__).read_bytes())
    for path in sorted(path for folder in INCLUDES for path in folder.rglob("*")):
        if path.suffix in (".cu", ".cuh", ".h"):
            digest.update(path.name.encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()


def image_path(target: str) -> Path:
    return IMAGES / f"{target}.{'cubin' if target.startswith('sm_') else 'ptx'}.gz"


def update(nvrtc: ctypes.CDLL, target: str, digest: str) -> str:
    """Bring one image up to date, and return the log of the compilation that made it."""
    stamp, log = RECORDS / f"{target}.sha256", RECORDS / f"{target}.log"
    if not (image_path(target).exists() and stamp.exists() and stamp.read_text() == digest):
        print(f"compiling {SOURCE.name} for {target}\n", end="", flush=True)
        stamp.unlink(missing_ok=True)
        image, text = compile_source(nvrtc, target)
        image_path(target).write_bytes(gzip.compress(image, mtime=0))
        log.write_text(text)
        stamp.write_text(digest)
    return log.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--archs",
        default=os.environ.get("ARCHS") or DEFAULT_ARCHS,
        help=f"images to build; others are removed (default: $ARCHS, or '{DEFAULT_ARCHS}')",
    )
    parser.add_argument("--report", action="store_true", help="print registers and spills")
    arguments = parser.parse_args()
    archs = dict.fromkeys(arguments.archs.replace(",", " ").split())
    targets = ["compute_80" if arch == "ptx" else f"sm_{arch}" for arch in archs]

    RECORDS.mkdir(parents=True, exist_ok=True)
    for stale in set(IMAGES.glob("*.gz")) - set(map(image_path, targets)):
        stale.unlink()

    nvrtc, digest = load_nvrtc(), digest_inputs()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        try:
            for log in pool.map(lambda target: update(nvrtc, target, digest), targets):
                if arguments.report or "warning" in log:
                    print(log, end="")
        except CompileError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
