/* The scheduler and the handshake of gocore/host. Each store to a peer's arena is a step.
 *
 * RANKS ranks submit OPS keyed operations in any order, with SLOTS slots and CREDITS credits.
 * LARGE has a bit for each operation that has no eager pass, and SENDS for each that is a
 * transfer to rank 0. The others are all-to-all. The ranks in BLOCKING wait for each operation
 * before they submit the next. With SENDS_FIRST a sender submits its transfers before the rest.
 *
 * A rank takes its jobs in any order, which covers every order of Team.poll and all priorities.
 * Join is one step, which table.pml justifies, and news.pml shows that a parked job comes back.
 * A stall is a false guard: the words polled keep their value until the job ends.
 *
 * Checked: every operation ends, each read of an inbox or of staging finds the reader's own
 * operation, and in the end every credit and turn has been given back.
 */

#ifndef LARGE
#define LARGE 0
#endif
#ifndef SENDS
#define SENDS 0
#endif
#ifndef BLOCKING
#define BLOCKING 0
#endif

/* Rank 0 leads both routes. Words are indexed by rank, where the code has seats. */
#define ROUTE(op) (SENDS >> (op) & 1)
#define SENDER(op) (1 + (op) % (RANKS - 1))
#define SEATED(op, r) (!ROUTE(op) || (r) == 0 || (r) == SENDER(op))
#define GIVES(op, r) (!ROUTE(op) || (r) == SENDER(op))
#define TAKES(op, r) (!ROUTE(op) || (r) == 0)

/* arena.Word, and the offers. A header with a credit is the credit above its use. */
#define WORD(tag, payload) ((tag) << 5 | (payload))
#define PAYLOAD(word) ((word) & 31)
#define NOTHING (2 << 3)
#define STAGED (3 << 3)
#define HAS_CREDIT(header) (PAYLOAD(header) < NOTHING)
#define CREDIT(header) (PAYLOAD(header) >> 3)

typedef Route {
  byte inbox[RANKS * CREDITS]; /* The data is its operation's number plus one. */
  byte acks[CREDITS * RANKS];
  byte stage[RANKS], signals[RANKS], freed[RANKS];
  byte uses[CREDITS], turn
};
typedef Arena {
  byte headers[SLOTS * RANKS], grants[SLOTS];
  Route route[2]
};
Arena arena[RANKS];

byte slot_of[OPS], tag_of[OPS];
byte tags[SLOTS], users[SLOTS];

mtype = { Done, Signalled, Offered };
typedef Jobs { mtype phase[OPS] };
Jobs jobs[RANKS];
byte left;

hidden byte i, n;

#define me _pid
#define PHASE(op) jobs[me].phase[op]
#define AT(r) arena[r].route[ROUTE(job)]
#define HEADER(op, r) arena[me].headers[slot_of[op] * RANKS + (r)]
#define GRANT(op) arena[me].grants[slot_of[op]]
#define ALL(test, op) (test(op, 0) && test(op, 1) && (RANKS < 3 || test(op, RANKS - 1)))

#ifndef FAULT_ROWS_WITHOUT_TAGS
#define CURRENT(word, op) ((word) >> 5 == tag_of[op])
#else
#define CURRENT(word, op) ((word) != 0)
#endif
#define HEARD(op, r) (!SEATED(op, r) || CURRENT(HEADER(op, r), op))
#define CONTENT(op, r) (!SEATED(op, r) || PAYLOAD(HEADER(op, r)) != STAGED)
#define FREED(op, r) (!TAKES(op, r) || \
  arena[0].route[ROUTE(op)].freed[r] == arena[0].route[ROUTE(op)].turn)
#define SIGNALLED(op, r) ((r) == me || !GIVES(op, r) || !TAKES(op, me) || \
  arena[me].route[ROUTE(op)].signals[r] == PAYLOAD(GRANT(op)))
#ifndef FAULT_CREDIT_WITHOUT_ACKS
#define ACKED(credit, r) (!SEATED(job, r) || \
  AT(me).acks[(credit) * RANKS + (r)] == AT(me).uses[credit])
#else
#define ACKED(credit, r) true
#endif

/* Does `store` for each peer that passes `test`, a step each. */
#define EACH_PEER(test, store) \
  d_step { peer = (me + 1) % RANKS; if :: test -> store :: else fi; peer = 0 } \
  EACH_OTHER_PEER(test, store)
#if RANKS == 3
#define EACH_OTHER_PEER(test, store) ; \
  d_step { peer = (me + 2) % RANKS; if :: test -> store :: else fi; peer = 0 }
#else
#define EACH_OTHER_PEER(test, store)
#endif

#define FREE_SLOT (users[0] == 0 || users[1 % SLOTS] == 0 || users[SLOTS - 1] == 0)

/* Table.Join. */
inline join() {
  if
  :: tag_of[job] == 0 ->
    i = job % SLOTS;
    do
    :: users[i] != 0 -> i = (i + 1) % SLOTS
    :: else -> break
    od;
    tags[i]++;
    users[i] = (ROUTE(job) -> 2 : RANKS);
    slot_of[job] = i;
    tag_of[job] = tags[i]
  :: else
  fi
}

/* Team.takeCredit. Acks only catch up with a use, so reading them at once loses no outcome. */
inline take_credit() {
  header = STAGED;
  for (i : 0 .. CREDITS - 1) {
    if
    :: header == STAGED && ALL(ACKED, i) -> AT(me).uses[i]++; header = i << 3 | AT(me).uses[i]
    :: else
    fi
  }
}

/* Team.offer. */
inline offer() {
#ifdef FAULT_WAIT_FOR_CREDIT
  ALL(ACKED, 0) || ALL(ACKED, CREDITS - 1);
#endif
  d_step {
    if
    :: LARGE >> job & 1 -> header = STAGED
    :: else ->
      if
      :: GIVES(job, me) -> take_credit()
      :: else -> header = NOTHING
      fi
    fi;
    /* Only a header tells a peer to look, and an early push can only do more harm. */
    for (i : 0 .. RANKS - 1) {
      if
      :: HAS_CREDIT(header) && i != me && TAKES(job, i) ->
        AT(i).inbox[me * CREDITS + CREDIT(header)] = job + 1
      :: else
      fi
    }
    header = WORD(tag_of[job], header);
    HEADER(job, me) = header;
    PHASE(job) = Offered
  }
  EACH_PEER(SEATED(job, peer), arena[peer].headers[slot_of[job] * RANKS + me] = header)
}

/* Team.grant. */
inline grant() {
  EACH_PEER(SEATED(job, peer), arena[peer].grants[slot_of[job]] = GRANT(job))
}

/* One round of plan.stagedMove, up to its Wait. */
inline send_staged() {
  EACH_PEER(GIVES(job, me) && TAKES(job, peer), AT(peer).stage[me] = job + 1);
  EACH_PEER(GIVES(job, me) && TAKES(job, peer), AT(peer).signals[me] = PAYLOAD(GRANT(job)))
}

/* A late read can only find more harm done, so all of them are one step. */
#define READ(cell) \
  for (i : 0 .. RANKS - 1) { \
    if \
    :: i != me && GIVES(job, i) && TAKES(job, me) -> assert(cell == job + 1); cell = 0 \
    :: else \
    fi \
  }

/* Team.release. */
inline release() {
  EACH_PEER(SEATED(job, peer) && HAS_CREDIT(HEADER(job, peer)),
            AT(peer).acks[CREDIT(HEADER(job, peer)) * RANKS + me] = HEADER(job, peer) & 7);
  if
  :: d_step {
      PHASE(job) == Signalled && TAKES(job, me) -> AT(0).freed[me] = PAYLOAD(GRANT(job))
    }
  :: else
  fi
}

/* The rest of Team.release, and all of it for a buffered send: this seat's own ack, and Done. */
inline finish() {
  d_step {
    if
    :: HAS_CREDIT(HEADER(job, me)) ->
      AT(me).acks[CREDIT(HEADER(job, me)) * RANKS + me] = HEADER(job, me) & 7
    :: else
    fi;
    PHASE(job) = Done;
    users[slot_of[job]]--;
    header = 0; job = 0
  }
}

#define PENDING(op) (op < OPS && PHASE(op % OPS) != 0 && PHASE(op % OPS) != Done)
#define IDLE (!PENDING(0) && !PENDING(1) && !PENDING(2) && !PENDING(3))
#define UNSENT(op) (op < OPS && SEATED(op, me) && PHASE(op % OPS) == 0)
#define OVER (IDLE && !UNSENT(0) && !UNSENT(1) && !UNSENT(2) && !UNSENT(3))

#ifdef SENDS_FIRST
#define OWES(op) (ROUTE(op) && me != 0 && UNSENT(op))
#define IN_ORDER(op) (ROUTE(op) || !OWES(0) && !OWES(1) && !OWES(2) && !OWES(3))
#else
#define IN_ORDER(op) true
#endif
#ifndef FAULT_NO_PREEMPTION
#define MAY_START (IDLE || !(BLOCKING >> me & 1))
#else
#define MAY_START IDLE
#endif
#ifndef FAULT_TURN_BEFORE_MATCH
#define WANTS_TURN(op) (ALL(HEARD, op) && !ALL(CONTENT, op))
#else
#define WANTS_TURN(op) (ALL(HEARD, op) && !ALL(CONTENT, op) || LARGE >> op & 1)
#endif
#ifndef FAULT_TURN_BEFORE_FREED
#define TURN_IS_FREE(op) ALL(FREED, op)
#else
#define TURN_IS_FREE(op) true
#endif

/* A call past the limit on slots fails, so the program makes only those that fit. */
#define CAN_SUBMIT(op) (UNSENT(op) && MAY_START && IN_ORDER(op) && (tag_of[op] != 0 || FREE_SLOT))
#define CAN_GO_EAGERLY(op) (PHASE(op) == Offered && ALL(HEARD, op) && ALL(CONTENT, op))
#define CAN_GRANT(op) (me == 0 && PHASE(op) == Offered && WANTS_TURN(op) && \
  !CURRENT(GRANT(op), op) && TURN_IS_FREE(op))
#define CAN_SEND(op) (PHASE(op) == Offered && ALL(HEARD, op) && !ALL(CONTENT, op) && \
  CURRENT(GRANT(op), op))
#define CAN_RECEIVE(op) (PHASE(op) == Signalled && ALL(SIGNALLED, op))

#define PICK(can) \
  if \
  :: can(0) -> job = 0 \
  :: can(1) -> job = 1 \
  :: OPS > 2 && can((2 % OPS)) -> job = 2 \
  :: OPS > 3 && can((3 % OPS)) -> job = 3 \
  fi

active [RANKS] proctype rank() {
  byte job, peer, header;
  do
  :: atomic { PICK(CAN_SUBMIT); d_step { join() } }
    offer();
    if
    :: ROUTE(job) && HAS_CREDIT(header) -> finish()
    :: atomic { else -> header = 0; job = 0 }
    fi
  :: atomic {
      PICK(CAN_GO_EAGERLY);
      d_step { READ(AT(me).inbox[i * CREDITS + CREDIT(HEADER(job, i))]); skip }
    }
    release();
    finish()
  :: atomic { PICK(CAN_GRANT); AT(0).turn++; GRANT(job) = WORD(tag_of[job], AT(0).turn) }
    grant();
    job = 0
  :: atomic { PICK(CAN_SEND); PHASE(job) = Signalled }
    send_staged();
    job = 0
  :: atomic { PICK(CAN_RECEIVE); d_step { READ(AT(me).stage[i]); skip } }
    release();
    finish()
  :: atomic { OVER -> left++; break }
  od
}

active proctype all_is_given_back() {
  byte job;
accept:
  left == RANKS;
  d_step {
    for (job : 0 .. OPS - 1) {
      assert(ALL(FREED, job));
      for (i : 0 .. RANKS - 1) {
        for (n : 0 .. CREDITS * RANKS - 1) {
          assert(!GIVES(job, i) || !SEATED(job, n % RANKS) ||
                 AT(i).acks[n] == AT(i).uses[n / RANKS])
        }
      }
    }
  }
}
