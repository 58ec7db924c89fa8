// Times float32 sum all-reduce through dfccl's C ABI beside NCCL. run.py builds and starts it.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "buffers.h"
#include "check.h"
#include "libraries.h"
#include "report.h"
#include "settings.h"
#include "team.h"

namespace {

// A run is long enough to hide its one stream synchronisation, and no longer.
constexpr double kRunMicroseconds = 5000;
constexpr double kMinCalls = 4;
constexpr double kMaxCalls = 1000;
constexpr int kCalibrationCalls = 8;

class Stopwatch {
 public:
  Stopwatch(Team &team, size_t max_bytes, cudaStream_t stream)
      : team_(team), stream_(stream), buffers_(max_bytes / sizeof(float), stream) {}

  // Returns one Timing per library, the same on every rank.
  std::vector<Timing> Compare(const std::vector<Library> &libraries, size_t bytes,
                              int repetitions) {
    std::vector<int> calls;
    for (const Library &library : libraries) {
      Run(library, bytes, 1);  // Checks a lone call, which also pays for connections and plans.
      double estimate = Run(library, bytes, kCalibrationCalls);
      calls.push_back(std::clamp(kRunMicroseconds / estimate, kMinCalls, kMaxCalls));
    }
    // The libraries take turns, also at going first, so that drift in the clocks favours none.
    std::vector<std::vector<double>> samples(libraries.size());
    for (int repetition = 0; repetition < repetitions; repetition++) {
      for (size_t turn = 0; turn < libraries.size(); turn++) {
        size_t i = (repetition + turn) % libraries.size();
        samples[i].push_back(Run(libraries[i], bytes, calls[i]));
      }
    }
    std::vector<Timing> timings;
    for (size_t i = 0; i < libraries.size(); i++) {
      timings.emplace_back(samples[i], libraries[i].ctas);
    }
    return timings;
  }

 private:
  // Returns the slowest rank's microseconds per call. Each run has new data, so a result left
  // over from an earlier one cannot pass. No rank checks until all have stopped their clocks.
  double Run(const Library &library, size_t bytes, int calls) {
    team_.SetActivity(library.name + ", " + std::to_string(calls) + " x " + std::to_string(bytes) +
                      " bytes");
    const Pattern pattern{++runs_, bytes / sizeof(float), team_.rank(), team_.size()};
    buffers_.Prepare(pattern);
    team_.Barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; i++) {
      library.all_reduce(buffers_.input(), buffers_.output(), pattern.count, stream_);
    }
    CHECK(cudaStreamSynchronize(stream_));
    const std::chrono::duration<double, std::micro> elapsed =
        std::chrono::steady_clock::now() - start;
    const double slowest = team_.Max(elapsed.count());
    buffers_.Verify(pattern);
    team_.Barrier();  // Nothing is reported until it has passed on every rank.
    return slowest / calls;
  }

  Team &team_;
  cudaStream_t stream_;
  Buffers buffers_;
  uint64_t runs_ = 0;
};

int CountGpus() {
  int count;
  CHECK(cudaGetDeviceCount(&count));
  return count;
}

std::string DescribeGpus(int ranks) {
  cudaDeviceProp first;
  CHECK(cudaGetDeviceProperties(&first, 0));
  return std::to_string(std::min(ranks, CountGpus())) + " x " + first.name;
}

void RunRank(const Settings &settings, Team &team) {
  team.SetActivity("starting CUDA");
  CHECK(cudaSetDevice(team.rank() % CountGpus()));
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  Stopwatch stopwatch(team, *std::max_element(settings.sizes.begin(), settings.sizes.end()),
                      stream);

  team.SetActivity("starting dfccl");
  std::vector<Library> libraries = {OpenDfccl(team)};
  team.SetActivity("starting NCCL");
  for (int ctas : settings.nccl_ctas) libraries.push_back(OpenNccl(team, ctas));

  std::optional<Report> report;
  if (team.rank() == 0) {
    report.emplace(team.size(), DescribeGpus(team.size()), libraries[0].version,
                   libraries.size() > 1 ? libraries[1].version : "", settings.json_path);
  }
  for (size_t bytes : settings.sizes) {
    const auto timings = stopwatch.Compare(libraries, bytes, settings.repetitions);
    const auto best_nccl =
        std::min_element(timings.begin() + 1, timings.end(),
                         [](const Timing &a, const Timing &b) { return a.median < b.median; });
    if (report) report->Add(bytes, timings[0], best_nccl == timings.end() ? nullptr : &*best_nccl);
  }
  if (report) report->Finish();

  for (const Library &library : libraries) {
    team.SetActivity("closing " + library.name);
    library.close();
    team.Barrier();
  }
}

}  // namespace

int main(int argc, char **argv) {
  const Settings settings = ParseSettings(argc, argv);
  if (settings.count_gpus) {
    std::printf("%d\n", CountGpus());
    return 0;
  }
  // The variable would override every communicator's own cap.
  if (!settings.nccl_ctas.empty() && settings.nccl_ctas[0] > 0) unsetenv("NCCL_MAX_CTAS");
  return Team::Run(settings.ranks, settings.timeout_seconds,
                   [&](Team &team) { RunRank(settings, team); });
}
