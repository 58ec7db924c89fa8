"""Joins the harness to pytest."""

import inspect

import pytest

from harness import BACKENDS
from harness.pool import Pool, has_gpu

POOL = pytest.StashKey[Pool]()
REPORTS = pytest.StashKey[list]()
# Here and not in pyproject.toml, so that this directory can be copied to a GPU machine alone.
MARKERS = [
    "host: runs on host memory",
    "emulated: runs on device memory, through the emulator",
    "gpu: needs an NVIDIA GPU, and is skipped without one",
    "ranks: runs in several processes; see tests/harness",
]


def pytest_addoption(parser):
    parser.addoption("--mps", action="store_true", help="run the GPU tests under a private MPS")

    parser.addoption("--hosts", default="", help="a letter for each rank's host, such as abab")
    parser.addoption(
        "--netns", default="", help="with --hosts: the start of their namespaces' names"
    )


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    config.stash[POOL] = pool = Pool(*map(config.getoption, ("--mps", "--hosts", "--netns")))
    config.stash[REPORTS] = []
    config.add_cleanup(pool.close)


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("ranks"):
        job = marker.args[0]
        places = [
            pytest.param((on, size), id=f"{on}-{size}", marks=getattr(pytest.mark, on))
            for on in job.on
            for size in job.sizes
        ]
        metafunc.parametrize("rank", places)


def pytest_runtest_setup(item):
    if not item.get_closest_marker("gpu"):
        return
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    marker = item.get_closest_marker("ranks")
    if marker and marker.args[0].mps not in (None, item.config.stash[POOL].use_mps):
        pytest.skip(f"runs only {'with' if marker.args[0].mps else 'without'} --mps")


def pytest_pyfunc_call(pyfuncitem):
    marker = pyfuncitem.get_closest_marker("ranks")
    if not marker:
        return None
    function, stash = pyfuncitem.function, pyfuncitem.config.stash
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(function).parameters}
    backend, size = arguments.pop("rank")
    reports = stash[POOL].run(marker.args[0], backend, size, function, arguments)
    stash[REPORTS].extend(f"{pyfuncitem.name}: {line}" for line in reports)
    return True


def pytest_terminal_summary(terminalreporter, config):
    if config.stash[REPORTS]:
        terminalreporter.section("times and counters of rank 0")
        terminalreporter.line("\n".join(config.stash[REPORTS]))


@pytest.fixture(params=[pytest.param(on, marks=getattr(pytest.mark, on)) for on in BACKENDS])
def backend(request):
    return request.param


@pytest.fixture
def environment(request, backend):
    """The variables under which a command runs on the backend."""
    return request.config.stash[POOL].environment(backend)
