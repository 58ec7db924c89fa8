"""The suites that time the C ABI on GPUs, beside NCCL."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from measure import build
from measure.cases import COLLECTIVES, GIB, KIB, MIB, WIDTHS, Case, Job, Plan, Sharing
from measure.one_host import NCCL_LIBRARY, Gpus
from measure.options import Options

RANKS = (2, 4, 8)
SHAREABLE_RANKS = (2, 4)
SIZES = [KIB << shift for shift in range(0, 20, 2)]
FEW_SIZES = (KIB, 32 * KIB, MIB, 16 * MIB)
LARGE = 256 * MIB
COPY_SIZE = GIB  # Far more than any cache holds.
COSTS_SIZE = 16 * MIB  # Enough for a library to bring all its staging memory into use.
RESNET_PARAMETERS = 25_557_032
TIME_SLICE_PATIENCE = 3


def on(memory: str, libraries: Sequence[str]) -> list[str]:
    return [f"{library}:{memory}" for library in libraries]


def side_by_side(options: Options, gpus: Gpus, ranks: int) -> Plan:
    """Return the cases that need the ranks to run at the same time."""
    plain = ["dfccl", *gpus.nccl_contenders(ranks)]
    both = [*plain, *on("registered", plain)]
    chosen = options.collective
    (gradients, *_) = options.cases("gradients", ranks, [1], mode="gradients")
    suites = [
        # It comes first, while no library has been opened.
        ([Case("costs", ranks, "costs", size=COSTS_SIZE)], ["dfccl", plain[-1]]),
        (options.cases("collectives", ranks, SIZES, collectives=chosen or COLLECTIVES), both),
        (
            options.cases("late", ranks, [LARGE], mode="late", calls=2),
            [*plain, "dfccl:registered"],
        ),
        (options.cases("polled", ranks, [KIB], mode="polled"), plain),
        ([replace(gradients, size=RESNET_PARAMETERS * WIDTHS[options.dtype])], both),
    ]
    if options.ranks or ranks in SHAREABLE_RANKS:
        cases = options.cases("shareable", ranks, SIZES, collectives=chosen or ["all_reduce"])
        suites.append((cases, on("shareable", plain)))
    return {
        case: options.admit(contenders)
        for cases, contenders in suites
        for case in cases
        if case.suite in options.suite and options.admit(contenders)
    }


def time_sliced(options: Options, gpus: Gpus, ranks: int) -> Plan:
    """Return few and short cases, since each of NCCL's steps waits for a round of time slices."""
    contenders = options.admit(["dfccl", gpus.nccl_contenders(ranks)[-1]])
    collectives = options.collective or ["all_reduce"]
    cases = options.cases(
        "no-mps", ranks, FEW_SIZES, collectives=collectives, repetitions=3, calls=2
    )
    return dict.fromkeys(cases, contenders)


def jobs(options: Options, gpus: Gpus) -> Iterator[Job]:
    """Yield one job for each rank count, because starting the ranks takes seconds."""
    command = [str(build.gpu_program(options.build_dir, options.nccl))]
    library_dir = build.dfccl_directories()[1]
    libraries = build.loader_path(options.nccl, library_dir)

    def job(ranks: int, plan: Plan, sharing: Sharing) -> Job:
        env = libraries | gpus.nccl_variables(ranks)
        patience = TIME_SLICE_PATIENCE if sharing is Sharing.TIME_SLICES else 1
        name = f"the C ABI {sharing.value}"
        return Job(name, ranks, plan, command, env=env, sharing=sharing, patience=patience)

    for ranks in options.ranks or RANKS:
        floors: Plan = {Case("floors", ranks, "floors", size=COPY_SIZE): []}
        yield job(ranks, floors | side_by_side(options, gpus, ranks), gpus.sharing(ranks))
    for ranks in options.ranks or RANKS:
        if "no-mps" in options.suite and ranks > gpus.count:
            yield job(ranks, time_sliced(options, gpus, ranks), Sharing.TIME_SLICES)
    preload = {"LD_PRELOAD": str(library_dir / "nccl" / NCCL_LIBRARY)}
    for ranks in (options.ranks or RANKS) if "drop-in" in options.suite else ():
        collectives = options.collective or ["all_reduce", "send_recv"]
        cases = options.cases("drop-in", ranks, FEW_SIZES, collectives=collectives)
        # Each has its own processes, since a process's later communicators get less staging memory.
        for contender in ("dfccl", "in-order", "drop-in"):
            alone = job(ranks, {case: [contender] for case in cases}, gpus.sharing(ranks))
            yield replace(alone, name=contender, env={**alone.env, **preload})
