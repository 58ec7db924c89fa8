#include "rank.h"

#include <err.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "report.h"

namespace {

// Every kind of registration accepts whole pages of this size.
constexpr size_t kLargePage = 2 << 20;

std::string LibraryName(const std::string &contender) {
  return contender.substr(0, contender.find(':'));
}

int FindRank(int argc, char **argv) {
  const char *text = argc > 3 ? argv[3] : std::getenv("OMPI_COMM_WORLD_RANK");
  if (text == nullptr) text = std::getenv("PMI_RANK");
  if (argc < 3 || text == nullptr) errx(2, "this program is for run.py to start");
  return std::atoi(text);
}

}  // namespace

void Rank::Announce(const std::string &contender, const std::string &doing) {
  team_.Barrier();
  report::Activity(contender, doing);
  team_.Barrier();
}

std::unique_ptr<Library> Rank::Open(const std::string &contender) {
  Announce(LibraryName(contender), "starting");
  return open_(team_, LibraryName(contender));
}

Library &Rank::LibraryOf(const std::string &contender) {
  auto &library = libraries_[LibraryName(contender)];
  if (!library) library = Open(contender);
  return *library;
}

char *Rank::Allocate(const std::string &contender) {
  const std::string memory = contender.substr(LibraryName(contender).size());
  if (memory.empty()) return static_cast<char *>(device::Allocate(room_));
  Library &library = LibraryOf(contender);
  Announce(contender, "starting");
  if (Choose(memory, {":registered", ":shareable"}) == 1) {
    return static_cast<char *>(library.AllocateShareable(room_));
  }
  void *buffer = device::Allocate(room_);
  library.Register(buffer, room_);
  return static_cast<char *>(buffer);
}

Buffers Rank::BuffersOf(const std::string &contender, const Case &c) {
  if (allocations_.count(contender) == 0) {
    allocations_[contender] = {Allocate(contender), Allocate(contender)};
  }
  return Buffers(allocations_[contender], c, team_.rank(), team_.size());
}

void Rank::Close() {
  for (auto &[name, library] : libraries_) {
    Announce(name, "closing");
    library.reset();
  }
  team_.Barrier();
}

void Serve(int argc, char **argv, const Opener &open, const Modes &modes) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int index = FindRank(argc, argv);
  const std::string directory = argv[1];
  report::Open(directory + "/reports", index);
  const std::vector<Case> plan = ReadPlan(directory + "/plan");
  Team team(directory + "/team", index, std::atoi(argv[2]));
  device::Start(index);

  size_t room = 0;
  for (const Case &c : plan) {
    if (!c.contenders.empty()) room = std::max(room, Buffers::Room(c));
  }
  Rank rank(team, open, (room / kLargePage + 1) * kLargePage);
  for (const Case &c : plan) {
    if (modes.count(c.mode) == 0) Die("unknown mode", c.mode);
    rank.Announce("", "preparing");
    modes.at(c.mode)(rank, c);
    report::CaseDone();
  }
  rank.Close();
  _exit(0);
}
