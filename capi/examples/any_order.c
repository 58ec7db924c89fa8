/* Four ranks submit the same keyed all-reduces, each in another order, and check the sums.
 * docs/c.md says how to build it. */
#define _POSIX_C_SOURCE 200809L

#include <dfccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 4, KEYS = 8, COUNT = 10000 };

static void check(dfccl_status status) {
  if (status != DFCCL_OK) {
    fprintf(stderr, "any_order: %s\n", dfccl_last_error());
    exit(EXIT_FAILURE);
  }
}

static float contribution(int rank, int key, int i) { return (float)((rank + 1) * (key + 1) + i); }

static int run_rank(int rank, const char *job) {
  dfccl_config config = DFCCL_CONFIG_INIT;
  config.rank = rank;
  config.size = RANKS;
  config.rendezvous = job;
  config.device = DFCCL_DEVICE_NONE;
  config.timeout_seconds = 60;
  dfccl_comm comm;
  check(dfccl_comm_init(&config, &comm));

  static float data[KEYS][COUNT];
  dfccl_work works[KEYS];
  for (int turn = 0; turn < KEYS; turn++) {
    /* An odd stride visits every key, and each rank has its own. */
    int key = (rank + turn * (2 * rank + 1)) % KEYS;
    for (int i = 0; i < COUNT; i++) data[key][i] = contribution(rank, key, i);

    char name[32];
    snprintf(name, sizeof name, "gradient %d", key);
    dfccl_options options = DFCCL_OPTIONS_INIT;
    options.key = name;
    options.work = &works[key];
    check(dfccl_all_reduce(comm, data[key], data[key], COUNT, DFCCL_FLOAT32, DFCCL_SUM, &options));
  }

  int wrong = 0;
  for (int key = 0; key < KEYS; key++) {
    check(dfccl_work_wait(works[key], DFCCL_NO_STREAM));
    check(dfccl_work_release(works[key]));
    for (int i = 0; i < COUNT; i++) {
      float sum = 0;
      for (int peer = 0; peer < RANKS; peer++) sum += contribution(peer, key, i);
      wrong += data[key][i] != sum;
    }
  }
  check(dfccl_comm_close(comm));

  if (wrong) fprintf(stderr, "any_order: rank %d has %d wrong values\n", rank, wrong);
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(void) {
  char job[32];
  snprintf(job, sizeof job, "any-order-%ld", (long)getpid());

  /* The parent has not used the library, so its children may. */
  for (int rank = 0; rank < RANKS; rank++) {
    pid_t child = fork();
    if (child == 0) return run_rank(rank, job);
    if (child < 0) {
      perror("any_order: fork");
      return EXIT_FAILURE;
    }
  }

  int passed = 0;
  for (int status; wait(&status) > 0;) passed += status == 0;
  printf("dfccl %s: %d of %d ranks got every sum right\n", dfccl_version(), passed, RANKS);
  return passed == RANKS ? EXIT_SUCCESS : EXIT_FAILURE;
}
