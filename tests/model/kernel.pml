/* One block of the kernel in cuda/, for gpu.pml.
 *
 * A lane that cannot advance stalls at once. One that polls for a while is the same as one that
 * was slow to look, so this covers every patience. blocks.pml has the handshake's own words.
 */

/* Record.header. */
#define SOON 1
#define FINAL 2

/* Context::phase. The staged pass is one signal and one wait, with SIGNALLED between them. */
#define MATCHING 0
#define SIGNALLED 1
#define ENDED 2

byte granted;      /* A bit per operation. */
byte holders[OPS]; /* By communicator: seats that have not freed the last turn. */

#ifdef ONE_COMMUNICATOR
#define HOLDERS(o) holders[0]
#else
#define HOLDERS(o) holders[o]
#endif

/* is_due. */
#ifdef IN_ORDER
#define FOLLOWS(o) (o > 0)
#else
#define FOLLOWS(o) false
#endif
#define DUE(o) (!FOLLOWS(o) || MINE((o + OPS - 1) % OPS).ended)

#define UNOFFERED(o) (MINE(o).header != FINAL)
#define MATCHED(o) (MINE(o).header == FINAL && THEIRS(o).header == FINAL)
#define HAS_PASS(o) ((EAGER | granted) >> o & 1)
#define GRANTABLE(o) (me == LEADER && !HAS_PASS(o) && HOLDERS(o) == 0)
#define PHASE MINE(op).phase[lane]

#define CAN_OFFER (lane == 0 && UNOFFERED(op) && DUE(op))
#define CAN_GRANT (lane == 0 && MATCHED(op) && GRANTABLE(op))
#define CAN_GO_EAGERLY (PHASE == MATCHING && MATCHED(op) && EAGER >> op & 1)
#define CAN_SIGNAL (PHASE == MATCHING && granted >> op & 1 && role != Post)
#define CAN_PASS_WAIT (PHASE == SIGNALLED && THEIRS(op).phase[lane] != MATCHING)
#ifndef FAULT_NO_PREEMPTION
#define STOPS !(CAN_OFFER || CAN_GRANT || CAN_GO_EAGERLY || CAN_SIGNAL || CAN_PASS_WAIT)
#else
#define STOPS (PHASE == ENDED || role == Post && !CAN_OFFER)
#endif

/* The steps of `advance`, as options of a loop that ends on STOPS. */
#define ADVANCE \
  :: d_step { \
      CAN_OFFER -> \
      MINE(op).header = FINAL; \
      MINE(op).state = (MINE(op).state == HELD -> QUEUED : (role == Run -> OFFERED : 0)); \
      moved = true \
    } \
  :: d_step { CAN_GRANT -> granted = granted | 1 << op; HOLDERS(op) = 2 } \
  :: d_step { CAN_GO_EAGERLY -> PHASE = ENDED; moved = true } \
  :: d_step { CAN_SIGNAL -> PHASE = SIGNALLED; moved = true } \
  :: d_step { CAN_PASS_WAIT -> PHASE = ENDED; moved = true }

/* key_of. */
#define KEY(o) (role != Daemon && o == goal -> 1 : 1 + MINE(o).ticket)

/* can_move and `search`. */
#define CAN_MOVE(o) (MINE(o).unclaimed != 0 && \
  (UNOFFERED(o) -> DUE(o) : MATCHED(o) && (HAS_PASS(o) || GRANTABLE(o))))
#ifndef FAULT_ANCHOR_SERVES_ITS_OWN
#define SERVES(o) (anchor || o == goal)
#else
#define SERVES(o) (role == Daemon || o == goal)
#endif
#define FOUND(o) (SERVES(o) && CAN_MOVE(o) && KEY(o) > tried)

/* Goal::reached. */
#define ARRIVED (MINE(goal).header != 0 && THEIRS(goal).header != 0)
#define REACHED (role != Daemon && MINE(goal).ended || \
  (role == RunGate || role == AwaitGate) && ARRIVED)

#ifndef FAULT_DAEMON_NEVER_LEAVES
#define MAY_LEAVE (role == Daemon || !anchor)
#else
#define IS_QUEUED(o) (MINE(o).unfinished != 0)
#define MAY_LEAVE (!anchor || role == Daemon && !ANY_OP(IS_QUEUED))
#endif

/* The first half of `end`: `release`, and the report. */
inline release() {
  HOLDERS(op) = HOLDERS(op) - (granted >> op & 1);
  MINE(op).state = DONE
}

/* The second half, which lets anchors and waiting streams go on. */
inline mark_ended() {
  d_step { MINE(op).ended = true; pass_words() }
}

/* `start`, with `queue`. The last block to leave becomes the anchor. */
inline start() {
  do
  ADVANCE
  :: atomic {
      STOPS ->
      d_step {
        MINE(op).starters++;
        anchor = MINE(op).starters == BLOCKS(role);
        for (i : 0 .. LANES - 1) {
          wanted = wanted | (anchor && MINE(op).phase[i] != ENDED) << i;
          MINE(op).unfinished = MINE(op).unfinished + (wanted >> i & 1)
        }
        lane = 0; moved = false
      }
      if
      :: !anchor ->
#ifdef FAULT_BLOCKS_WAIT_FOR_EACH_OTHER
        MINE(op).starters == BLOCKS(role);
#endif
        leave()
      :: anchor && wanted == 0 -> release()
      :: anchor && wanted != 0 -> MINE(op).state = (UNOFFERED(op) -> HELD : QUEUED)
      fi
    }
    atomic {
      if
      :: wanted == 0 -> mark_ended(); leave()
      :: else ->
        MINE(op).unclaimed = wanted; wanted = 0; op = 0;
        if
        :: role == Post -> leave()
        :: else -> break
        fi
      fi
    }
  od
}

/* Returns from `resume` to `serve`. */
inline stop_trying() {
#ifndef FAULT_FIRST_KEY_ONLY
  tried = (moved -> 0 : KEY(op));
#endif
  if
  :: !moved && !anchor -> leave()
  :: else -> wanted = 0; op = 0; moved = false; goto serving
  fi
}

inline next_lane() {
  lane = 0;
  if
  :: wanted == 0 -> stop_trying()
  :: else -> break
  fi
}

/* `resume`: one try for each lane that nobody has claimed. */
inline resume() {
  do
  :: atomic { !(MINE(op).unclaimed & wanted) -> stop_trying() }
  :: d_step { /* `claim`. */
      MINE(op).unclaimed & wanted ->
      lane = ((MINE(op).unclaimed & wanted & 1) -> 0 : 1);
      MINE(op).unclaimed = MINE(op).unclaimed & ~(1 << lane);
      wanted = wanted & ~(1 << lane)
    }
    do
    ADVANCE
    :: atomic {
        STOPS && PHASE != ENDED ->
#ifndef FAULT_LANE_NOT_PUT_BACK
        MINE(op).unclaimed = MINE(op).unclaimed | 1 << lane;
#endif
        wanted = (PHASE == MATCHING -> wanted & 1 : wanted);
        next_lane()
      }
    :: atomic { PHASE == ENDED && MINE(op).unfinished > 1 -> MINE(op).unfinished--; next_lane() }
    :: d_step { PHASE == ENDED && MINE(op).unfinished == 1 -> MINE(op).unfinished--; release() }
      atomic { mark_ended(); lane = 0; stop_trying() }
    od
  od
}

/* `serve`. An anchor that has nothing to try polls, which changes nothing, so here it blocks. */
inline serve() {
  do
  :: d_step {
      !REACHED && ANY_OP(FOUND) ->
      n = 255;
      for (i : 0 .. OPS - 1) {
        if
        :: FOUND(i) && KEY(i) < n -> n = KEY(i); op = i
        :: else
        fi
      }
      wanted = (1 << LANES) - 1
    }
    resume()
  :: d_step { !REACHED && !ANY_OP(FOUND) && !MAY_LEAVE && tried != 0 -> tried = 0 }
  :: atomic { REACHED || !ANY_OP(FOUND) && MAY_LEAVE -> leave() }
  od
}
