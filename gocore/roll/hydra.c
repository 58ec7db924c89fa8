#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int pmi_fd;
static struct stat pmi_socket;
static pid_t owner;

void dfccl_pmi_finalize_at_exit(int fd) {
  if (owner || fstat(fd, &pmi_socket) != 0) return;
  pmi_fd = fd;
  owner = getpid();
}

/* A destructor runs after every atexit handler, one of which may call MPI_Finalize. That
 * closes the socket, so the number may be another file's by now. */
__attribute__((destructor)) static void finalize(void) {
  static const char request[] = "cmd=finalize\n";
  struct stat now;
  if (owner != getpid() || fstat(pmi_fd, &now) != 0) return;
  if (now.st_dev != pmi_socket.st_dev || now.st_ino != pmi_socket.st_ino) return;
  if (send(pmi_fd, request, sizeof request - 1, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) return;

  /* Hydra fails if it cannot write its reply. */
  char reply[256];
  struct pollfd readable = {.fd = pmi_fd, .events = POLLIN};
  if (poll(&readable, 1, 10000) > 0) recv(pmi_fd, reply, sizeof reply, MSG_DONTWAIT);
}
