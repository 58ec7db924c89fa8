/* cuda/handshake.cuh, where a rank's operations run at once in different blocks and compete for
 * its credit and its turn with atomics. Each load, store and atomic is a step.
 *
 * Two ranks run OPS small operations, a block each, with one credit. With HELD, operation 0 of
 * rank 0 is the first of a graph, and another stream's operation sets and clears Op.Latest.
 *
 * Checked: every operation ends, each read of a packet or of staging finds the reader's own
 * operation, and in the end the credit and the turn have been given back.
 */

#define STAGED 255

typedef Arena {
  byte headers[OPS]; /* The peer's: the use of its credit, STAGED, or 0 until it has come. */
  byte grants[OPS];
  byte flag, data; /* One packet, so they change together. */
  byte acks[2], stage, signal;
  byte uses
};
Arena arena[2];
byte freed[2], turn; /* At rank 0, the leader. */
bit latest;
byte left;

#define me (_pid / OPS)
#define op (_pid % OPS)
#define HOME arena[me]
#define PEER arena[1 - me]

/* read_acks and choose_offer. */
inline choose_offer() {
  last = HOME.acks[0];
  if
  :: HOME.acks[1] == last ->
    d_step {
      if
#ifndef FAULT_CREDIT_WITHOUT_CAS
      :: HOME.uses == last ->
#else
      :: true ->
#endif
        HOME.uses = last + 1; header = last + 1
      :: else -> header = STAGED
      fi;
      last = 0
    }
  :: atomic { else -> header = STAGED; last = 0 }
  fi
}

/* The head of `start`. An operation that is not due is queued, and `resume` asks again. */
inline start() {
#ifdef HELD
  if
  :: _pid == 0 ->
    !latest;
#ifdef FAULT_DUE_ASKED_AGAIN
    choose_offer();
    if
    :: !latest -> goto offer
    :: else -> !latest
    fi
#endif
  :: else
  fi;
#endif
  choose_offer()
}

/* The leader's loop in `match`, with try_grant. A try that would fail at once is not made. */
inline grant() {
  do
  :: d_step { freed[0] == freed[1] && freed[0] == turn -> last = freed[0] }
    if
    :: atomic {
#ifndef FAULT_TURN_WITHOUT_CAS
        freed[1] == last && turn == last ->
#endif
        turn = last + 1; HOME.grants[op] = turn; last = 0; break
      }
#ifndef FAULT_TURN_WITHOUT_CAS
    :: atomic { freed[1] != last || turn != last -> last = 0 }
#endif
    fi
  od;
  PEER.grants[op] = HOME.grants[op]
}

active [2 * OPS] proctype block() {
  byte header, last;
  start();
offer:
  PEER.headers[op] = header;
  /* Unlike the host's, the data follows the header. */
  if
  :: d_step { header != STAGED -> PEER.flag = header; PEER.data = op }
  :: header == STAGED
  fi;

  if
  :: d_step { /* run_eager. */
      header != STAGED && HOME.headers[op] != 0 && HOME.flag == HOME.headers[op] ->
      assert(HOME.data == op)
    }
  :: HOME.headers[op] == STAGED || HOME.headers[op] != 0 && header == STAGED ->
    if
    :: me == 0 -> grant()
    :: else
    fi;
    /* run_staged. */
    d_step { HOME.grants[op] != 0 -> PEER.stage = op }
    PEER.signal = HOME.grants[op];
    d_step { HOME.signal == HOME.grants[op] -> assert(HOME.stage == op) }
  fi;

  /* `release`. Different threads make these stores, so they land in any order. */
  atomic {
    last = (header != STAGED) | (HOME.headers[op] != STAGED) << 1 | (HOME.grants[op] != 0) << 2
  }
  do
  :: d_step { last & 1 -> last = last & ~1; HOME.acks[me] = header }
  :: d_step { last & 2 -> last = last & ~2; PEER.acks[me] = HOME.headers[op] }
  :: d_step { last & 4 -> last = last & ~4; freed[me] = HOME.grants[op] }
  :: atomic { last == 0 -> header = 0; HOME.headers[op] = 0; HOME.grants[op] = 0; left++; break }
  od
}

#ifdef HELD
active proctype other_stream() {
  latest = 1; /* `queue`. */
  latest = 0  /* `end`. */
}
#endif

#define CREDIT_IS_FREE(r) (arena[r].acks[0] == arena[r].uses && arena[r].acks[1] == arena[r].uses)

active proctype all_is_given_back() {
accept:
  left == 2 * OPS;
  d_step {
    assert(CREDIT_IS_FREE(0) && CREDIT_IS_FREE(1));
    assert(freed[0] == turn && freed[1] == turn)
  }
}
