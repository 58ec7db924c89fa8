// What the ranks tell run.py: one JSON object per line of a file. measure/runner.py reads it.
#ifndef DFCCL_BENCHMARKS_REPORT_H
#define DFCCL_BENCHMARKS_REPORT_H

#include <cstdint>
#include <string>
#include <vector>

// Only rank 0 speaks, except to report its own failure.
namespace report {

void Open(const std::string &path, int rank);

// Restarts the watchdog, and names who is to blame should the ranks now fail or hang.
void Activity(const std::string &contender, const std::string &doing);

void Fact(const std::string &name, const std::string &value);
void Series(const std::string &name, const std::vector<double> &samples, uint64_t wrong = 0);
void CaseDone();

}  // namespace report

// Skips exit handlers, which could wait for a kernel that is waiting for a peer.
[[noreturn]] void Die(const std::string &what, const std::string &why);

// Finds the overload of Check for the call's status type.
#define CHECK(call) Check(call, #call)

#endif  // DFCCL_BENCHMARKS_REPORT_H
