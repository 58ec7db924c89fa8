// The command line of the all-reduce benchmark.
#ifndef DFCCL_BENCHMARKS_SETTINGS_H
#define DFCCL_BENCHMARKS_SETTINGS_H

#include <cstddef>
#include <string>
#include <vector>

constexpr int kMaxRanks = 64;

struct Settings {
  int ranks = 2;
  std::vector<size_t> sizes;  // In bytes, rounded up to whole elements.
  int repetitions = 7;
  // One NCCL communicator per entry, with that cap on blocks; 0 leaves the cap to NCCL.
  // Empty to time dfccl alone.
  std::vector<int> nccl_ctas = {0};
  std::string json_path;
  int timeout_seconds = 60;
  bool count_gpus = false;
};

// Exits after --help or a bad argument.
Settings ParseSettings(int argc, char **argv);

#endif  // DFCCL_BENCHMARKS_SETTINGS_H
