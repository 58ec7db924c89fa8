#include <stdlib.h>
#include <unistd.h>

static int (*pmix_finalize)(void *info, size_t count);
static pid_t owner;

static void finalize(void) {
  if (owner == getpid()) pmix_finalize(NULL, 0);
}

void dfccl_pmix_finalize_at_exit(void *function) {
  if (owner || !function) return;
  pmix_finalize = function;
  owner = getpid();
  atexit(finalize);
}
