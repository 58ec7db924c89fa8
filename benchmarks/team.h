// One forked process per rank. The ranks coordinate through shared memory, so that neither
// library under test takes part in its own measurement.
#ifndef DFCCL_BENCHMARKS_TEAM_H
#define DFCCL_BENCHMARKS_TEAM_H

#include <cstddef>
#include <functional>
#include <string>

class Team {
 public:
  // Runs body in each rank and returns an exit status. A rank that fails ends the others, and so
  // does the timeout. The caller must not have used CUDA or dfccl: neither survives a fork.
  static int Run(int size, int timeout_seconds, const std::function<void(Team &)> &body);

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Every rank must make these three calls in the same order.
  void Barrier();
  double Max(double mine);
  void Broadcast(void *data, size_t bytes);  // From rank 0, up to kMaxBroadcast bytes.
  static constexpr size_t kMaxBroadcast = 256;

  // Sets what this rank is reported to have been doing, should it fail or time out.
  void SetActivity(const std::string &activity);

 private:
  struct Shared;
  Team(Shared *shared, int rank, int size) : shared_(shared), rank_(rank), size_(size) {}

  Shared *shared_;
  int rank_;
  int size_;
  size_t barriers_ = 0;
};

#endif  // DFCCL_BENCHMARKS_TEAM_H
