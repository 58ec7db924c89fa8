/* A rank whose standard input is Hydra's socket. With "reuse", the number goes to another
 * socket at exit, as it may after MPI_Finalize. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

void dfccl_pmi_finalize_at_exit(int fd);
void dfccl_pmix_finalize_at_exit(void *function);

static int other[2];

static int pmix_finalize(void *info, size_t count) { return write(1, "pmix\n", 5) != 5; }
static void reuse(void) { dup2(other[0], 0); }

/* A numbered destructor runs after the plain ones. */
__attribute__((destructor(101))) static void check(void) {
  char byte;
  if (recv(other[1], &byte, 1, MSG_DONTWAIT) > 0) _exit(1);
}

int main(int argc, char **argv) {
  if (argc != 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, other) != 0) return 2;
  if (strcmp(argv[1], "reuse") == 0) atexit(reuse);
  dfccl_pmi_finalize_at_exit(0);
  dfccl_pmix_finalize_at_exit(pmix_finalize);
  if (fork() == 0) exit(0);
  wait(NULL);
  return 0;
}
