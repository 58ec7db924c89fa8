// The table on standard output, and the JSON lines.
#ifndef DFCCL_BENCHMARKS_REPORT_H
#define DFCCL_BENCHMARKS_REPORT_H

#include <cstddef>
#include <cstdio>
#include <string>
#include <vector>

// One library's repetitions at one size, in microseconds per call.
struct Timing {
  Timing(std::vector<double> samples, int ctas);

  double median;
  double fastest;
  double slowest;
  int ctas;  // NCCL's cap on blocks, or 0.
};

class Report {
 public:
  // nccl_version is empty if NCCL is left out, and json_path if no JSON is wanted.
  Report(int ranks, const std::string &gpus, const std::string &dfccl_version,
         const std::string &nccl_version, const std::string &json_path);

  // Writes at once, so that a run which fails later keeps its rows. nccl may be null.
  void Add(size_t bytes, const Timing &dfccl, const Timing *nccl);
  void Finish() const;

 private:
  int ranks_;
  std::string nccl_version_;
  std::FILE *json_ = nullptr;  // Open until the process ends.
  std::vector<double> ratios_;
};

#endif  // DFCCL_BENCHMARKS_REPORT_H
