#include "scheduler.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "block.h"
#include "context.h"

namespace emulator {

struct Job {
  Work work;
  uint64_t number;  // In the order of submission, across all queues.
  std::vector<unsigned> unstarted;
  unsigned unfinished;
  unsigned unreleased;  // Blocks that have neither ended nor released their dependents.
};

struct Queue {
  CUdevice device;
  Ordering ordering;
  int priority;
  std::deque<Job> jobs;
};

namespace {

constexpr uint64_t kNever = UINT64_MAX;

using Lock = std::unique_lock<std::mutex>;

struct Claim {
  Queue *queue = nullptr;
  Job *job = nullptr;
};

struct Scheduler {
  std::mutex mutex;  // Guards the rest, and all queues.
  std::condition_variable runnable[kEngines], progress;
  std::vector<Queue *> busy;  // Those with jobs.
  uint64_t submitted = 0;
  int draining = 0;
  bool polled = false;  // Some work has had a condition.
};

Scheduler &scheduler = immortal<Scheduler>();

// What the calling worker is running.
thread_local struct {
  Claim claim;
  bool released, waited;
} mine;

bool synchronised(const Queue &a, const Queue &b) {
  return a.device == b.device && std::min(a.ordering, b.ordering) == Ordering::kLegacy &&
         std::max(a.ordering, b.ordering) == Ordering::kBlocking;
}

// Whether a job is clear of the legacy stream's implicit ordering.
bool clear_of_others(const Queue &queue, const Job &job) {
  return std::none_of(scheduler.busy.begin(), scheduler.busy.end(), [&](Queue *other) {
    return synchronised(queue, *other) && other->jobs.front().number < job.number;
  });
}

// The index of the first job that must wait for earlier work.
size_t first_waiting(const Queue &queue) {
  size_t i = 0;
  for (; i < queue.jobs.size() && clear_of_others(queue, queue.jobs[i]); i++) {
    if (i == 0) continue;
    const Job &ahead = queue.jobs[i - 1];
    if (!queue.jobs[i].work.overlap || ahead.work.engine != kBlocks || ahead.unreleased > 0) break;
  }
  return i;
}

// Where streams share a hardware queue, nothing passes a job that waits.
uint64_t blockage(CUdevice device) {
  uint64_t number = kNever;
  if (!settings().one_queue) return number;
  for (Queue *queue : scheduler.busy) {
    size_t i = first_waiting(*queue);
    if (queue->device == device && i < queue->jobs.size()) {
      number = std::min(number, queue->jobs[i].number);
    }
    const Job &front = queue->jobs.front();
    if (queue->device == device && front.work.condition) number = std::min(number, front.number);
  }
  return number;
}

Claim next_for(Engine engine) {
  Claim best;
  for (Queue *queue : scheduler.busy) {
    for (size_t i = 0, end = first_waiting(*queue); i < end; i++) {
      Job &job = queue->jobs[i];
      if (job.work.engine != engine || job.unstarted.empty()) continue;
      if (job.work.condition && !job.work.condition()) continue;
      if (job.number > blockage(queue->device)) break;
      if (!best.job || std::tie(queue->priority, job.number) <
                           std::tie(best.queue->priority, best.job->number)) {
        best = {queue, &job};
      }
    }
  }
  return best;
}

// One worker per engine is enough: whoever takes a block calls this again.
void wake_workers() {
  for (Engine engine : {kBlocks, kCopies, kHostFunctions}) {
    if (next_for(engine).job) scheduler.runnable[engine].notify_one();
  }
}

// Overlapping kernels may finish out of order, but they end in order.
std::vector<Work> retire(Queue *queue) {
  std::vector<Work> ended;
  for (auto &jobs = queue->jobs; !jobs.empty() && jobs.front().unfinished == 0; jobs.pop_front()) {
    ended.push_back(std::move(jobs.front().work));
  }
  auto &busy = scheduler.busy;
  if (queue->jobs.empty()) busy.erase(std::find(busy.begin(), busy.end(), queue));
  if (!ended.empty()) scheduler.progress.notify_all();
  return ended;
}

void run_one(Engine engine) {
  std::vector<Work> ended;  // Outlives the lock, since it may destroy a user object.
  Lock lock(scheduler.mutex);
  mine = {};
  while (!(mine.claim = next_for(engine)).job) {
    if (engine == kCopies && scheduler.polled) {
      scheduler.runnable[engine].wait_for(lock, std::chrono::milliseconds(1));
    } else {
      scheduler.runnable[engine].wait(lock);
    }
  }
  Job &job = *mine.claim.job;
  std::swap(job.unstarted[random_below(job.unstarted.size())], job.unstarted.back());
  unsigned block = job.unstarted.back();
  job.unstarted.pop_back();
  wake_workers();

  lock.unlock();
  job.work.run(block);
  lock.lock();

  job.unfinished--;
  if (!mine.released) job.unreleased--;
  ended = retire(mine.claim.queue);
  wake_workers();
}

void start_workers() {
  for (Engine engine : {kBlocks, kCopies, kHostFunctions}) {
    for (int i = engine == kBlocks ? settings().resident_blocks : 1; i > 0; i--) {
      std::thread([engine] {
        for (;;) run_one(engine);
      }).detach();
    }
  }
}

template <typename Covers>
bool ended_before(uint64_t number, Covers covers) {
  return std::none_of(scheduler.busy.begin(), scheduler.busy.end(), [&](Queue *queue) {
    return covers(queue) && queue->jobs.front().number < number;
  });
}

template <typename Covers>
void wait_for(Covers covers) {
  Lock lock(scheduler.mutex);
  uint64_t number = scheduler.submitted;
  scheduler.progress.wait(lock, [&] { return ended_before(number, covers); });
}

auto covered_by(Queue *queue) {
  return [queue](Queue *other) {
    return other == queue || (queue->ordering == Ordering::kLegacy && synchronised(*queue, *other));
  };
}

}  // namespace

Queue *new_queue(CUdevice device, Ordering ordering, int priority) {
  return new Queue{device, ordering, priority, {}};
}

void enqueue(Queue *queue, Work work) {
  unsigned blocks = work.blocks;
  std::vector<unsigned> unstarted(blocks);
  for (unsigned i = 0; i < blocks; i++) unstarted[i] = i;

  Lock lock(scheduler.mutex);
  scheduler.progress.wait(lock, [] { return scheduler.draining == 0; });
  if (scheduler.submitted == 0) start_workers();
  if (work.condition && !std::exchange(scheduler.polled, true))
    scheduler.runnable[kCopies].notify_one();
  if (queue->jobs.empty()) scheduler.busy.push_back(queue);
  queue->jobs.push_back(
      {std::move(work), scheduler.submitted++, std::move(unstarted), blocks, blocks});
  wake_workers();
}

bool is_idle(Queue *queue) {
  Lock lock(scheduler.mutex);
  return ended_before(kNever, covered_by(queue));
}

void wait_for_queue(Queue *queue) { wait_for(covered_by(queue)); }

void wait_for_device(CUdevice device) {
  wait_for([device](Queue *queue) { return queue->device == device; });
}

void drain() {
  Lock lock(scheduler.mutex);
  scheduler.draining++;
  scheduler.progress.wait(lock, [] { return scheduler.busy.empty(); });
  scheduler.draining--;
  scheduler.progress.notify_all();
}

void release_dependents() {
  if (std::exchange(mine.released, true)) return;
  Lock lock(scheduler.mutex);
  mine.claim.job->unreleased--;
  wake_workers();
}

// The block stays resident meanwhile, as on a GPU.
void wait_for_prerequisites() {
  if (std::exchange(mine.waited, true)) return;
  Lock lock(scheduler.mutex);
  scheduler.progress.wait(lock, [] { return &mine.claim.queue->jobs.front() == mine.claim.job; });
}

}  // namespace emulator
