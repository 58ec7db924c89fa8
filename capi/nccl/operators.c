/* Types and reduction operators. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "front.h"

/* Both are in the order of NCCL's numbers. */
static const struct {
  dfccl_type type;
  size_t bytes;
} kTypes[] = {
    {DFCCL_INT8, 1},    {DFCCL_UINT8, 1},    {DFCCL_INT32, 4},       {DFCCL_UINT32, 4},
    {DFCCL_INT64, 8},   {DFCCL_UINT64, 8},   {DFCCL_FLOAT16, 2},     {DFCCL_FLOAT32, 4},
    {DFCCL_FLOAT64, 8}, {DFCCL_BFLOAT16, 2}, {DFCCL_FLOAT8_E4M3, 1}, {DFCCL_FLOAT8_E5M2, 1},
};
static const dfccl_reduction kReductions[NCCL_BUILT_IN_OPS] = {DFCCL_SUM, DFCCL_PROD, DFCCL_MAX,
                                                               DFCCL_MIN, DFCCL_AVG};

/* The operators after the built-in ones. Each is a pattern for its operations, or has no comm. */
static Operation *made;
static size_t made_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

ncclResult_t set_type(Operation *operation, ncclDataType_t type) {
  if ((unsigned)type >= sizeof kTypes / sizeof *kTypes) {
    return fail(ncclInvalidArgument, "%d is not an ncclDataType_t", type);
  }
  operation->op.type = kTypes[type].type;
  return ncclSuccess;
}

/* Copies an operator's pattern, and may destroy the operator. */
static ncclResult_t find(ncclRedOp_t op, dfccl_comm comm, Operation *pattern, bool destroy) {
  const size_t index = (size_t)op - NCCL_BUILT_IN_OPS;
  pthread_mutex_lock(&lock);
  const bool found = index < made_count && comm != 0 && made[index].op.comm == comm;
  if (found) *pattern = made[index];
  if (found && destroy) made[index].op.comm = 0;
  pthread_mutex_unlock(&lock);
  if (found) return ncclSuccess;
  return fail(ncclInvalidArgument, "%d is not an operator that was made for this communicator", op);
}

ncclResult_t set_reduction(Operation *operation, ncclRedOp_t op) {
  if ((unsigned)op < NCCL_BUILT_IN_OPS) {
    operation->op.reduction = kReductions[op];
    return ncclSuccess;
  }
  Operation pattern = {};
  TRY(find(op, operation->op.comm, &pattern, false));
  if (pattern.op.type != operation->op.type) {
    return fail(ncclInvalidArgument, "operator %d was made for another type", op);
  }
  operation->op.reduction = DFCCL_PREMUL_SUM;
  operation->scale_at = pattern.scale_at, operation->scale = pattern.scale;
  return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                      int immediate, ncclComm_t comm) {
  NEED(op);
  NEED(scalar);
  NEED(comm);
  Operation pattern = {.op.comm = unwrap(comm), .scale_at = immediate ? nullptr : scalar};
  TRY(set_type(&pattern, type));
  if (immediate) memcpy(&pattern.scale, scalar, kTypes[type].bytes);

  pthread_mutex_lock(&lock);
  size_t index = 0;
  while (index < made_count && made[index].op.comm != 0) index++;
  Operation *all = index < made_count ? made : realloc(made, (index + 1) * sizeof *made);
  if (all) {
    made = all, made_count += index == made_count;
    made[index] = pattern;
    *op = NCCL_BUILT_IN_OPS + (int)index;
  }
  pthread_mutex_unlock(&lock);
  return all ? ncclSuccess : fail(ncclSystemError, "there is no memory for another operator");
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  Operation pattern;
  return find(op, unwrap(comm), &pattern, true);
}
