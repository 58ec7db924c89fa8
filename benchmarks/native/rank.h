// One rank's way through the plan.
#ifndef DFCCL_BENCHMARKS_RANK_H
#define DFCCL_BENCHMARKS_RANK_H

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "buffers.h"
#include "case.h"
#include "library.h"
#include "team.h"

using Opener = std::function<std::unique_ptr<Library>(Team &, const std::string &name)>;

// Keeps the communicators and the memory from case to case. Every method is collective.
class Rank {
 public:
  Rank(Team &team, Opener open, size_t room) : team_(team), open_(open), room_(room) {}

  Team &team() { return team_; }

  // Each turn has new data, so that a result left over from an earlier one cannot pass.
  uint32_t NewSeed() { return ++seeds_; }

  // Waits for the other ranks first, so that a failure is laid at the right contender's door.
  void Announce(const std::string &contender, const std::string &doing);

  // Returns a new communicator, which is the caller's.
  std::unique_ptr<Library> Open(const std::string &contender);

  // Contenders that differ only in their memory have one communicator.
  Library &LibraryOf(const std::string &contender);

  // No two contenders share memory, so nothing that one has registered can help another.
  Buffers BuffersOf(const std::string &contender, const Case &c);

  void Close();

 private:
  char *Allocate(const std::string &contender);

  Team &team_;
  Opener open_;
  size_t room_;
  uint32_t seeds_ = 0;
  std::map<std::string, std::unique_ptr<Library>> libraries_;
  std::map<std::string, Allocations> allocations_;
};

using Modes = std::map<std::string, std::function<void(Rank &, const Case &)>>;

// The body of main. The arguments are the job's directory, the number of ranks and this rank,
// which is left out under mpiexec.
[[noreturn]] void Serve(int argc, char **argv, const Opener &open, const Modes &modes);

#endif  // DFCCL_BENCHMARKS_RANK_H
