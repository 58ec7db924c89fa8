#include <cstdlib>
#include <cstring>

#include "device.h"
#include "report.h"

namespace device {

void Start(int) {}
int Ordinal() { return -1; }
void *Stream() { return nullptr; }

void *Allocate(size_t bytes) {
  void *memory;
  if (int error = posix_memalign(&memory, kGuardBytes, bytes)) Die("malloc", std::strerror(error));
  return memory;
}

void WaitForStream() {}

void Prepare(const Pattern &pattern, char *input, char *output) {
  pattern.Fill(input, 0, 1);
  std::memset(output - kGuardBytes, kPoisonByte,
              pattern.output_count * Width(pattern.type) + 2 * kGuardBytes);
}

size_t CountWrong(const Pattern &pattern, const char *input, const char *output) {
  return pattern.CountWrong(input, output, 0, 1);
}

}  // namespace device
