#include "gpu.h"
#include "stopwatch.h"

namespace {

constexpr unsigned kThreads = 256;

__global__ void Empty() {}

__global__ void Copy(const uint4 *input, uint4 *output, size_t count) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) output[i] = input[i];
}

void LaunchEmpty() { Empty<<<1, 1, 0, CudaStream()>>>(); }

void LaunchEmptyAndWait() {
  LaunchEmpty();
  device::WaitForStream();
}

}  // namespace

void MeasureFloors(Rank &rank, const Case &c) {
  Team &team = rank.team();
  // One rank has the GPU to itself for the copies. Its all-reduce with nobody else checks them.
  const bool copies = team.rank() == 0;
  Allocations memory{};
  std::optional<Buffers> buffers;
  Operation copy{};
  if (copies) {
    CHECK(cudaMalloc(&memory.input, Buffers::Room(c)));
    CHECK(cudaMalloc(&memory.output, Buffers::Room(c)));
    copy = buffers.emplace(memory, c, 0, 1).operation();
  }
  const auto by_driver = [&] {
    if (!copies) return;
    CHECK(
        cudaMemcpyAsync(copy.output, copy.input, c.bytes, cudaMemcpyDeviceToDevice, CudaStream()));
  };
  const auto by_kernel = [&] {
    if (!copies) return;
    const size_t count = c.bytes / sizeof(uint4);
    Copy<<<count / kThreads + 1, kThreads, 0, CudaStream()>>>(
        reinterpret_cast<const uint4 *>(copy.input), reinterpret_cast<uint4 *>(copy.output), count);
  };
  Compare(rank, c,
          {{"launch", "", std::nullopt, BackToBack(team, LaunchEmpty)},
           {"launch+sync", "", std::nullopt, BackToBack(team, LaunchEmptyAndWait)},
           {"copy/driver", "", buffers, BackToBack(team, by_driver)},
           {"copy/kernel", "", buffers, BackToBack(team, by_kernel)}});
  CHECK(cudaGetLastError());
  CHECK(cudaFree(memory.input));
  CHECK(cudaFree(memory.output));
}
