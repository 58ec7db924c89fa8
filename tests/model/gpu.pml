/* Preemption on the GPU: two ranks, whose GPUs have room for ROOM and for PEER_ROOM blocks.
 *
 * This file is CUDA and gocore/gpu, kernel.pml is the kernel, and programs.pml is the callers.
 * Each of OPS operations has LANES lanes. Each has its own communicator, or with ONE_COMMUNICATOR
 * they share one turn. EAGER has a bit for each that needs no turn. With IN_ORDER each is held
 * behind the one before it, and with GATED each wait has a gate. Rank LEADER grants turns.
 *
 * Checked: both programs end and leave their GPUs empty. Blocks really poll here, and the daemon
 * really is restarted in vain, so a hang is either an invalid end state or a weakly fair cycle.
 */

#ifndef OPS
#define OPS 2
#endif
#ifndef ROOM
#define ROOM 1
#endif
#ifndef PEER_ROOM
#define PEER_ROOM 1
#endif
#ifndef LEADER
#define LEADER 0
#endif
#ifndef LANES
#define LANES 1
#endif
#ifndef EAGER
#define EAGER 0
#endif

/* The program's streams come first. Team.admit lets the first SPINNERS wait with a kernel. */
#define STAND_IN 3
#define STREAMS 4
#ifndef SPINNERS
#define SPINNERS STAND_IN
#endif

/* The roles of abi.Launch, and a stream's wait on Record.Ended. */
mtype = { Run, Post, Await, RunGate, AwaitGate, Daemon, WaitValue };

/* match.Phase. */
#define HELD 2
#define OFFERED 3
#define QUEUED 4
#define DONE 7

typedef Record {
  byte ticket;
  byte state;  /* match.Place. */
  byte header; /* This seat's, in both rows. */
  byte phase[LANES];
  byte starters, unclaimed, unfinished;
  bit ended
};
typedef Gpu {
  Record record[OPS];
  chan stream[STREAMS] = [2 * OPS + 2] of { mtype, byte };
  byte begun[STREAMS], gone[STREAMS]; /* Blocks of the launch at the head. */
  byte busy;                          /* A bit per place for a block. */
  bit daemon;                         /* Engine.launches is ahead of Mailbox.DaemonExits. */
  bit freeing;                        /* cudaFree is in progress, so launches are stuck. */
  bit daemon_awaited;                 /* By a device synchronisation. */
  bit overtook                        /* The daemon has passed a block that is still waiting. */
};
Gpu gpu[2];
byte finished;

hidden byte i, n;

#define PLACE (1 << _pid - me * ROOM)
#define GPU gpu[me]
#define MINE(o) gpu[me].record[o]
#define THEIRS(o) gpu[1 - me].record[o]
#define ANY_OP(test) (test(0) || OPS > 1 && test((1 % OPS)) || OPS > 2 && test((OPS - 1)))
#define BLOCKS(role) (role == Run || role == Await -> LANES : 1)

/* A wait on a word takes no block. Passing it at once loses nothing: what follows can be late. */
inline pass_words() {
  for (i : 0 .. STAND_IN - 1) {
    n = 0;
    do
    :: n < OPS && MINE(n).ended && GPU.stream[i]?[WaitValue, eval(n)] -> GPU.stream[i]?_, _; n = 0
    :: n == OPS -> break
    :: else -> n++
    od
  }
  skip
}

/* The block returns. A launch ends with its last block, and leave_daemon tells the host. */
inline leave() {
  d_step {
    if
    :: role == Daemon -> GPU.daemon = false
    :: role != Daemon && GPU.gone[from] + 1 < BLOCKS(role) -> GPU.gone[from]++
    :: else -> GPU.stream[from]?_, _; GPU.begun[from] = 0; GPU.gone[from] = 0; pass_words()
    fi;
    GPU.daemon_awaited = GPU.daemon_awaited && GPU.daemon;
    GPU.busy = GPU.busy & ~PLACE;
    role = 0; from = 0; goal = 0; op = 0; lane = 0; wanted = 0; tried = 0; anchor = false
  }
  goto end_free
}

#include "kernel.pml"

#define READY(s) (len(GPU.stream[s]) > 0 && !GPU.stream[s]?[WaitValue, _] && \
  GPU.begun[s] < (GPU.stream[s]?[Run, _] || GPU.stream[s]?[Await, _] -> LANES : 1))

/* entry.movable, which Engine.watch and Work.Wait both go by. It stays true until the operation
 * moves, so rouseDaemon, the launch and the start of the daemon's one block are a single step. */
#ifndef FAULT_HELD_NOT_WATCHED
#define MOVABLE(o) (MINE(o).state == HELD && DUE(o) || \
  MINE(o).state == QUEUED && THEIRS(o).state >= OFFERED)
#else
#define MOVABLE(o) (MINE(o).state == QUEUED && THEIRS(o).state >= OFFERED)
#endif
#define DAEMON_READY (ANY_OP(MOVABLE) && !GPU.daemon && !GPU.freeing)

/* Places are alike, so only the first free one is filled. */
#define FIRST_FREE ((~GPU.busy & PLACE - 1) == 0)

/* One place for a block. It takes any stream's next block, and runs the kernel. */
active [ROOM + PEER_ROOM] proctype place() {
  bit me = _pid >= ROOM;
  mtype role;
  byte from, goal, op, lane, wanted, tried;
  bool anchor, moved;
end_free:
  atomic {
    if
    :: FIRST_FREE && READY(0) -> from = 0
    :: FIRST_FREE && READY(1) -> from = 1
    :: FIRST_FREE && READY(2) -> from = 2
    :: FIRST_FREE && READY(STAND_IN) -> from = STAND_IN
    /* CUDA is taken to be fair: daemons do not keep a block from a free place for ever. */
    :: FIRST_FREE && DAEMON_READY && !GPU.overtook -> role = Daemon
    fi;
    d_step {
      GPU.busy = GPU.busy | PLACE;
      GPU.overtook = role == Daemon && (READY(0) || READY(1) || READY(2) || READY(STAND_IN));
      if
      :: role == Daemon -> GPU.daemon = true
      :: else -> GPU.stream[from]?<role, goal>; lane = GPU.begun[from]; GPU.begun[from]++
      fi;
      anchor = lane == 0
    }
    if
    :: role == Run || role == Post -> op = goal
    :: role == RunGate -> MINE(goal).header = SOON; goto serving
    :: else -> lane = 0; goto serving
    fi
  }
  start();
serving:
  serve()
}

/* Engine.launchBlocking. */
inline launch_blocking(gate, role, o, s) {
#ifdef GATED
  GPU.stream[s]!gate, o;
#endif
  GPU.stream[s]!role, o
}

/* Team.Submit. */
inline post(o, s) {
  d_step { tickets++; MINE(o).ticket = tickets; GPU.stream[s]!Post, o }
}

/* Work.Order. */
inline order(o, s) {
  d_step {
    if
    :: s < SPINNERS -> launch_blocking(AwaitGate, Await, o, s)
    :: else ->
#ifndef FAULT_NO_STAND_IN
      launch_blocking(AwaitGate, Await, o, STAND_IN);
#endif
      GPU.stream[s]!WaitValue, o;
      pass_words()
    fi
  }
}

/* Team.Run. */
inline run_on(o, s) {
  if
  :: d_step {
      s < SPINNERS && !FOLLOWS(o) ->
      tickets++; MINE(o).ticket = tickets; launch_blocking(RunGate, Run, o, s)
    }
  :: s >= SPINNERS || FOLLOWS(o) -> post(o, s); order(o, s)
  fi
}

/* Work.Wait. */
inline wait(o) { MINE(o).state == DONE }

/* Waits for all that has been launched. cudaFree also holds up other threads' launches. */
inline synchronize(frees) {
  d_step { GPU.freeing = frees; GPU.daemon_awaited = GPU.daemon }
  d_step {
    len(GPU.stream[0]) + len(GPU.stream[1]) + len(GPU.stream[2]) + len(GPU.stream[STAND_IN]) == 0 &&
      !GPU.daemon_awaited ->
    GPU.freeing = false
  }
}

#include "programs.pml"

#define UNFINISHED(o) (MINE(o).state != DONE)

active [2] proctype caller() {
  bit me = _pid - ROOM - PEER_ROOM;
  byte tickets;
  program();
  d_step { !ANY_OP(UNFINISHED) -> finished++ }
}

active proctype everything_ends() {
accept:
  finished == 2 && gpu[0].busy + gpu[1].busy == 0
}
