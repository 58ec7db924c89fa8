// dfccl and its peers behind one interface.
#ifndef DFCCL_BENCHMARKS_LIBRARY_H
#define DFCCL_BENCHMARKS_LIBRARY_H

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "device.h"
#include "pattern.h"
#include "report.h"
#include "team.h"

struct Operation {
  Collective collective;
  Type type;
  const char *input;
  char *output;
  size_t count;
  std::string key;  // For a library that can match by one.
};

// One communicator, which the destructor closes. Every method is collective.
class Library {
 public:
  virtual ~Library() = default;

  // The memory stays so for the life of the communicator.
  virtual void Register(void *, size_t) { Unsupported("registering memory"); }
  virtual void *AllocateShareable(size_t bytes) = 0;

  // On a GPU it only puts the operation on the stream.
  virtual void Enqueue(const Operation &operation) = 0;

  // Returns once the operation has ended, by the library's quickest way.
  virtual void Complete(const Operation &operation) {
    Enqueue(operation);
    device::WaitForStream();
  }

  // Whether the ranks may give EnqueueAll their operations in different orders.
  virtual bool MatchesByKey() const { return false; }

  // Submits the operations one by one, or together as the library's batch or group.
  virtual void EnqueueAll(const std::vector<Operation> &operations, bool /*together*/) {
    for (const Operation &operation : operations) Enqueue(operation);
  }

  // Returns a further communicator of the same ranks.
  virtual std::unique_ptr<Library> Split() { Unsupported("splitting"); }

 protected:
  [[noreturn]] static void Unsupported(const char *what) { Die(what, "not for this library"); }
};

// Each takes a name such as nccl/16. A program links those that it uses.
std::unique_ptr<Library> OpenDfccl(Team &team, const std::string &name);
std::unique_ptr<Library> OpenNccl(Team &team, const std::string &name);

#endif  // DFCCL_BENCHMARKS_LIBRARY_H
