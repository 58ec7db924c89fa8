#include "modes.h"

#include <algorithm>
#include <random>

#include "stopwatch.h"

namespace {

constexpr double kLateMicroseconds = 5000;

// Compares the case's contenders in each of the aspects. make_turn takes a library, the case's
// operation and the aspect.
template <typename MakeTurn>
void CompareAll(Rank &rank, const Case &c, const std::vector<std::string> &aspects,
                MakeTurn make_turn) {
  std::vector<Entrant> entrants;
  for (const std::string &contender : c.contenders) {
    Library &library = rank.LibraryOf(contender);
    const Buffers buffers = rank.BuffersOf(contender, c);
    for (const std::string &aspect : aspects) {
      entrants.push_back(
          {contender, aspect, buffers, make_turn(library, buffers.operation(), aspect)});
    }
  }
  Compare(rank, c, entrants);
}

// The elements in each parameter, in the order of the model.
std::vector<size_t> ResNet50() {
  std::vector<size_t> counts;
  const auto convolution_and_norm = [&](size_t in, size_t out, size_t side) {
    counts.insert(counts.end(), {in * out * side * side, out, out});
  };
  size_t in = 64, width = 64;
  convolution_and_norm(3, in, 7);
  for (int blocks : {3, 4, 6, 3}) {
    for (int block = 0; block < blocks; block++) {
      convolution_and_norm(in, width, 1);
      convolution_and_norm(width, width, 3);
      convolution_and_norm(width, 4 * width, 1);
      if (block == 0) convolution_and_norm(in, 4 * width, 1);
      in = 4 * width;
    }
    width *= 2;
  }
  counts.insert(counts.end(), {in * 1000, 1000});
  return counts;
}

// Cuts one all-reduce into the gradients, so that it can be checked as a whole.
std::vector<Operation> Gradients(const Operation &whole) {
  std::vector<Operation> gradients;
  size_t done = 0;
  for (size_t count : ResNet50()) {
    const size_t offset = done * Width(whole.type);
    gradients.push_back({whole.collective, whole.type, whole.input + offset, whole.output + offset,
                         count, "gradient " + std::to_string(gradients.size())});
    done += count;
  }
  if (done != whole.count) Die("the plan", "the gradients have another size");
  return gradients;
}

}  // namespace

void TimeBackToBack(Rank &rank, const Case &c) {
  CompareAll(rank, c, {""}, [&](Library &library, Operation operation, const std::string &) {
    return BackToBack(rank.team(), [&library, operation] { library.Enqueue(operation); });
  });
}

void TimePolled(Rank &rank, const Case &c) {
  Team &team = rank.team();
  CompareAll(rank, c, {""}, [&](Library &library, Operation operation, const std::string &) {
    return [&team, &library, operation](int calls) {
      team.Barrier();
      library.Complete(operation);  // It makes dfccl's daemon resident.
      team.Barrier();
      const double start = Now();
      for (int i = 0; i < calls; i++) library.Complete(operation);
      return Now() - start;
    };
  });
}

void TimeLate(Rank &rank, const Case &c) {
  Team &team = rank.team();
  const auto make_turn = [&](Library &library, Operation operation, const std::string &aspect) {
    const bool early = aspect == "late" && team.rank() != team.size() - 1;
    return [&team, &library, operation, early](int calls) {
      double total = 0;
      for (int i = 0; i < calls; i++) {
        team.Barrier();
        const double arrival = team.Broadcast(Now() + kLateMicroseconds);
        while (!early && Now() < arrival) continue;
        library.Enqueue(operation);
        device::WaitForStream();
        total += Now() - arrival;
      }
      return total;
    };
  };
  CompareAll(rank, c, {"", "late"}, make_turn);
}

void TimeGradients(Rank &rank, const Case &c) {
  Team &team = rank.team();
  const auto make_turn = [&](Library &library, Operation whole, const std::string &aspect) {
    std::vector<Operation> gradients = Gradients(whole);
    if (library.MatchesByKey()) {
      std::shuffle(gradients.begin(), gradients.end(), std::mt19937(team.rank()));
    }
    const bool together = aspect == "together";
    return BackToBack(team,
                      [&library, gradients, together] { library.EnqueueAll(gradients, together); });
  };
  CompareAll(rank, c, {"", "together"}, make_turn);
}
