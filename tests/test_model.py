"""Searches the Spin models in tests/model exhaustively. docs/deadlock.md says what they cover.

Each model has a process that waits at an `accept` label until everything has ended. So a
cycle through that label is a livelock. A search for cycles ignores deadlocks, whatever its report
says, so each model is searched twice. `pytest -rP` prints the state counts.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

MODELS = Path(__file__).parent / "model"

DEADLOCK = "invalid end state"
LIVELOCK = "acceptance cycle"


def violates(expression):
    return f"assertion violated.*{re.escape(expression)}"


# A configuration is a model and its macros. It is correct, and each FAULT_ macro that is listed
# with it must bring the error given.
CONFIGURATIONS = {
    "table RANKS=2 KEYS=3 SLOTS=2": {
        "JOIN_WITHOUT_LOCK": violates("agreed["),
        "CLAIM_WITHOUT_CAS": violates("unfinished[slot]==0"),
        "CLAIM_BEFORE_DONE": violates("unfinished[slot]==0"),
    },
    "table RANKS=2 KEYS=2 USES=2 SLOTS=2": {},
    "table RANKS=3 KEYS=3 SLOTS=2": {},
    "host RANKS=2 OPS=3 SLOTS=2 CREDITS=1": {
        "NO_PREEMPTION": DEADLOCK,
        "WAIT_FOR_CREDIT": DEADLOCK,
        "CREDIT_WITHOUT_ACKS": violates(".inbox["),
        "TURN_BEFORE_FREED": violates(".stage["),
        "ROWS_WITHOUT_TAGS": violates(".inbox["),
    },
    "host RANKS=2 OPS=4 SLOTS=2 CREDITS=2 LARGE=8": {},
    "host RANKS=2 OPS=3 SLOTS=3 CREDITS=1 LARGE=3 BLOCKING=2": {"TURN_BEFORE_MATCH": DEADLOCK},
    "host RANKS=3 OPS=2 SLOTS=2 CREDITS=1": {},
    "host RANKS=3 OPS=3 SLOTS=2 CREDITS=1 SENDS=3 LARGE=2": {},
    "host RANKS=2 OPS=3 SLOTS=3 CREDITS=2 SENDS=3 BLOCKING=3 SENDS_FIRST": {},
    "news": {"NEWS_BEFORE_STORE": DEADLOCK},
    "blocks OPS=2 HELD": {
        "CREDIT_WITHOUT_CAS": violates(".data=="),
        "TURN_WITHOUT_CAS": violates(".stage=="),
        "DUE_ASKED_AGAIN": violates(".uses"),
    },
    "gpu ONE_OPERATION OPS=1 LANES=2 ROOM=2": {},
    "gpu ONE_STREAM": {"NO_PREEMPTION": DEADLOCK, "FIRST_KEY_ONLY": LIVELOCK},
    "gpu ONE_STREAM LANES=2 ONE_COMMUNICATOR": {"LANE_NOT_PUT_BACK": DEADLOCK},
    "gpu TWO_STREAMS ROOM=2 PEER_ROOM=2 EAGER=3": {},
    "gpu TWO_STREAMS_AND_ONE ROOM=2 GATED ONE_COMMUNICATOR": {},
    "gpu MANY_STREAMS OPS=3 ROOM=2 SPINNERS=0 EAGER=7": {"NO_STAND_IN": DEADLOCK},
    "gpu SYNC_BETWEEN LANES=2": {},
    "gpu SYNC_WHILE_MOVABLE OPS=3": {"DAEMON_NEVER_LEAVES": DEADLOCK},
    "gpu FREE_BEHIND_WAIT ROOM=2": {"ANCHOR_SERVES_ITS_OWN": LIVELOCK},
    "gpu FREE_BEHIND_WAIT LANES=2 LEADER=1": {"BLOCKS_WAIT_FOR_EACH_OTHER": DEADLOCK},
    "gpu WAIT_FOR_THE_LAST ROOM=2 IN_ORDER EAGER=1": {"HELD_NOT_WATCHED": DEADLOCK},
}

# Programs just outside the guarantee.
BEYOND = {
    "blocking calls in opposite orders": "host RANKS=2 OPS=2 SLOTS=2 CREDITS=2 BLOCKING=3",
    "more sends than are buffered": (
        "host RANKS=2 OPS=3 SLOTS=3 CREDITS=1 SENDS=3 BLOCKING=3 SENDS_FIRST"
    ),
    "waits on one stream in opposite orders": "gpu CYCLE_IN_A_STREAM ROOM=2 PEER_ROOM=2",
    "a device sync behind each wait": "gpu CYCLE_THROUGH_SYNC ROOM=2 PEER_ROOM=2",
    "waiting blocks that fill the GPU": "gpu TWO_STREAMS",
}


class Verifier:
    """The program that Spin generates for a configuration."""

    def __init__(self, directory, configuration, optimize="-O0"):
        assert shutil.which("spin"), "install Spin: apt-get install spin"
        self.directory = directory
        self.model, *macros = configuration.split()
        shutil.copytree(MODELS, directory, dirs_exist_ok=True)
        self.run("spin", *(f"-D{macro}" for macro in macros), "-a", f"{self.model}.pml")
        self.run("gcc", optimize, "-w", "-DMEMLIM=2048", "-DNFAIR=3", "-DNOSTUTTER", "pan.c")

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def search(self, error):
        """Returns the report of a search for one kind of error, or for failed assertions."""
        # Only gpu.pml has cycles, so the others need no assumption of fairness.
        cycles = ["-a", "-f"] if self.model == "gpu" else ["-a"]
        options = {DEADLOCK: [], LIVELOCK: cycles}.get(error, ["-E"])
        return self.run("./a.out", *options, "-n", "-m100000", "-w22")

    def expect(self, error):
        report = self.search(error)
        assert re.search(f"^pan:1: {error}", report, re.MULTILINE), report


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_every_interleaving_finishes(tmp_path, configuration):
    verifier = Verifier(tmp_path, configuration, "-O1")
    for error, heading in (DEADLOCK, "invalid end states"), (LIVELOCK, "acceptance +cycles"):
        report = verifier.search(error)
        assert "errors: 0" in report
        assert "Full statespace search" in report
        assert re.search(r"assertion violations\s+\+", report), report
        assert re.search(rf"{heading}\s+\+", report), report
        assert not re.search("not completed|too small|out of memory|MEMLIM", report), report
    print(re.search(r"\S+ states, stored", report)[0])


@pytest.mark.parametrize(
    ("configuration", "fault"),
    [(name, fault) for name, faults in CONFIGURATIONS.items() for fault in faults],
)
def test_planted_fault_is_caught(tmp_path, configuration, fault):
    verifier = Verifier(tmp_path, f"{configuration} FAULT_{fault}")
    verifier.expect(CONFIGURATIONS[configuration][fault])


@pytest.mark.parametrize("program", BEYOND)
def test_program_beyond_the_boundary_deadlocks(tmp_path, program):
    Verifier(tmp_path, BEYOND[program]).expect(DEADLOCK)
