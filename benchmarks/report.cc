#include "report.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "check.h"

namespace {

std::string FormatSize(size_t bytes) {
  const char *const kUnits[] = {" B", " KiB", " MiB", " GiB"};
  int unit = 0;
  for (; unit < 3 && bytes % 1024 == 0; unit++) bytes /= 1024;
  return std::to_string(bytes) + kUnits[unit];
}

void PrintColumns(const Timing &timing) {
  std::printf(" %11.2f %6.1f%%", timing.median,
              100 * (timing.slowest - timing.fastest) / timing.median);
}

void PrintFields(std::FILE *json, const char *library, const Timing &timing) {
  std::fprintf(json, R"(, "%s_us": %.3f, "%s_min_us": %.3f, "%s_max_us": %.3f)", library,
               timing.median, library, timing.fastest, library, timing.slowest);
}

}  // namespace

Timing::Timing(std::vector<double> samples, int ctas) : ctas(ctas) {
  std::sort(samples.begin(), samples.end());
  median = (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  fastest = samples.front();
  slowest = samples.back();
}

Report::Report(int ranks, const std::string &gpus, const std::string &dfccl_version,
               const std::string &nccl_version, const std::string &json_path)
    : ranks_(ranks), nccl_version_(nccl_version) {
  if (!json_path.empty() && !(json_ = std::fopen(json_path.c_str(), "ae"))) {
    Die(json_path.c_str(), std::strerror(errno));
  }
  const bool with_nccl = !nccl_version.empty();
  std::printf("%d ranks on %s, dfccl %s%s%s\n", ranks, gpus.c_str(), dfccl_version.c_str(),
              with_nccl ? ", NCCL " : "", nccl_version.c_str());
  std::printf("%12s %11s %7s", "size", "dfccl us", "spread");
  if (with_nccl) std::printf(" %11s %7s %5s %11s", "NCCL us", "spread", "CTAs", "NCCL/dfccl");
  std::printf("\n");
  std::fflush(stdout);
}

void Report::Add(size_t bytes, const Timing &dfccl, const Timing *nccl) {
  std::printf("%12s", FormatSize(bytes).c_str());
  PrintColumns(dfccl);
  if (nccl) {
    ratios_.push_back(nccl->median / dfccl.median);
    PrintColumns(*nccl);
    std::printf(" %5s %11.2f", nccl->ctas ? std::to_string(nccl->ctas).c_str() : "-",
                ratios_.back());
  }
  std::printf("\n");
  std::fflush(stdout);

  if (!json_) return;
  std::fprintf(json_, R"({"ranks": %d, "bytes": %zu)", ranks_, bytes);
  PrintFields(json_, "dfccl", dfccl);
  if (nccl) {
    PrintFields(json_, "nccl", *nccl);
    std::fprintf(json_, R"(, "nccl_ctas": %d, "nccl_version": "%s", "ratio": %.6g)", nccl->ctas,
                 nccl_version_.c_str(), ratios_.back());
  }
  std::fprintf(json_, "}\n");
  if (std::fflush(json_) != 0) Die("writing JSON", std::strerror(errno));
}

void Report::Finish() const {
  if (ratios_.empty()) return;
  double log_sum = 0;
  for (double ratio : ratios_) log_sum += std::log(ratio);
  std::printf("geometric mean of NCCL/dfccl at %d ranks: %.2f\n", ranks_,
              std::exp(log_sum / ratios_.size()));
  std::fflush(stdout);
}
