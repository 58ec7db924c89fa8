#include <time.h>

#include <chrono>
#include <thread>

#include "gpu.h"

namespace {

constexpr size_t kFirstCallCount = 256;
constexpr std::chrono::milliseconds kSettling{200};
constexpr std::chrono::milliseconds kIdling{500};

// CUDA tells only what all processes use together, so this is the mean over GPU 0's ranks.
double MebibytesPerRank(Team &team) {
  CHECK(cudaDeviceSynchronize());
  team.Barrier();
  size_t free, total;
  CHECK(cudaMemGetInfo(&free, &total));
  const int sharing = (team.size() + CountGpus() - 1) / CountGpus();
  return team.Broadcast(static_cast<double>(total - free) / (1 << 20) / sharing);
}

double CpuMicroseconds() {
  timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

double IdlePercentOfACore() {
  std::this_thread::sleep_for(kSettling);
  const double start = Now(), before = CpuMicroseconds();
  std::this_thread::sleep_for(kIdling);
  return 100 * (CpuMicroseconds() - before) / (Now() - start);
}

// Libraries connect and allocate on first use, so each figure comes after a call.
void MeasureContender(Rank &rank, const Case &c, const std::string &contender) {
  Team &team = rank.team();
  Buffers buffers = rank.BuffersOf(contender, c);
  const Operation large = buffers.operation();
  Operation small = large;
  small.count = kFirstCallCount;
  size_t wrong = 0;
  const auto use = [&](Library &library) {
    rank.Announce(contender, "running");
    buffers.Prepare(rank.NewSeed());
    library.Enqueue(large);
    device::WaitForStream();
    team.Barrier();
    wrong += team.Max(buffers.CountWrong());
  };
  const auto tell = [&](const char *aspect, double value) {
    report::Series(contender + " " + aspect, {team.Max(value)}, wrong);
    wrong = 0;
  };

  // The benchmark's own kernels take memory when they are first launched.
  buffers.Prepare(rank.NewSeed());
  buffers.CountWrong();
  const double bare = MebibytesPerRank(team);

  const double start = Now();
  const std::unique_ptr<Library> first = rank.Open(contender);
  first->Enqueue(small);
  device::WaitForStream();
  tell("start_ms", (Now() - start) / 1e3);

  use(*first);
  const double with_first = MebibytesPerRank(team);
  tell("first_mib", with_first - bare);

  first->Complete(small);
  const double ended = Now();
  CHECK(cudaDeviceSynchronize());
  tell("linger_us", Now() - ended);
  tell("idle_percent", IdlePercentOfACore());

  rank.Announce(contender, "starting");
  const std::unique_ptr<Library> second = first->Split();
  use(*second);
  tell("further_mib", MebibytesPerRank(team) - with_first);
  rank.Announce(contender, "closing");
}

}  // namespace

void MeasureCosts(Rank &rank, const Case &c) {
  for (const std::string &contender : c.contenders) MeasureContender(rank, c, contender);
}
