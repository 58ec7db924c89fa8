/* Table.Join in gocore/match, one shared word at a time.
 *
 * RANKS ranks each submit KEYS keys USES times, in any order, to a table of SLOTS slots. With
 * three ranks the last key is a transfer from rank 1 to rank 2, so a slot's count of seats
 * changes. A seat may finish as soon as it has joined, as a buffered send does.
 *
 * Checked: the nth use of a key gets the same slot and tag on every rank, no slot is taken from
 * an unfinished operation, and no free slot is passed over.
 */

#ifndef USES
#define USES 1
#endif

#define me _pid
#define PAIRED(key) (RANKS == 3 && (key) == KEYS - 1)
#define SEATS(key) (PAIRED(key) -> 2 : RANKS)
#define SEAT(key) (PAIRED(key) -> me - 1 : me)

typedef Entry {
  bit lock;
  byte first, next; /* A slot plus one. */
  byte claim;       /* The tag above the bit that is set until every seat has joined. */
  byte name, joined, seats;
  byte place[RANKS]; /* The tag above a bit for Done. */
};
Entry table[SLOTS];
byte running[SLOTS]; /* A bit per seat that has returned from Join and not finished. */

/* These are for the checks, and stand for nothing in the code. */
byte unfinished[SLOTS];
byte agreed[KEYS * USES];
bit refused;

hidden byte at;

/* Table.tryClaim. */
inline try_claim() {
  d_step { seen = table[slot].claim; was_free = unfinished[slot] == 0 }
  if
  :: seen & 1
  :: else ->
    seats = table[slot].seats;
#ifndef FAULT_CLAIM_BEFORE_DONE
    do
    :: d_step { seats > 0 && table[slot].place[seats - 1] == (seen | 1) -> seats-- }
    :: else -> break
    od;
#else
    seats = 0;
#endif
    skip
  fi;
  d_step {
    if
#ifndef FAULT_CLAIM_WITHOUT_CAS
    :: !(seen & 1) && seats == 0 && table[slot].claim == seen ->
#else
    :: !(seen & 1) && seats == 0 ->
#endif
      assert(unfinished[slot] == 0);
      unfinished[slot] = SEATS(key);
      table[slot].claim = seen + 3;
      found = true
    :: else -> assert(!was_free || table[slot].claim != seen)
    fi;
    seen = 0; seats = 0; was_free = false
  }
}

#define HOME table[key % SLOTS]
/* `before` is the entry whose `next` is the link, or 0 for the bucket's `first`. */
#define LINK (before == 0 -> HOME.first : table[before - 1].next)

inline set_link(value) {
  if
  :: before == 0 -> HOME.first = value
  :: else -> table[before - 1].next = value
  fi
}

/* Table.join, with the lock held. */
inline join() {
  d_step {
    do
    :: LINK != 0 && (table[LINK - 1].name != key || table[LINK - 1].joined >> SEAT(key) & 1) ->
      before = LINK
    :: else -> break
    od;
    found = LINK != 0;
    slot = (found -> LINK - 1 : key % SLOTS)
  }
  if
  :: found
  :: else ->
    do
    :: try_claim();
      if
      :: d_step { !found && (slot + 1) % SLOTS != key % SLOTS -> slot = (slot + 1) % SLOTS }
      :: else -> break
      fi
    od;
    if
    :: d_step {
        found ->
        table[slot].name = key; table[slot].next = 0; table[slot].joined = 0;
        table[slot].seats = SEATS(key);
        set_link(slot + 1)
      }
    :: else
    fi
  fi;
  if
  :: d_step {
      found ->
      at = key * USES + used[key];
      assert(agreed[at] == 0 || agreed[at] == (table[slot].claim | 1) * SLOTS + slot);
      agreed[at] = (table[slot].claim | 1) * SLOTS + slot;
      table[slot].joined = table[slot].joined | 1 << SEAT(key);
      if
      :: table[slot].joined == (1 << SEATS(key)) - 1 ->
        set_link(table[slot].next);
        table[slot].claim = table[slot].claim & ~1
      :: else
      fi
    }
  :: else
  fi
}

/* A refusal leaves the table as it was, so trying again is like having come later. */
active [RANKS] proctype rank() {
  byte used[KEYS];
  byte key, slot, before, seen, seats;
  bool found, was_free;
#define MAY_SUBMIT(k) (k < KEYS && used[k % KEYS] < USES && !(PAIRED(k) && me == 0))
  do
  :: atomic {
      if
      :: MAY_SUBMIT(0) -> key = 0
      :: MAY_SUBMIT(1) -> key = 1
      :: MAY_SUBMIT(2) -> key = 2
      :: MAY_SUBMIT(3) -> key = 3
      :: else -> break
      fi;
#ifndef FAULT_JOIN_WITHOUT_LOCK
      HOME.lock == 0 -> HOME.lock = 1
#endif
    }
    join();
    atomic {
      HOME.lock = 0;
      if
      :: found -> running[slot] = running[slot] | 1 << SEAT(key); used[key]++
      :: else -> refused = true; break
      fi;
      key = 0; slot = 0; before = 0; found = false
    }
  od
}

/* An executor stores Done with no lock, at any time. */
active [SLOTS * RANKS] proctype finisher() {
#define SLOT ((_pid - RANKS) / RANKS)
#define PLACE (_pid % RANKS)
end:
  do
  :: d_step {
      running[SLOT] >> PLACE & 1 ->
      running[SLOT] = running[SLOT] & ~(1 << PLACE);
      table[SLOT].place[PLACE] = table[SLOT].claim | 1;
      unfinished[SLOT]--
    }
  od
}

active proctype all_slots_come_back() {
accept:
  timeout;
  d_step {
    for (at : 0 .. SLOTS - 1) {
      assert(refused || table[at].first == 0 && !(table[at].claim & 1) && unfinished[at] == 0)
    }
  }
}
