#include "team.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "report.h"

double Now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(time).count();
}

// All zeros at first.
struct Team::Shared {
  std::atomic<size_t> arrivals;  // At all barriers so far.
  double values[kMaxRanks];
  char message[kMaxBroadcast];
};

Team::Team(const std::string &path, int rank, int size) : rank_(rank), size_(size) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || ftruncate(file, sizeof(Shared)) != 0) Die(path, std::strerror(errno));
  void *memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) Die(path, std::strerror(errno));
  close(file);
  shared_ = static_cast<Shared *>(memory);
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
  const double most = *std::max_element(shared_->values, shared_->values + size_);
  Barrier();
  return most;
}

void Team::BroadcastBytes(void *data, size_t bytes) {
  if (rank_ == 0) std::memcpy(shared_->message, data, bytes);
  Barrier();
  std::memcpy(data, shared_->message, bytes);
  Barrier();
}
