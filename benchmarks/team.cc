#include "team.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <new>

#include "settings.h"

struct Team::Shared {
  std::atomic<size_t> arrivals;  // At all barriers so far.
  double values[kMaxRanks];
  char message[kMaxBroadcast];
  char activities[kMaxRanks][64];
};

int Team::Run(int size, int timeout_seconds, const std::function<void(Team &)> &body) {
  void *memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) err(1, "mmap");
  auto *shared = new (memory) Shared{};

  // Blocked from before the first fork, so that sigwaitinfo misses none.
  sigset_t awaited, original;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGALRM);
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &original);
  alarm(timeout_seconds);

  const pid_t parent = getpid();
  std::map<pid_t, int> running;
  std::fflush(nullptr);
  for (int rank = 0; rank < size; rank++) {
    pid_t pid = fork();
    if (pid < 0) err(1, "fork");
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != parent) _exit(1);
      sigprocmask(SIG_SETMASK, &original, nullptr);
      Team team(shared, rank, size);
      body(team);
      std::fflush(nullptr);
      _exit(0);
    }
    running[pid] = rank;
  }

  bool failed = false;
  while (!running.empty() && !failed) {
    if (sigwaitinfo(&awaited, nullptr) == SIGALRM) {
      for (auto [pid, rank] : running) {
        warnx("rank %d timed out after %d s in: %s", rank, timeout_seconds,
              shared->activities[rank]);
      }
      failed = true;
    }
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      auto ended = running.extract(pid);
      if (ended.empty() || status == 0) continue;
      warnx("rank %d ended (%s) in: %s", ended.mapped(),
            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "error",
            shared->activities[ended.mapped()]);
      failed = true;
    }
  }
  for (auto [pid, rank] : running) kill(pid, SIGKILL);
  // The alarm now ends this process, should a rank be stuck in the driver.
  alarm(10);
  sigprocmask(SIG_SETMASK, &original, nullptr);
  for (auto [pid, rank] : running) waitpid(pid, nullptr, 0);
  return failed ? 1 : 0;
}

// It spins, because ranks that wake from sleep would start a timed run tens of microseconds apart.
void Team::Barrier() {
  const size_t everyone = ++barriers_ * size_;
  shared_->arrivals++;
  while (shared_->arrivals < everyone) sched_yield();
}

double Team::Max(double mine) {
  shared_->values[rank_] = mine;
  Barrier();
  double most = *std::max_element(shared_->values, shared_->values + size_);
  Barrier();
  return most;
}

void Team::Broadcast(void *data, size_t bytes) {
  if (rank_ == 0) std::memcpy(shared_->message, data, bytes);
  Barrier();
  std::memcpy(data, shared_->message, bytes);
  Barrier();
}

void Team::SetActivity(const std::string &activity) {
  std::snprintf(shared_->activities[rank_], sizeof shared_->activities[rank_], "%s",
                activity.c_str());
}
