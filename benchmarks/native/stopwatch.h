// Times contenders turn by turn, and reports them.
#ifndef DFCCL_BENCHMARKS_STOPWATCH_H
#define DFCCL_BENCHMARKS_STOPWATCH_H

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "buffers.h"
#include "rank.h"

// Makes so many calls, and returns this rank's microseconds for all of them. It is collective.
using Turn = std::function<double(int calls)>;

struct Entrant {
  std::string contender;
  std::string aspect;              // Tells apart the series of one contender. May be empty.
  std::optional<Buffers> buffers;  // Filled before each turn, and checked after it.
  Turn turn;
};

// Reports for each entrant the slowest rank's microseconds per call, in each timed turn.
void Compare(Rank &rank, const Case &c, std::vector<Entrant> entrants);

// A turn of calls with no wait between them, and one for the stream after the last.
template <typename Call>
Turn BackToBack(Team &team, Call call) {
  return [&team, call](int calls) {
    team.Barrier();
    const double start = Now();
    for (int i = 0; i < calls; i++) call();
    device::WaitForStream();
    return Now() - start;
  };
}

#endif  // DFCCL_BENCHMARKS_STOPWATCH_H
