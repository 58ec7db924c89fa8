// dfccl's own kernel, compiled for the CPU. This directory's ptx.cuh comes first on the include
// path, and brings the builtins with it.
#include <daemon.cu>

#include "../kernel.h"

static const bool added = emulator::add_kernel<Launch, dfccl_single>("dfccl_single");
static const bool added_batch = emulator::add_kernel<Batch, dfccl_batch>("dfccl_batch");
