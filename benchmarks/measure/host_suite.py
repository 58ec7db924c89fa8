"""The suite that times the C ABI on host memory, beside MPI.

Each library has jobs of its own, since MPI pins its ranks and two MPIs cannot share a process.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import build
from measure.cases import KIB, MIB, WIDTHS, Job, Plan
from measure.options import Options

SIZES = (8, 64, KIB, 8 * KIB, 32 * KIB, 256 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB)


@dataclass(frozen=True)
class Mpi:
    name: str
    prefix: Path
    env: dict[str, str]
    flags: list[str]
    # The settings of each contender, by what follows the name. Each size takes the best.
    variants: dict[str, dict[str, str]]


def open_mpi(prefix: Path, binding: str) -> Mpi:
    env = {f"{part}_PREFIX": str(prefix) for part in ("OPAL", "PRTE", "PMIX")}
    env |= {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}
    flags = ["--allow-run-as-root", "--map-by", "core:oversubscribe"]
    flags += ["--bind-to", "none" if binding == "none" else "core:overload-allowed"]
    ring = {
        "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
        "OMPI_MCA_coll_tuned_allreduce_algorithm": "segmented_ring",
    }
    return Mpi("openmpi", prefix, env, flags, {"": {}, "/ring": ring})


def mpich(prefix: Path, binding: str) -> Mpi:
    flags = ["-launcher", "fork", "-hosts", "localhost", "-bind-to", binding]
    shared = {
        "MPIR_CVAR_ALLREDUCE_COMPOSITION": "3",
        "MPIR_CVAR_ALLREDUCE_POSIX_INTRA_ALGORITHM": "release_gather",
    }
    return Mpi("mpich", prefix, {}, flags, {"": {}, "/release_gather": shared})


def intel_mpi(prefix: Path, binding: str) -> Mpi:
    env = {"I_MPI_ROOT": str(prefix), "I_MPI_FABRICS": "shm"}
    env["I_MPI_PIN"] = "0" if binding == "none" else "1"
    # MPI_Alloc_mem then gives memory that all ranks have mapped, as dfccl_alloc does.
    variants = {"": {}, ":shareable": {"I_MPI_SHM_HEAP": "1"}}
    return Mpi("intelmpi", prefix, env, ["-launcher", "fork", "-hosts", "localhost"], variants)


def identify(prefix: Path, *, pinned: bool = True) -> Mpi:
    header = (prefix / "include" / "mpi.h").read_text(errors="replace")
    family = open_mpi if "OPEN_MPI" in header else intel_mpi if "I_MPI_VERSION" in header else mpich
    return family(prefix, "core" if pinned else "none")


def mpi_job(
    options: Options, mpi: Mpi, name: str, plan: Plan, settings: dict[str, str], *, started: int
) -> Job:
    """Return a job in which mpiexec starts that many ranks."""
    ranks = next(iter(plan)).ranks
    # MPI has no 16-bit floats.
    plan = {c: plan[c] for c in plan if c.collective == "all_reduce" and WIDTHS[c.dtype] > 2}
    program = build.mpi_program(options.build_dir, mpi.name, mpi.prefix)
    command = [f"{mpi.prefix}/bin/mpiexec", *mpi.flags, "-n", str(started), str(program)]
    env = build.loader_path(mpi.prefix / "lib")
    env["PATH"] = f"{mpi.prefix}/bin{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    return Job(name, ranks, plan, command, starts_all_ranks=True, env=env | mpi.env | settings)


def jobs(options: Options) -> Iterator[Job]:
    cores = len(os.sched_getaffinity(0))
    program = build.host_program(options.build_dir)
    env = build.loader_path(build.dfccl_directories()[1])
    for ranks in options.ranks or [n for n in (2, 4, 8) if n <= max(cores, 2)]:
        collectives = options.collective or ["all_reduce"]
        cases = options.cases("host", ranks, SIZES, collectives=collectives)
        ours = dict.fromkeys(cases, options.admit(["dfccl", "dfccl:shareable"]))
        yield Job("dfccl on the host", ranks, ours, [str(program)], env=env)
        for prefix in options.mpi:
            mpi = identify(prefix, pinned=ranks <= cores)
            for variant, settings in mpi.variants.items():
                for name in options.admit([mpi.name + variant]):
                    plan = {case: [name] for case in cases}
                    yield mpi_job(options, mpi, name, plan, settings, started=ranks)
