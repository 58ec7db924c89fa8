// Decides when queued work runs. The rules that make a real GPU deadlock are here.
#ifndef DFCCL_TESTS_EMULATOR_SCHEDULER_H_
#define DFCCL_TESTS_EMULATOR_SCHEDULER_H_

#include <functional>
#include <memory>

#include "api.h"

namespace emulator {

// Each has its own threads: one for every block that can be resident, and one each for the others.
enum Engine { kBlocks, kCopies, kHostFunctions, kEngines };

struct Work {
  Engine engine;
  std::function<void(unsigned block)> run;
  unsigned blocks = 1;
  bool overlap = false;  // May start once the kernel ahead has called release_dependents().
  std::shared_ptr<void> keep = nullptr;  // Held until the work has ended.
  // Polled. Until it holds, the work takes no thread but does block a hardware queue.
  std::function<bool()> condition = nullptr;
};

struct Queue;  // A stream's unfinished work.

enum class Ordering { kLegacy, kBlocking, kNonBlocking };

// Queues are never freed.
Queue *new_queue(CUdevice device, Ordering ordering, int priority);

// Returns at once, unless a drain() is under way.
void enqueue(Queue *queue, Work work);

// These count only the work enqueued before the call. For a legacy queue that includes the work of
// its device's blocking queues.
bool is_idle(Queue *queue);
void wait_for_queue(Queue *queue);
void wait_for_device(CUdevice device);

// Waits for all of the process's work, and admits no more meanwhile.
void drain();

// For a running block: griddepcontrol.launch_dependents and griddepcontrol.wait.
void release_dependents();
void wait_for_prerequisites();

}  // namespace emulator

#endif  // DFCCL_TESTS_EMULATOR_SCHEDULER_H_
