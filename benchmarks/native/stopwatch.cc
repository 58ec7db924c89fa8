#include "stopwatch.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "report.h"

namespace {

// A turn is long enough to hide its one stream synchronisation, and no longer.
constexpr double kTurnMicroseconds = 3000;
constexpr double kMinCalls = 3;
constexpr double kMaxCalls = 4000;

constexpr int kWarmUpCalls = 4;
// Peers map a buffer in the background after its first uses.
constexpr std::chrono::milliseconds kMappingPause{20};

struct Score {
  std::vector<double> samples;
  double latest = 0;
  size_t wrong = 0;
};

// No rank checks until all have stopped their clocks.
void TakeTurn(Rank &rank, Entrant &entrant, int calls, Score &score) {
  rank.Announce(entrant.contender, "running");
  const uint32_t seed = rank.NewSeed();
  if (entrant.buffers) entrant.buffers->Prepare(seed);
  score.latest = rank.team().Max(entrant.turn(calls)) / calls;
  score.wrong += rank.team().Max(entrant.buffers ? entrant.buffers->CountWrong() : 0);
}

}  // namespace

void Compare(Rank &rank, const Case &c, std::vector<Entrant> entrants) {
  std::vector<Score> scores(entrants.size());
  const auto warm_up = [&] {
    for (size_t i = 0; i < entrants.size(); i++) {
      TakeTurn(rank, entrants[i], c.calls > 0 ? c.calls : kWarmUpCalls, scores[i]);
    }
  };
  warm_up();
  std::this_thread::sleep_for(kMappingPause);
  warm_up();

  // The entrants take turns, also at going first, so that drift in the clocks favours none.
  for (int repetition = 0; repetition < c.repetitions; repetition++) {
    for (size_t place = 0; place < entrants.size(); place++) {
      const size_t i = (repetition + place) % entrants.size();
      const int enough = std::clamp(kTurnMicroseconds / scores[i].latest, kMinCalls, kMaxCalls);
      TakeTurn(rank, entrants[i], c.calls > 0 ? c.calls : enough, scores[i]);
      scores[i].samples.push_back(scores[i].latest);
    }
  }
  for (size_t i = 0; i < entrants.size(); i++) {
    const Entrant &e = entrants[i];
    report::Series(e.aspect.empty() ? e.contender : e.contender + " " + e.aspect, scores[i].samples,
                   scores[i].wrong);
  }
}
