/* match.News and the parking of jobs in gocore/host, one shared word at a time.
 *
 * A rank has two jobs. Each needs a header from each of two peers, and both have their marks
 * under one bit of the summary.
 *
 * Checked: no job stays parked once its headers are in.
 */

#define JOBS 2
#define PEERS 2

byte headers[JOBS];
byte marks;
bit summary;
byte ended;

/* Team.announce. */
inline announce(job) {
#ifndef FAULT_NEWS_BEFORE_STORE
  headers[job]++;
#endif
  if
  :: marks >> job & 1
  :: else -> marks = marks | 1 << job
  fi;
  if
  :: summary
  :: else -> summary = 1
  fi;
#ifdef FAULT_NEWS_BEFORE_STORE
  headers[job]++
#endif
}

active [PEERS] proctype peer() {
  bit first;
  select (first : 0 .. 1);
  announce(first);
  announce(!first)
}

/* Team.hear, and the last case of Team.listen. */
#define HEAR(job) \
  listening >> job & 1 -> \
  listening = listening & ~(1 << job); \
  if \
  :: headers[job] == PEERS -> ended++ \
  :: else -> parked = parked | 1 << job \
  fi

active proctype owner() {
  byte listening = (1 << JOBS) - 1, parked;
  do
  :: HEAR(0)
  :: HEAR(1)
  :: parked != 0 && summary -> /* News.Collect. */
    summary = 0;
    d_step { listening = listening | parked & marks; parked = parked & ~marks; marks = 0 }
  :: ended == JOBS -> break
  od
}

active proctype every_job_ends() {
accept:
  ended == JOBS
}
