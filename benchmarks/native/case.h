// The plan that run.py gives the ranks: a case on each line. measure/cases.py writes it.
#ifndef DFCCL_BENCHMARKS_CASE_H
#define DFCCL_BENCHMARKS_CASE_H

#include <cstddef>
#include <string>
#include <vector>

#include "pattern.h"

struct Case {
  std::string mode;
  Collective collective;
  Type type;
  size_t bytes;
  size_t offset;    // Of both buffers from a page boundary, in elements.
  int repetitions;  // Timed turns.
  int calls;        // In each turn, or 0 for as many as take a few milliseconds.
  // Each is library[/variant][:memory], such as dfccl or nccl/16:registered.
  std::vector<std::string> contenders;
};

std::vector<Case> ReadPlan(const std::string &path);

// Returns the place of word among names.
size_t Choose(const std::string &word, const std::vector<std::string> &names);

#endif  // DFCCL_BENCHMARKS_CASE_H
