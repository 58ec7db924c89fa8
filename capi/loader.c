#define _GNU_SOURCE

#include "loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char directory[PATH_MAX];

/* Written only by load(), and read only after pthread_once. */
static dfccl_core table;
static char failure[DFCCL_MESSAGE_BYTES];

/* Written only in a new child, while it has one thread. */
static bool forked;

/* The dynamic linker may know this library by a relative path, so resolve that before
 * the program can change its working directory. */
__attribute__((constructor)) static void find_directory(void) {
  Dl_info self;
  if (dladdr(directory, &self) && realpath(self.dli_fname, directory)) {
    *strrchr(directory, '/') = '\0';
  }
}

static void mark_forked(void) { forked = true; }

static void fail(const char *cause) {
  snprintf(failure, sizeof failure, "cannot load the dfccl core: %s", cause);
}

static void *find(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  if (!symbol) fail(dlerror());
  return symbol;
}

static void load(void) {
  /* Before dlopen, so that a fork by another thread during the load is noticed too. */
  int error = pthread_atfork(NULL, NULL, mark_forked);
  if (error) {
    fail(strerror(error));
    return;
  }

  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/libdfccl_core.so", directory);
  /* Lazily, because NVML's symbols stay undefined on a machine with no driver. */
  void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  if (!library) {
    fail(dlerror());
    return;
  }

#define BIND(member) table.member = find(library, "dfccl_core_" #member)
  BIND(comm_init);
  BIND(comm_split);
  BIND(comm_info);
  BIND(comm_close);
  BIND(comm_abort);
  BIND(comm_shrink);
  BIND(comm_set_name);
  BIND(make_ticket);
  BIND(comm_begin_init);
  BIND(comm_begin_split);
  BIND(comm_begin_shrink);
  BIND(comm_begin_flush);
  BIND(comm_check);
  BIND(write_trace);
  BIND(share);
  BIND(deregister);
  BIND(alloc);
  BIND(free);
  BIND(run);
  BIND(work_wait);
  BIND(work_test);
  BIND(work_notify);
  BIND(work_peer);
  BIND(synchronize);
  BIND(work_release);
  BIND(command);
#undef BIND
}

dfccl_status dfccl_load_core(const dfccl_core **core, char *message) {
  if (forked) {
    strcpy(message,
           "this process was forked after its parent first used dfccl; fork before the first "
           "call, or start a new process (in Python, the \"spawn\" start method)");
    return DFCCL_FORKED;
  }
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  if (failure[0]) {
    strcpy(message, failure);
    return DFCCL_SYSTEM;
  }
  *core = &table;
  return DFCCL_OK;
}
