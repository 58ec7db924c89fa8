/* libnccl.so.2: NCCL's functions, translated onto dfccl.h. Nothing here runs before the first call.
 *
 * It keeps only what NCCL's calls leave implicit: each thread's open group, the scales of
 * operators, and the latest messages.
 */
#ifndef DFCCL_NCCL_FRONT_H
#define DFCCL_NCCL_FRONT_H

#include "abi.h"
#include "dfccl.h"

#pragma GCC visibility push(hidden)

/* An ncclComm_t is a dfccl_comm and whether its calls may block, so a stale one is harmless. */
static inline ncclComm_t wrap(dfccl_comm comm, bool blocking) { return comm << 4 | !blocking << 3; }
static inline dfccl_comm unwrap(ncclComm_t comm) { return comm >> 4; }
static inline bool blocks(ncclComm_t comm) { return !(comm & 8); }

#define TRY(call)                           \
  do {                                      \
    const ncclResult_t tried = (call);      \
    if (tried != ncclSuccess) return tried; \
  } while (0)

#define NEED(argument) \
  if (!(argument)) return fail(ncclInvalidArgument, "%s: %s is null", __func__, #argument)

/* errors.c. Both keep a failure's message for ncclGetLastError(). */
[[gnu::format(printf, 2, 3)]] ncclResult_t fail(ncclResult_t result, const char *format, ...);
ncclResult_t translate(dfccl_status status);
ncclResult_t check_stamp(const ncclStamp *stamp, const char *name);

/* What a call has begun, and a blocking caller waits for. */
typedef struct {
  ncclComm_t comm;
  bool blocking;
  /* It waits for the communicator's operations, those of its own group too. */
  bool flushes;
  /* For a new communicator: where the caller has it, to be cleared if it fails. */
  ncclComm_t *made;
} Begun;

typedef struct {
  dfccl_op op; /* Without its options. */
  void *stream;
  const void *scale_at; /* nullptr if the scale, if any, is the next field. */
  uint64_t scale;
} Operation;

/* group.c. These two act at once, or else at the end of the thread's group. */
ncclResult_t submit(const Operation *operation);
ncclResult_t await(Begun begun);
/* Passes a result on. A failure also fails the thread's group. */
ncclResult_t note(ncclResult_t result);

/* operators.c. Sets the type, and the reduction with its scale. */
ncclResult_t set_type(Operation *operation, ncclDataType_t type);
ncclResult_t set_reduction(Operation *operation, ncclRedOp_t op);

/* communicators.c. Aborts and closes. */
dfccl_status discard(ncclComm_t comm);

/* queries.c. It waits for start-up. */
ncclResult_t describe(ncclComm_t comm, dfccl_info *info);

#pragma GCC visibility pop

#endif /* DFCCL_NCCL_FRONT_H */
