// The ranks, each a process. They coordinate through a file that all have mapped, so that no
// library under test takes part in its own measurement.
#ifndef DFCCL_BENCHMARKS_TEAM_H
#define DFCCL_BENCHMARKS_TEAM_H

#include <cstddef>
#include <string>

// Microseconds on a clock that all ranks share.
double Now();

class Team {
 public:
  static constexpr int kMaxRanks = 64;
  static constexpr size_t kMaxBroadcast = 256;

  // The file must be new to this job.
  Team(const std::string &path, int rank, int size);

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Every rank must make these calls in the same order.
  void Barrier();
  double Max(double mine);

  // Gives every rank the value of rank 0.
  template <typename T>
  T Broadcast(T value) {
    static_assert(sizeof value <= kMaxBroadcast);
    BroadcastBytes(&value, sizeof value);
    return value;
  }

 private:
  struct Shared;
  void BroadcastBytes(void *data, size_t bytes);

  Shared *shared_;
  int rank_;
  int size_;
  size_t barriers_ = 0;
};

#endif  // DFCCL_BENCHMARKS_TEAM_H
