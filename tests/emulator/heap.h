// The pages behind a process's allocations, which other processes can import.
#ifndef DFCCL_TESTS_EMULATOR_HEAP_H_
#define DFCCL_TESTS_EMULATOR_HEAP_H_

#include "regions.h"

namespace emulator {

// Makes reserved pages readable and writable.
bool back_with_heap(Range pages);

// Ends the process if a live one still imports the pages.
void return_to_heap(Range pages);

}  // namespace emulator

#endif  // DFCCL_TESTS_EMULATOR_HEAP_H_
