package wire

/*
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

static atomic_bool withheld[1 << 20];
static atomic_int highest;

static void close_withheld(void) {
  for (int fd = 0; fd <= highest; fd++)
    if (withheld[fd]) withheld[fd] = false, close(fd);
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, close_withheld); }

static void withhold(int fd, bool on) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  if (fd >= (int)sizeof withheld) return;
  for (int seen = highest; seen < fd && !atomic_compare_exchange_weak(&highest, &seen, fd);) {}
  withheld[fd] = on;
}
*/
import "C"

// withhold says whether a forked child closes fd. One that kept the sockets, such as a data
// loader's worker, would have the kernel answer for this process after its death.
func withhold(fd int, on bool) { C.withhold(C.int(fd), C.bool(on)) }
