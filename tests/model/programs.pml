/* What the two ranks of gpu.pml call. The last argument of a call is its stream.
 *
 * A run of launches is one step. That loses nothing, since any block can start late.
 */

/* The ranks take operations 0 and 1 in opposite orders. */
#define FIRST me
#define SECOND (1 - me)

inline program() {
#if defined(ONE_OPERATION)
  /* With a block for each lane, they compete for the claims. */
  if
  :: me == 0 -> run_on(0, 0)
  :: me == 1 -> post(0, 0)
  fi

#elif defined(ONE_STREAM)
  atomic { post(FIRST, 0); post(SECOND, 0); order(FIRST, 0); order(SECOND, 0) }

#elif defined(TWO_STREAMS)
  atomic { run_on(FIRST, 0); run_on(SECOND, 1) }

#elif defined(TWO_STREAMS_AND_ONE)
  atomic { run_on(FIRST, 0); run_on(SECOND, (1 - me)) }

#elif defined(SYNC_BETWEEN)
  /* No stream waits, so the daemon does all the work. */
  post(FIRST, 0);
  if
  :: synchronize(false)
  :: synchronize(true)
  fi;
  post(SECOND, 0); wait(FIRST); wait(SECOND)

#elif defined(SYNC_WHILE_MOVABLE)
  /* Rank 0's daemon starts for operation 0, while operation 1 needs rank 0's next call. */
  if
  :: atomic { me == 0 -> post(0, 0); post(1, 0) }; synchronize(false); post(2, 0)
  :: atomic { me == 1 -> run_on(0, 0); run_on(2, 0); run_on(1, 0) }
  fi

#elif defined(FREE_BEHIND_WAIT)
  /* Rank 0 may be unable to start a daemon, and rank 1 needs operation 1 first. */
  if
  :: atomic { me == 0 -> post(1, 0); run_on(0, 0) }; synchronize(true)
  :: atomic { me == 1 -> run_on(1, 0); run_on(0, 0) }
  fi

#elif defined(MANY_STREAMS)
  /* Rank 0 has more waiting streams than its GPU has room for. */
  if
  :: atomic { me == 0 -> run_on(0, 0); run_on(1, 1); run_on(2, 2) }; synchronize(true)
  :: me == 1 -> post(2, 0); wait(2); post(1, 0); wait(1); post(0, 0)
  fi

#elif defined(WAIT_FOR_THE_LAST)
  if
  :: atomic { me == 0 -> post(0, 0); post(1, 1) }; wait(1)
  :: atomic { me == 1 -> post(0, 0); post(1, 0); order(1, 0) }; synchronize(true)
  fi

#elif defined(CYCLE_IN_A_STREAM)
  atomic { run_on(FIRST, 0); run_on(SECOND, 0) }

#elif defined(CYCLE_THROUGH_SYNC)
  run_on(FIRST, 0); synchronize(false); run_on(SECOND, 1)
#endif
}
