// Package reduce is the host executor's arithmetic and copying. It may import
// elem and nothing else from the project.
//
// A result depends only on the inputs and their order: never on size,
// alignment, position in the buffer or SIMD level. The CUDA kernel follows the
// same rules.
//
//   - The accumulator starts as the first source and takes in the others in
//     order. Denormals are kept, and no multiply is fused with an add.
//   - The narrow floats (float16, bfloat16 and both float8s) are widened to a
//     float32 accumulator, which is rounded once, to nearest even.
//   - float16 and bfloat16 overflow to infinity. float8_e4m3 has no infinity and
//     saturates to ±448. float8_e5m2 saturates to ±57344 unless the accumulator
//     is itself infinite.
//   - In min and max a NaN wins, and on a tie (±0) the earlier source stays.
//   - avg divides the sum by the number of sources in the accumulator's type.
//     Integer sums and products wrap, and integer division truncates.
//   - premul_sum first rounds each scale to the accumulator's type. For
//     integers it is a whole number, which wraps.
//
// Processors disagree on which NaN an operation yields, so a NaN result is made
// canonical: sign clear, every other bit set. Results that are only moved keep
// their bits. Those are min and max of float32 and float64, and a lone source
// under any operator but premul_sum.
//
// The SIMD kernels take whole vectors, in one pass with the accumulators in
// registers. Portable Go takes the tail, integer avg and premul_sum, and
// everything on processors that have no kernels.
package reduce
