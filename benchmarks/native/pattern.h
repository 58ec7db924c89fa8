// Random inputs from which any rank can compute any output, on the host or on a GPU.
#ifndef DFCCL_BENCHMARKS_PATTERN_H
#define DFCCL_BENCHMARKS_PATTERN_H

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

// Reductions are sums. In kSendRecv each rank sends to the next, around a ring.
enum class Collective {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kReduce,
  kAllToAll,
  kSendRecv
};
enum class Type { kFloat32, kFloat64, kFloat16, kBfloat16, kInt32 };

constexpr int kRoot = 0;
// The output is poisoned, and so are this many bytes on each side of it, which must stay so.
constexpr size_t kGuardBytes = 4096;
constexpr int kPoisonByte = 0xff;  // It makes a NaN of every float.

ANYWHERE inline size_t Width(Type type) {
  return type == Type::kFloat64 ? 8 : type == Type::kFloat16 || type == Type::kBfloat16 ? 2 : 4;
}

// The data of one turn. Its values are whole numbers, as large as leaves every sum exact in any
// order, so results are compared bit for bit.
class Pattern {
 public:
  // As in nccl-tests, bytes is the size of the larger buffer.
  Pattern(Collective collective, Type type, size_t bytes, int rank, int ranks)
      : collective(collective), type(type), rank_(rank), ranks_(ranks) {
    const bool wide_input =
        collective == Collective::kReduceScatter || collective == Collective::kAllToAll;
    const bool wide_output =
        collective == Collective::kAllGather || collective == Collective::kAllToAll;
    count = bytes / Width(type) / (wide_input || wide_output ? ranks : 1);
    if (count == 0) count = 1;
    input_count = wide_input ? count * ranks : count;
    output_count = wide_output ? count * ranks : count;
    if (collective == Collective::kReduce && rank != kRoot) output_count = 0;

    const int precision = type == Type::kBfloat16 ? 8 : type == Type::kFloat16 ? 11 : 24;
    shift_ = 31 - precision;
    for (int terms = 1; terms < ranks; terms *= 2) shift_++;
  }

  // These two visit the indices first, first + stride and so on.
  ANYWHERE void Fill(void *input, size_t first, size_t stride) const {
    for (size_t i = first; i < input_count; i += stride) {
      const uint64_t bits = Encode(Input(rank_, Hash(i)));
      if (Width(type) == 2) static_cast<uint16_t *>(input)[i] = static_cast<uint16_t>(bits);
      if (Width(type) == 4) static_cast<uint32_t *>(input)[i] = static_cast<uint32_t>(bits);
      if (Width(type) == 8) static_cast<uint64_t *>(input)[i] = bits;
    }
  }

  // Counts wrong outputs, changed inputs and changed bytes of the guards.
  ANYWHERE size_t CountWrong(const void *input, const void *output, size_t first,
                             size_t stride) const {
    size_t wrong = 0;
    for (size_t i = first; i < input_count; i += stride) {
      wrong += Load(input, i) != Encode(Input(rank_, Hash(i)));
    }
    for (size_t i = first; i < output_count; i += stride) {
      wrong += Load(output, i) != Encode(Output(i));
    }
    const uint8_t *before = static_cast<const uint8_t *>(output) - kGuardBytes;
    const uint8_t *after = static_cast<const uint8_t *>(output) + output_count * Width(type);
    for (size_t i = first; i < kGuardBytes; i += stride) {
      wrong += (before[i] != kPoisonByte) + (after[i] != kPoisonByte);
    }
    return wrong;
  }

  Collective collective;
  Type type;
  size_t count;  // What the libraries call count.
  size_t input_count, output_count;
  uint32_t seed = 0;

 private:
  static constexpr uint32_t kOdd = 0x9e3779b1;

  ANYWHERE uint32_t Hash(size_t index) const {
    uint32_t bits = (static_cast<uint32_t>(index) + seed * kOdd) * kOdd;
    bits = (bits ^ bits >> 15) * kOdd;
    return bits ^ bits >> 13;
  }

  // One hash serves all ranks, which keeps checking cheap.
  ANYWHERE int32_t Input(size_t rank, uint32_t hash) const {
    return static_cast<int32_t>(hash * ((2 * static_cast<uint32_t>(rank) + 1) * kOdd)) >> shift_;
  }

  ANYWHERE int32_t Sum(size_t index) const {
    const uint32_t hash = Hash(index);
    int32_t sum = 0;
    for (int rank = 0; rank < ranks_; rank++) sum += Input(rank, hash);
    return sum;
  }

  ANYWHERE int32_t Output(size_t i) const {
    switch (collective) {
      case Collective::kAllGather:
        return Input(i / count, Hash(i % count));
      case Collective::kReduceScatter:
        return Sum(rank_ * count + i);
      case Collective::kBroadcast:
        return Input(kRoot, Hash(i));
      case Collective::kAllToAll:
        return Input(i / count, Hash(rank_ * count + i % count));
      case Collective::kSendRecv:
        return Input((rank_ + ranks_ - 1) % ranks_, Hash(i));
      default:
        return Sum(i);
    }
  }

  ANYWHERE uint64_t Encode(int32_t value) const {
    if (type == Type::kInt32 || value == 0) return static_cast<uint32_t>(value);
    if (type == Type::kFloat64) return Bits<uint64_t>(static_cast<double>(value));
    const uint32_t bits = Bits<uint32_t>(static_cast<float>(value));
    if (type == Type::kBfloat16) return bits >> 16;
    if (type == Type::kFloat32) return bits;
    constexpr uint32_t kBiasGap = 127 - 15;
    return (bits >> 16 & 0x8000) | (((bits & 0x7fffffff) >> 13) - (kBiasGap << 10));
  }

  template <typename Word, typename Float>
  ANYWHERE static Word Bits(Float value) {
    Word bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
  }

  ANYWHERE uint64_t Load(const void *values, size_t i) const {
    if (Width(type) == 2) return static_cast<const uint16_t *>(values)[i];
    if (Width(type) == 4) return static_cast<const uint32_t *>(values)[i];
    return static_cast<const uint64_t *>(values)[i];
  }

  int rank_, ranks_;
  int shift_;  // Leaves as many of a hash's bits as a value may have.
};

#endif  // DFCCL_BENCHMARKS_PATTERN_H
