// The kernels that are compiled into the emulator. A module's image is never read: a function is
// found by its name alone, and one that is not here does nothing.
#ifndef DFCCL_TESTS_EMULATOR_KERNEL_H_
#define DFCCL_TESTS_EMULATOR_KERNEL_H_

#include <cstddef>

#include "block.h"

namespace emulator {

struct Kernel {
  Entry entry;
  size_t argument_size;
};

// For static initialisers.
bool add_kernel(const char *name, Kernel kernel);

template <typename Argument, void (*kFunction)(Argument)>
bool add_kernel(const char *name) {
  Entry entry = [](const void *argument) { kFunction(*static_cast<const Argument *>(argument)); };
  return add_kernel(name, {entry, sizeof(Argument)});
}

}  // namespace emulator

#endif  // DFCCL_TESTS_EMULATOR_KERNEL_H_
