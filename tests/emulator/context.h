// The settings, the devices, and each thread's context. A device has only its primary context.
#ifndef DFCCL_TESTS_EMULATOR_CONTEXT_H_
#define DFCCL_TESTS_EMULATOR_CONTEXT_H_

#include <vector>

#include "api.h"

namespace emulator {

// README.md describes these.
struct Settings {
  std::vector<int> devices;  // By ordinal, the number that all processes know the device by.
  int resident_blocks;
  bool peer_access;
  bool mps;
  bool one_queue;
};

const Settings &settings();

CUresult check_device(CUdevice device);

// Fails if the calling thread has no context.
CUresult need_context();

// Only after need_context().
CUdevice current_device();

// For what a real GPU would answer with undefined behaviour.
[[noreturn]] void fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));

// State that is never destroyed, since kernels may still run while the process exits.
template <typename T>
T &immortal() {
  static T *state = new T;
  return *state;
}

}  // namespace emulator

#endif  // DFCCL_TESTS_EMULATOR_CONTEXT_H_
